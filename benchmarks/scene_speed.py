"""The scene transformer's speed, in CPU time on one thread: in training, for one scene, and in building batches."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measuring import cost_of, cost_of_command, parser_for, print_table, scratch_folder

import wayfan

AGENTS = 50
CALLS = 100
EPOCH = 12_800
ROUNDS = 3
SCENES = 32  # in a batch


def training_rate(name: str, data: Path, folder: Path) -> float:
    """Agents a CPU-second: the median epoch after the first, with its checkpoint and a token validation."""
    ends = []
    length = {"nb_epochs": ROUNDS + 1, "epoch_size": EPOCH, "val_period": 1, "val_epoch_size": 100}
    overrides = {f"train_params.{key}": value for key, value in length.items()}
    train = partial(wayfan.train, name, data=data, overrides=overrides, folder=folder, verbose=False)
    train(on_epoch=lambda _: ends.append(time.process_time()))
    return EPOCH / np.median(np.diff(ends))


def made_up_scene(seed: int, centre: np.ndarray) -> pd.DataFrame:
    """Cars that drive straight for 11 frames."""
    track, frame = np.indices((AGENTS, 11)).reshape(2, -1)
    x, y, vx, vy = np.random.default_rng(seed).uniform((-50, -50, -8, -8), (50, 50, 8, 8), (AGENTS, 4))[track].T
    motion = {"x": centre[0] + x + vx * frame / 10, "y": centre[1] + y + vy * frame / 10}
    motion |= {"vx": vx, "vy": vy, "heading": np.arctan2(vy, vx)}
    return pd.DataFrame({"track_id": track, "timestamp": frame * 10**8, **motion, "length": 4.5, "width": 1.8})


def latency_row(name: str, data: Path, folder: Path) -> list[str]:
    """The scenes lie on the map, around the first training sample."""
    predictor = wayfan.load_predictor(folder / "checkpoints" / name)
    centre = wayfan.open_split(wayfan.load_experiment(name, data), "train").batch([0]).origin[0]
    scenes = [made_up_scene(seed, centre) for seed in range(CALLS)]
    calls = [partial(call, road_map=data) for call in (predictor.predict, predictor.forecast)]
    assert len(calls[1](scenes[0])) == AGENTS
    seconds = [[cost_of(call, scene).cpu for scene in scenes] for call in calls]
    return [f"{1000 * median:.1f} ms" for median in np.median(seconds, 1)]


def batch_rate(data: Path) -> float:
    """Shuffled and augmented, with the targets and all that the model reads."""
    experiment = wayfan.load_experiment("ethucy_scene", data)
    samples = wayfan.open_split(experiment, "train")
    build = partial(samples.moment_batch, seed=0, augmentation=experiment.augment_params)
    positions = np.arange(CALLS * SCENES).reshape(CALLS, SCENES)
    build(positions[0])
    return CALLS / cost_of(lambda: [len(build(own)) for own in positions]).cpu


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("ethucy", type=Path, help="the folder of ETH/UCY's eight files")
    parser.add_argument("--trajdata-python", help="the Python of an environment that has trajdata")
    args = parser.parse_args()
    torch.set_num_threads(1)
    with scratch_folder() as folder:
        rows = [
            [f"`{name}`", f"{training_rate(name, args.data, folder):,.0f}", *latency_row(name, args.data, folder)]
            for name in ("lyft_small_vector", "lyft_small_scene")
        ]
        print_table(["Experiment", "Agents trained on a second", f"`predict`, {AGENTS} agents", "`forecast`"], rows)
        rates = {"wayfan": batch_rate(args.ethucy)}
    if args.trajdata_python:
        peer = Path(__file__).with_name("trajdata_peer.py")
        rates["trajdata"] = float(cost_of_command(args.trajdata_python, peer, args.ethucy, str(SCENES)).result)
    print_table(["", f"Batches of {SCENES} scenes a second"], [[name, f"{rate:,.2f}"] for name, rate in rates.items()])


if __name__ == "__main__":
    main()
