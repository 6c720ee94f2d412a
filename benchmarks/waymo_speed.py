"""Read made-up Waymo scenarios of real proportions, beside Waymo's own package. Needs 1.5 GB of temporary files."""

import os
import resource
import sys
from pathlib import Path
from statistics import median

from measuring import cost_of, in_new_process, parser_for, peer, print_table, scratch_folder

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from waymo_files import Scenario, made_up, write_records

from wayfan.data.store import SceneStore, building
from wayfan.datasets.waymo.params import WaymoParams
from wayfan.datasets.waymo.source import WaymoSource

IN_FILE, SIZES, ROUNDS = 50, (100, 1000), 5


def write_data(folder: Path) -> None:
    """Every file holds the same scenarios, under ids of its own."""
    contents = [
        made_up(seed, tracks=85, targets=4, lanes=200, signals=10).SerializeToString() for seed in range(IN_FILE)
    ]
    for size in (IN_FILE, *SIZES):
        for file in range(size // IN_FILE):
            ids = (Scenario(scenario_id=f"{file}-{number}").SerializeToString() for number in range(IN_FILE))
            write_records(folder / str(size) / f"training.tfrecord-{file:05}", map(bytes.__add__, contents, ids))


def source_of(split: Path) -> WaymoSource:
    return WaymoSource(WaymoParams(train=split.name), split.parent, "train")


def read(split: Path) -> int:
    """Counts the valid states."""
    source = source_of(split)
    return sum(len(scene.observations.frame) for scene, _ in zip(source.scenes(), source.maps(), strict=True))


def store(split: Path, cache: Path) -> None:
    os.environ["WAYFAN_CACHE"] = str(cache)
    SceneStore(source_of(split), Path())


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def build(split: Path) -> list[str]:
    """On every core, in a process that has done nothing else."""
    cache = split.with_suffix(".store")
    cost = cost_of(store, split, cache)
    workers = resource.getrusage(resource.RUSAGE_CHILDREN)
    sizes = size_of(split), size_of(cache), cost.peak_bytes, workers.ru_maxrss * 1024
    return [*(f"{size / 1e6:,.0f} MB" for size in sizes), f"{cost.cpu + workers.ru_utime + workers.ru_stime:.1f} s"]


def rates(split: Path, python: str) -> None:
    building.LARGE_BYTES = sys.maxsize  # one core, so that this process counts all the time
    with peer(python, "waymo") as waymo:
        _warm_up, *rounds = (
            [
                waymo("parse", split),
                waymo("read", split),
                cost_of(read, split),
                cost_of(store, split, split.parent / f"turn{turn}"),
            ]
            for turn in range(1 + ROUNDS)
        )
    assert all(theirs.result == ours.result for _, theirs, ours, _ in rounds)
    parsed, theirs, ours, stored = ([IN_FILE / cost.cpu for cost in costs] for costs in zip(*rounds, strict=True))
    rows = {
        "Waymo, to messages alone": parsed,
        "Waymo, to arrays": theirs,
        "wayfan, to arrays": ours,
        "wayfan, into the store": stored,
        "wayfan over Waymo, to arrays": [one / other for one, other in zip(ours, theirs, strict=True)],
    }
    print_table(
        ["Scenarios per CPU-second", "Median", "Range"],
        [[name, f"{median(own):.1f}", f"{min(own):.1f} to {max(own):.1f}"] for name, own in rows.items()],
    )


def main() -> None:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("--waymo-python", required=True, help="the Python of an environment that has Waymo's package")
    args = parser.parse_args()
    with scratch_folder() as folder:
        in_new_process(write_data, folder)
        in_new_process(store, folder / str(IN_FILE), folder / "first")  # compiles the kernels
        names = "Raw files", "Stored", "Peak memory, main process", "Peak memory, a worker", "Building, CPU time"
        columns = [in_new_process(build, folder / str(size)) for size in SIZES]
        print_table(["Scenarios", *(f"{size:,}" for size in SIZES)], zip(names, *columns, strict=True))
        rates(folder / str(IN_FILE), args.waymo_python)


if __name__ == "__main__":
    main()
