"""Predict a simulated test split into a sample submission of a million rows, beside an earlier release.

python benchmarks/template_speed.py --release DIR
"""

import json
import os
import resource
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import cost_of_command, in_new_process, parser_for, print_table, scratch_folder

TRACKS, TARGETS, SEEN = 8, 4, 8  # in each scene
LAYOUTS = {  # the files' ending, and the modes and steps that are asked for
    "long": ("parquet", 5, 10),
    "compound": ("csv", 1, 50),
    "wide": ("csv", 5, 10),
}
IDS = {"scene": "{scene}", "track": "{track}"}
KEYS = {  # as `wayfan init` writes them
    "long": {"template_ids": IDS | {"mode": "{mode}", "step": "{step}"}, "template_values": {"x": "x", "y": "y"}},
    "compound": {"template_ids": {"id": "{scene}_{track}_{step}"}, "template_values": {"x": "x", "y": "y"}},
    "wide": {"template_ids": IDS, "template_values": {"x": "x{step}_m{mode}", "y": "y{step}_m{mode}"}},
}


def every(scenes: int, **counts: int) -> pd.DataFrame:
    """Give a row for each scene and each combination of the other numbers."""
    names = [f"case{scene:07d}" for scene in range(scenes)]
    return pd.MultiIndex.from_product([names, *map(range, counts.values())], names=["scene", *counts]).to_frame(False)


def tracks(scenes: int, frames: int) -> pd.DataFrame:
    rows = every(scenes, track=TRACKS, frame=frames)
    start, velocity = np.random.default_rng(0).normal(size=(2, scenes * TRACKS, 1, 2))
    rows[["x", "y"]] = (50 * start + velocity * np.arange(frames)[:, None]).reshape(-1, 2).round(3)
    return rows


def template(layout: str, scenes: int) -> pd.DataFrame:
    _, modes, steps = LAYOUTS[layout]
    if layout == "wide":
        names = [f"{axis}{step}_m{mode}" for mode in range(modes) for step in range(steps) for axis in "xy"]
        rows = every(scenes, track=TARGETS)
        return rows.join(pd.DataFrame(0.0, rows.index, names))
    rows = every(scenes, track=TARGETS, mode=modes, step=steps)
    if layout == "compound":
        rows = (rows["scene"] + "_" + rows["track"].astype(str) + "_" + rows["step"].astype(str)).to_frame("id")
    return rows.assign(x=0.0, y=0.0)


def write_competition(folder: Path, layout: str, scenes: int) -> None:
    ending, _, steps = LAYOUTS[layout]
    folder.mkdir(parents=True)
    tables = {"train": tracks(10, SEEN + steps), "test": tracks(scenes, SEEN), "sample": template(layout, scenes)}
    for name, rows in tables.items():
        getattr(rows, f"to_{ending}")(folder / f"{name}.{ending}", index=False)


def cpu_seconds() -> float:
    """Count this process and the workers that it has ended."""
    return sum(os.times()[:4])


def measure(layout: str, data: Path) -> None:
    """Train, and predict a small test split to load all the code. Then time the large one, and print the costs."""
    import wayfan

    ending, _, steps = LAYOUTS[layout]
    files = {key: f"{name}.{ending}" for key, name in (("train", "train"), ("test", "test"), ("template", "sample"))}
    columns = {"scene": "scene", "track": "track", "time": "frame", "step_seconds": 1, "time_unit": "s"}
    keys = {"format": "table", "root": str(data / "small"), "min_history": 1, "template_offset": 1}
    model = {"model_type": "constant_velocity", "velocity_steps": 3}
    model |= {"history_num_frames": SEEN - 1, "future_num_frames": steps}
    experiment = {"data_params": keys | files | columns | KEYS[layout], "model_params": model}
    Path("experiments").mkdir()
    Path("experiments/mine.yaml").write_text(json.dumps(experiment))
    wayfan.train("mine", verbose=False)
    wayfan.predict("mine", split="test", verbose=False)
    began = cpu_seconds()
    wayfan.predict("mine", split="test", data=data / "large", verbose=False)
    print(json.dumps([cpu_seconds() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]))


def run(source: Path, layout: str, data: Path, workspace: Path) -> list[float]:
    """Measure in a new process that imports wayfan from `source`. Gives CPU seconds and peak gigabytes."""
    workspace.mkdir()
    settings = (f"PYTHONPATH={source.resolve()}", f"WAYFAN_CACHE={workspace / 'stores'}")
    command = (sys.executable, Path(__file__).resolve(), "--measure", data, "--layouts", layout)
    return json.loads(cost_of_command("env", *settings, *command, folder=workspace).result.splitlines()[-1])


def require_same_cells(layout: str, *workspaces: Path) -> None:
    ending = LAYOUTS[layout][0]
    files = (getattr(pd, f"read_{ending}")(workspace / f"submissions/mine.{ending}") for workspace in workspaces)
    pd.testing.assert_frame_equal(*files, check_exact=True)


def main() -> None:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--points", type=int, default=1_000_000, help="the rows of a long template")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--measure", type=Path, help="only time one layout, on the data in this folder")
    args = parser.parse_args()
    if args.measure:
        return measure(args.layouts[0], args.measure)
    rows = []
    for layout in args.layouts:
        ending, modes, steps = LAYOUTS[layout]
        with scratch_folder() as folder:
            for size, scenes in (("small", 3), ("large", args.points // (TARGETS * modes * steps))):
                in_new_process(write_competition, folder / size, layout, scenes)
            seconds, peak = run(Path(__file__).resolve().parents[1] / "src", layout, folder, folder / "now")
            rows.append([f"{layout}, {ending}", f"{seconds:.1f} s", f"{peak:.2f} GB"])
            if args.release:
                before, peak = run(args.release / "src", layout, folder, folder / "before")
                in_new_process(require_same_cells, layout, folder / "now", folder / "before")
                rows[-1] += [f"{before:.1f} s", f"{peak:.2f} GB", f"{before / seconds:.1f}"]
    header = [f"{args.points:,} points", "CPU", "Peak memory", "CPU before", "Peak before", "Times faster"]
    return print_table(header[: len(rows[0])], rows)


if __name__ == "__main__":
    main()
