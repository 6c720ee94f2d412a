"""Few-shot adaptation to ETH/UCY's held-out sites, at 1, 5 and 20 shots. See docs/adaptation.md.

python benchmarks/study_adaptation.py DATA [--sites eth hotel] [--seeds 0 1 2] [--experiment EXP]
python benchmarks/study_adaptation.py DATA --tune       # how the defaults were chosen, on validation data alone
"""

import itertools
import json
from pathlib import Path

import numpy as np
from studies import arguments, changed_copy, print_table, wayfan, with_interval

SITES, METHODS, SHOTS = ("eth", "hotel", "univ", "zara1", "zara2"), ("finetune", "matching"), (1, 5, 20)
EPISODES = 20  # for each seed


def episodes(run: str, method: str, shots: int, split: str, *flags: object, **keys: dict) -> np.ndarray:
    """[EPISODES, 3]: minADE before, after, and with the adapting model given no support."""
    wayfan("adapt", run, "--method", method, "--shots", shots, "--split", split, "--episodes", EPISODES, *flags, **keys)
    played = json.loads(Path(f"oof/{run}/adapt/{method}-{split}-{shots}-shots.json").read_text())["episodes"]
    stages = ("before", "after", "no_support" if method == "matching" else "before")
    return np.array([[episode[when]["min_ade"] for when in stages] for episode in played[:EPISODES]])


def gain(errors: np.ndarray) -> str:
    return with_interval(errors[:, 0] - errors[:, 1], 4)


def trained(experiment: str, root: Path, site: str, seed: int) -> str:
    run = f"{Path(experiment).stem}_{site}_{seed}"
    wayfan("train", experiment, "--name", run, "--data", root, seed=seed, data={"site": site})
    return run


def measure(experiment: str, root: Path, sites: list[str], seeds: list[int], methods: list[str]) -> None:
    errors = {
        (site, method, shots, seed): episodes(trained(experiment, root, site, seed), method, shots, "test")
        for seed, site, method, shots in itertools.product(seeds, sites, methods, SHOTS)
    }
    rows = []
    for method, site in itertools.product(methods, sites):
        pooled = [np.concatenate([errors[site, method, shots, seed] for seed in seeds]) for shots in SHOTS]
        by_seed = ", ".join(f"{-np.diff(errors[site, method, SHOTS[-1], seed][:, :2]).mean():.4f}" for seed in seeds)
        before, _, no_support = np.mean(pooled, (0, 1))
        rows.append([method, site, f"{before:.3f}", f"{no_support:.3f}", *map(gain, pooled), by_seed])
    gains = (f"Gain, {shots}-shot" for shots in SHOTS)
    print_table(["Method", "Site", "Before", "No support", *gains, f"{SHOTS[-1]}-shot, by seed"], rows, 2)


def tune(experiment: str, root: Path) -> None:
    run, copies, rows = trained(experiment, root, "eth", 0), (root, changed_copy(root)), []
    for part, rate in (("head", 0.003), ("head", 0.006), ("head", 0.012), ("head", 0.024), ("*", 0.006)):
        settings = {"parts": [part], "lr": rate, "query_size": 128}
        results = [
            episodes(run, "finetune", shots, "val", "--data", copy, adapt=settings)
            for copy, shots in itertools.product(copies, (1, 10))
        ]
        rows.append([f"`{part}`", f"{rate:g}", *map(gain, results)])
    print_table(["`parts`", "`lr`", "1-shot", "10-shot", "Changed, 1-shot", "Changed, 10-shot"], rows, 2)


def main() -> None:
    parser = arguments(__doc__, SITES)
    parser.add_argument("--experiment", default="ethucy_adapt")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()
    if args.tune:
        tune(args.experiment, args.data)
    else:
        measure(args.experiment, args.data, args.sites, args.seeds, args.methods)


if __name__ == "__main__":
    main()
