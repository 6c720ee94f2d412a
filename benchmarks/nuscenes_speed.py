"""Read made-up nuScenes tables of real proportions into the scene store, beside nuscenes-devkit reading them.

1,000 scenes take 3 GB of disk. The devkit holds them in about 10 GB of memory.
"""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

from measuring import Cost, cost_of, cost_of_command, in_new_process, parser_for, print_table, scratch_folder

sys.path.append(str(Path(__file__).parents[1] / "tests"))

# A scene of v1.0-trainval has on average 40 samples, 76 instances, 1,372 annotations and 3,095 sensor frames.
PROPORTIONS = {"samples": 40, "tracks": 76, "sweeps": 77, "blocks": 18, "locations": 4}
PEER = Path(__file__).with_name("nuscenes_peer.py")
VERSION = "v1.0-trainval"


def write(root: Path, scenes: int) -> None:
    """The scenes are drawn evenly from the three splits, while those last."""
    from made_up_nuscenes import write_dataset

    from wayfan.datasets.nuscenes.splits import SPLITS

    official = [*SPLITS["train"], *SPLITS["train_val"], *SPLITS["val"]]
    names = [*official, *(f"extra-{number}" for number in range(scenes - len(official)))]
    names = [names[number * len(names) // scenes] for number in range(scenes)]
    write_dataset(root, names, VERSION, **PROPORTIONS)


def build(root: Path, splits: tuple[str, ...] = ("all",), **keys: bool) -> Cost:
    """A store of each split, without the cost of the imports."""
    from wayfan.data.store import SceneStore
    from wayfan.datasets.nuscenes.params import NuScenesParams
    from wayfan.datasets.nuscenes.scenes import NuScenesSource

    def job() -> None:
        for split in splits:
            SceneStore(NuScenesSource(NuScenesParams(train=split, **keys), root, "train"), root)

    return cost_of(job)


def megabytes(*files: Path) -> str:
    return f"{sum(path.stat().st_size for path in files if path.is_file()) / 1e6:,.0f} MB"


def measure(folder: Path, scenes: int, devkit_python: str, in_detail: bool) -> dict[str, str]:
    root = folder / "data"
    tables = root / VERSION
    in_new_process(write, root, scenes)
    with_maps = in_new_process(build, root)
    sizes = {
        "All tables and maps": megabytes(*root.rglob("*")),
        "The annotations and maps alone": megabytes(tables / "sample_annotation.json", *root.glob("maps/*/*")),
        "The store, with maps": megabytes(*(folder / "stores").rglob("*")),
    }
    tracks = in_new_process(partial(build, maps=False), root)
    times = {"wayfan": tracks.cpu, "wayfan, with the maps": with_maps.cpu}
    peaks = {"wayfan": tracks, "wayfan, with the maps": with_maps}
    peer = cost_of_command(devkit_python, PEER, "read", root, VERSION)
    peaks["devkit, with the maps"] = peer
    times["devkit"] = json.loads(peer.result)["tracks"]
    times["devkit, with the maps"] = sum(json.loads(peer.result).values())
    if in_detail:
        splits = ("train", "train_val", "val")
        times["wayfan, a store for each of three splits"] = in_new_process(partial(build, maps=False), root, splits).cpu
        times["wayfan, with `ego_vehicle`"] = in_new_process(partial(build, maps=False, ego_vehicle=True), root).cpu
        for name in ("sample_data", "ego_pose"):
            (tables / f"{name}.json").write_text("[]")
        shutil.rmtree(root / "maps/expansion")
        lean = cost_of_command(devkit_python, PEER, "read", root, VERSION)
        times["devkit, with the sensors' tables emptied"] = json.loads(lean.result)["tracks"]
    shutil.rmtree(root)
    shutil.rmtree(folder / "stores")
    rates = {f"Scenes per CPU-second: {name}": f"{scenes / own:,.1f}" for name, own in times.items()}
    return rates | {f"Peak memory: {name}": f"{own.peak_bytes / 1e6:,.0f} MB" for name, own in peaks.items()} | sizes


def main() -> None:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("--devkit-python", required=True, help="the Python of an environment that has nuscenes-devkit")
    parser.add_argument("--scenes", type=int, nargs=2, default=[100, 1000], metavar=("FEW", "MANY"))
    args = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # or forked workers' time and memory would not be counted
    with scratch_folder() as folder:
        few = measure(folder, args.scenes[0], args.devkit_python, in_detail=True)
        many = measure(folder, args.scenes[1], args.devkit_python, in_detail=False)
    rows = [[name, value, many.get(name, "")] for name, value in few.items()]
    print_table(["Made-up nuScenes", *(f"{scenes:,} scenes" for scenes in args.scenes)], rows)


if __name__ == "__main__":
    main()
