"""Take simulated tables of millions of rows through `init`, the scene store and `predict`, beside an earlier release.

python benchmarks/table_scale.py --release DIR     (needs 20 GB of temporary disk space)
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measuring import WAYFAN, Cost, cost_of, cost_of_command, in_new_process, parser_for, print_table, scratch_folder

# The tracks that are seen together, and the rows of each. The recording's tracks give way to new ones all the time.
LAYOUTS = {"Small scenes": (10, 25), "One recording": (50, 2000)}
RATE = 5  # Hz
ONE_TARGET_IN = 10  # tracks
ROWS_AT_ONCE = 1_000_000
RELEASE_ROWS = 5_000_000  # the most that it is given, as it holds them all in memory
SETTINGS = ("data_params.target=to_predict", "model_params.num_modes=1", "train_params.val_epoch_size=1000")


def write_table(path: Path, layout: str, rows: int) -> None:
    """Write agents that go round circles, in the order of time."""
    together, length = LAYOUTS[layout]
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, ROWS_AT_ONCE):
            frame, slot = np.divmod(np.arange(start, min(start + ROWS_AT_ONCE, rows)), together)
            if layout == "Small scenes":
                scene, frame = np.divmod(frame, length)
                track, step = slot, frame
            else:
                turn, step = np.divmod(frame + slot * length // together, length)
                scene, track = 0 * slot, turn * together + slot
            angle = 2.4 * (scene + track) + step / (60 + 10 * (track % 7))
            x, y = (100 * np.array([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.02, (2, len(step)))).round(3)
            columns = {"scene_id": scene, "track_id": track, "time_s": frame / RATE, "x_m": x, "y_m": y}
            table = pa.table(columns | {"to_predict": 1 * (track % ONE_TARGET_IN == 0)})
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not start))


def read_with_arrow(path: Path) -> Cost:
    return cost_of(lambda: sum(len(batch) for batch in pyarrow.csv.open_csv(path)))


def build_stores(*splits: str) -> None:
    """Print the cost of building them, with imports done and kernels loaded. The test split is then predicted."""
    import wayfan
    from wayfan.data.store import SceneStore
    from wayfan.datasets import motion

    motion.travel_heading(np.zeros((1, 2)), np.ones(1, bool), 1)
    experiment = wayfan.load_experiment("walks")
    params = experiment.data_params
    cost = cost_of(lambda: [SceneStore(experiment.format.open(params, Path(params.root), s), Path()) for s in splits])
    if "test" in splits:
        wayfan.predict("walks", split="test", out="forecast.parquet")
    print(json.dumps([cost.wall, cost.cpu, cost.peak_bytes]))


def measure(path: Path, source: Path | None) -> dict[str, Cost]:
    """Run each step in a process of its own. None starts others, so its peak is that of all the work."""
    folder = path.with_name("work")
    folder.mkdir()
    python = ("env", f"PYTHONPATH={source}") if source else ()
    settings = [word for setting in SETTINGS for word in ("--set", setting)]
    costs = {"`init`": cost_of_command(*python, *WAYFAN, "init", path, "--name", "walks", *settings, folder=folder)}

    def stores(*splits: str) -> tuple[Cost, Cost]:
        whole = cost_of_command(*python, sys.executable, Path(__file__).absolute(), "--stores", *splits, folder=folder)
        wall, cpu, peak = json.loads(whole.result.splitlines()[-1])
        return Cost(wall, cpu, None, peak), whole

    costs["Store: `train` and `val`"], _ = stores("train", "val")
    short = ("--set", "train_params.nb_epochs=1", "--set", "train_params.epoch_size=512")
    costs["`train`, 4 steps"] = cost_of_command(*python, *WAYFAN, "train", "walks", *short, folder=folder)
    costs["Store: `test`"], costs["`predict`, with that store"] = stores("test")
    for used in (folder, os.environ["WAYFAN_CACHE"]):
        shutil.rmtree(used)
    return costs


def cells(cost: Cost | None) -> list[str]:
    return [f"{cost.cpu:.1f} s", f"{cost.wall:.1f} s", f"{cost.peak_bytes / 1e9:.2f} GB"] if cost else [""] * 3


def main() -> None:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--millions", type=float, nargs="+", default=[5, 50], help="of rows")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--stores", nargs="+", help="only build these splits, of the experiment in this folder")
    given = parser.parse_args()
    if given.stores:
        return build_stores(*given.stores)
    for layout in given.layouts:
        for millions in given.millions:
            rows = round(millions * 1e6)
            with scratch_folder() as folder:
                in_new_process(write_table, path := folder / "walks.csv", layout, rows)
                title = f"{layout}: {millions:g} million rows, {path.stat().st_size / 1e6:,.0f} MB"
                now = {"Arrow reading the file": in_new_process(read_with_arrow, path)} | measure(path, None)
                is_compared = given.release and rows <= RELEASE_ROWS
                before = measure(path, given.release.absolute() / "src") if is_compared else {}
            header = [title, "CPU", "Clock", "Peak", *["Release: CPU", "Clock", "Peak"] * bool(before)]
            print_table(header, ([step, *cells(now[step]), *cells(before.get(step)) * bool(before)] for step in now))
    return None


if __name__ == "__main__":
    main()
