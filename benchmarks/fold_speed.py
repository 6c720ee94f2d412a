"""`train --fold all` on the recipe that `init` writes, on one core and on two. Run it on an idle Linux machine.

python benchmarks/fold_speed.py DATA [--beside OTHER_CHECKOUT] [--set KEY=VALUE]...

Each version runs its own `init`, and builds its stores and kernels before it is timed.
"""

import os
import sys
from pathlib import Path

import torch
from measuring import WAYFAN, cost_of_command, parser_for, print_table, scratch_folder

WARMING = ["--set=train_params.total_steps=2", "--fold=0", "--name=warm"]


def measured(checkout: Path, data: Path, sets: list[str], folder: Path) -> list[str]:
    folder.mkdir()
    os.environ.update(PYTHONPATH=str(checkout / "src"), WAYFAN_CACHE=str(folder / "stores"))
    cost_of_command(*WAYFAN, "init", data, "--name", "recipe", *sets, folder=folder)
    cost_of_command(*WAYFAN, "train", "recipe", *WARMING, folder=folder)
    cores = sorted(os.sched_getaffinity(0))
    one, two = (
        cost_of_command(
            *("taskset", "--cpu-list", ",".join(map(str, cores[:count]))),
            *(*WAYFAN, "train", "recipe", "--fold", "all", "--name", f"cores{count}"),
            folder=folder,
        )
        for count in (1, 2)
    )
    is_same = "yes" if weights_of(folder / "checkpoints/cores1") == weights_of(folder / "checkpoints/cores2") else "no"
    return [f"{one.wall:.1f} s", f"{two.wall:.1f} s", f"{two.wall / one.wall:.0%}", f"{two.cpu / one.cpu:.0%}", is_same]


def weights_of(run: Path) -> list[bytes]:
    states = [torch.load(path, weights_only=True)["model_state_dict"] for path in sorted(run.glob("fold*/last.pt"))]
    return [tensor.numpy().tobytes() for state in states for tensor in state.values()]


def main() -> None:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("data", type=Path, help="a folder that `init` reads")
    parser.add_argument("--beside", type=Path, metavar="OTHER_CHECKOUT", help="another version of wayfan")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="is passed to `init`")
    args = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("This needs two cores.")
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.pop(variable, None)
    checkouts = {"This one": Path(__file__).parents[1]} | ({str(args.beside): args.beside} if args.beside else {})
    sets = [f"--set={text}" for text in args.set]
    with scratch_folder() as folder:
        rows = [
            [name, *measured(checkout.resolve(), args.data.resolve(), sets, folder / str(number))]
            for number, (name, checkout) in enumerate(checkouts.items())
        ]
    print_table(["Version", "One core", "Two cores", "Two over one", "The same, in CPU time", "Same weights"], rows)


if __name__ == "__main__":
    main()
