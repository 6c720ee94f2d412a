"""What comes before the first step: selecting agents, beside l5kit; opening a built store; and `--help`.

python benchmarks/startup_speed.py DATA --l5kit-python PATH
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from measuring import (
    L5KIT_SHAPE,
    WAYFAN,
    Cost,
    cost_of,
    cost_of_command,
    in_new_process,
    parser_for,
    peer,
    print_table,
    scratch_folder,
    writable_copy,
)

import wayfan
from wayfan.datasets.lyft.reader import LyftParams, LyftSource

REPEATS = 3


def select(data: Path) -> int:
    """From the raw files to each row's reliable frames, with the rest of reading a scene. Counts the samples."""
    scenes = LyftSource(LyftParams(semantic_map=None), data, "train").scenes()
    return sum(int(((each.observations.past >= 10) & (each.observations.future >= 1)).sum()) for each in scenes)


def open_store(data: Path) -> tuple[Cost, Cost]:
    """The cost of loading an experiment, which imports PyTorch; and of going from there to a first batch."""
    loading = cost_of(lambda: wayfan.load_experiment("lyft_small_raster", data, L5KIT_SHAPE))
    opening = cost_of(lambda: len(wayfan.open_split(loading.result, "train").batch(range(32))))
    return replace(loading, result=None), opening


def row(name: str, costs: Sequence[Cost]) -> list[str]:
    return [name, f"{median(cost.wall for cost in costs):.2f} s", f"{median(cost.cpu for cost in costs):.2f} s"]


def main() -> None:
    args = parser_for(__doc__, l5kit=True).parse_args()
    with scratch_folder() as folder, peer(args.l5kit_python, "l5kit") as l5kit:
        theirs = l5kit("select", writable_copy(args.data, folder))
        selections = [cost_of(select, args.data) for _ in range(REPEATS)]
        assert selections[0].result == theirs.result
        _building, *starts = (in_new_process(open_store, args.data) for _ in range(1 + REPEATS))
    ours = median(cost.cpu for cost in selections)
    print_table(
        ["CPU time", "l5kit", "wayfan", "Times faster"],
        [[f"Selecting {theirs.result:,} samples", f"{theirs.cpu:.1f} s", f"{ours:.2f} s", f"{theirs.cpu / ours:.0f}"]],
    )
    loadings, openings = zip(*starts, strict=True)
    print_table(
        ["In a new process", "Clock", "CPU"],
        [
            row("`wayfan --help`", [cost_of_command(*WAYFAN, "--help") for _ in range(REPEATS)]),
            row("`load_experiment`, which imports PyTorch", loadings),
            row("Then `open_split` on a built store, and a first batch", openings),
        ],
    )


if __name__ == "__main__":
    main()
