"""Pedestrians with habits that we chose, in ETH/UCY's pre-split layout, and a tiny experiment on them."""

from pathlib import Path

import numpy as np

EXPERIMENT = """
data_params: {{format: ethucy, root: {root}}}
vector_params: {{max_agents: 2, max_map_pieces: 1, radius: 1}}
model_params:
  {{model_type: vector_transformer, width: 16, encoder_layers: 0, decoder_layers: 1, num_modes: 1, loss: nll}}
train_params: {{nb_epochs: 2, epoch_size: 320, batch_size: 16, initial_lr: 5e-3, num_workers: 0, device: cpu}}
"""
# All turn left, and each site has one speed. Only scaling teaches the other speeds, and mirroring teaches a wrong turn.
AT_OTHER_SPEEDS = {"train/slow": {"speed": 0.8}, "train/fast": {"speed": 1.3}} | {
    f"{split}/{split}{speed}": {"speed": speed / 10, "count": 10} for split in ("val", "test") for speed in range(6, 18)
}


def write_walkers(path, speed=1.0, turn=1.0, bend=0.0, count=30, seed=0):
    """Each bends by `bend` radians a step, and turns by `turn` after 8 steps. They set out 5 steps apart."""
    rng, lines = np.random.default_rng(seed), []
    for walker in range(count):
        heading = rng.uniform(0, 2 * np.pi) + bend * np.arange(20) + turn * (np.arange(20) > 7)
        steps = 0.4 * speed * rng.uniform(0.97, 1.03) * np.stack([np.cos(heading), np.sin(heading)], 1)
        places = rng.uniform(-50, 50, 2) + steps.cumsum(0)
        lines += [f"{10 * (5 * walker + step)}\t{walker}\t{x:.4f}\t{y:.4f}" for step, (x, y) in enumerate(places)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(lines))


def plant(folder, sites, extra=""):
    """`sites` maps paths such as `train/a` to keywords of `write_walkers`. Returns the experiment's path."""
    for seed, (name, habits) in enumerate(sites.items()):
        write_walkers(folder / "data" / f"{name}.txt", seed=seed, **habits)
    (folder / "planted.yaml").write_text(EXPERIMENT.format(root=folder / "data") + extra)
    return folder / "planted.yaml"
