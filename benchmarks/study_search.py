"""No augmentation, the uniform policy and a searched one, on ETH/UCY's held-out sites. See docs/search.md.

python benchmarks/study_search.py DATA [--sites eth hotel] [--seeds 0 1 2]
"""

import itertools
from pathlib import Path

import numpy as np
from studies import arguments, changed_copy, print_table, wayfan, with_interval

from wayfan import load_experiment
from wayfan.data.policy import Policy, read_policy, write_policy
from wayfan.metrics.scores import RunningScores
from wayfan.runs.run import Workspace
from wayfan.runs.trained_run import TrainedRun

EXPERIMENT, UNIFORM = "ethucy_search", Path("uniform.json")
SEARCHES = {"searched": {}, "cautious": {"policy_lr": 0.025, "trial_steps": 64, "trial_rate": 1, "trials": 60}}


def train_all_ways(root: Path, site: str, seed: int) -> None:
    def run(command: str, way: str, **keys: dict) -> None:
        name = f"{way}_{site}_{seed}"
        wayfan(command, EXPERIMENT, "--name", name, "--data", root, seed=seed, data={"site": site}, **keys)

    run("train", "none")
    run("train", "uniform", augment={"policy": str(UNIFORM)})
    for way, settings in SEARCHES.items():
        run("search", way, search=settings)


def error(name: str, root: Path, split: str) -> float:
    experiment, means = Workspace(Path()).run(name).experiment(root), RunningScores()
    for batch in TrainedRun(Workspace(Path()).run(name), experiment).predict(split):
        means.add(batch.forecast, batch.truth)
    return means.result()["min_ade"]


def favourites(name: str) -> str:
    policy = read_policy(Path(f"searches/{name}/policy.json"))
    return ", ".join(f"{policy.operations[i]} ({policy.shares[i]:.0%})" for i in np.argsort(-policy.shares)[:3])


def main() -> None:
    args = arguments(__doc__, sites=["eth", "hotel"]).parse_args()
    write_policy(UNIFORM, Policy.weighted(load_experiment(EXPERIMENT).search_params.operations))
    for seed in args.seeds:
        for site in args.sites:
            train_all_ways(args.data, site, seed)
    scorings = {"held out": (args.data, "test"), "validation": (args.data, "val")}
    scorings["changed validation"] = (changed_copy(args.data), "val")
    rows = []
    for (where, scoring), site in itertools.product(scorings.items(), args.sites):
        errors = {
            way: np.array([error(f"{way}_{site}_{seed}", *scoring) for seed in args.seeds])
            for way in ("none", "uniform", *SEARCHES)
        }
        for way in SEARCHES:
            means = (f"{errors[name].mean():.3f}" for name in ("none", "uniform", way))
            gains = (with_interval(errors[name] - errors[way], 3) for name in ("none", "uniform"))
            rows.append([where, site, way, *means, *gains])
    print_table(["Scored on", "Site", "Search", "None", "Uniform", "Searched", "Over none", "Over uniform"], rows, 3)
    names = [f"{way}_{site}_{seed}" for way, site, seed in itertools.product(SEARCHES, args.sites, args.seeds)]
    print_table(["Search", "Drawn most"], [[name, favourites(name)] for name in names], 2)


if __name__ == "__main__":
    main()
