"""Check the nuScenes reader, splits, metrics and submission against nuscenes-devkit, on made-up tables."""

import json
import os
import sys
from pathlib import Path

from measuring import cost_of_command, parser_for, print_table, scratch_folder

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.append(str(TESTS))

from made_up_nuscenes import MINI, write_dataset  # noqa: E402
from nuscenes_comparison import beyond_tolerance, differences, digest, submit  # noqa: E402

from wayfan.datasets.nuscenes.splits import SPLITS  # noqa: E402

PEER = Path(__file__).resolve().with_name("nuscenes_peer.py")
PINNED = TESTS / "datasets/nuscenes_devkit.json"
# The scenes of each version, and its splits. The first is the one that is submitted.
VERSIONS = {
    "v1.0-mini": (MINI, ("mini_val", "mini_train")),
    "v1.0-trainval": ([*SPLITS["val"], *SPLITS["train_val"], *SPLITS["train"]], ("val", "train_val", "train")),
}


def main() -> None:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("--devkit-python", required=True, help="the Python of an environment that has nuscenes-devkit")
    parser.add_argument("--pin", action="store_true", help="keep a part of the devkit's values for the tests")
    args = parser.parse_args()
    python = Path(args.devkit_python).absolute()
    found = {}
    with scratch_folder() as folder:
        os.chdir(folder)
        for version, (names, splits) in VERSIONS.items():
            root = write_dataset(folder / f"data-{version}", names, version)
            submission = submit(root, version, splits[0])
            devkit = json.loads(cost_of_command(python, PEER, "describe", root, version, submission, *splits).result)
            print(f"{version}: {len(devkit['targets']):,} targets. The devkit scores {devkit['scores']}")
            for key in ("scenes", "splits"):
                devkit[key] = {name: digest(own) for name, own in devkit[key].items()}
            found[version] = differences(root, version, submission, devkit)
            if args.pin and names is MINI:
                few = {key: dict(list(devkit[key].items())[1::step]) for key, step in (("targets", 20), ("lanes", 16))}
                PINNED.write_text(json.dumps(devkit | few) + "\n")
    rows = [[name, *(f"{own[name]:.1g}" for own in found.values())] for name in found["v1.0-mini"]]
    print_table(["Greatest difference", *found], rows)
    if faults := [name for own in found.values() for name in beyond_tolerance(own)]:
        sys.exit(f"These differ: {', '.join(faults)}.")


if __name__ == "__main__":
    main()
