"""No augmentation, the uniform policy and a searched one, on ETH/UCY's held-out sites. See docs/search.md.

python benchmarks/study_search.py DATA [--sites eth hotel] [--seeds 0 1 2]
"""

from pathlib import Path

import numpy as np
from studies import arguments, metrics, print_table, wayfan, with_interval

from wayfan import load_experiment, open_split
from wayfan.data.policy import Policy, read_policy, write_policy
from wayfan.metrics.scores import MeanScores
from wayfan.workflows.predictor import Choice, Predictor
from wayfan.workflows.runs import Run

EXPERIMENT, UNIFORM = "ethucy_search", Path("uniform.json")
WAYS = ("none", "uniform", "searched")


def train_all_ways(root: Path, site: str, seed: int) -> None:
    def run(command: str, way: str, **keys: dict) -> None:
        name = f"{way}_{site}_{seed}"
        wayfan(command, EXPERIMENT, "--name", name, "--data", root, seed=seed, data={"site": site}, **keys)

    run("train", "none")
    run("train", "uniform", augment={"policy": str(UNIFORM)})
    run("search", "searched")


def held_out_error(name: str) -> float:
    experiment, means = Run(name).experiment(), MeanScores()
    for batch in Predictor(Run(name), experiment, [None], Choice()).predict(open_split(experiment, "test")):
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
    rows = []
    for site in args.sites:
        for split, error in (("held out", held_out_error), ("validation", lambda name: metrics(name)["min_ade"])):
            none, uniform, searched = (np.array([error(f"{way}_{site}_{seed}") for seed in args.seeds]) for way in WAYS)
            means = (f"{errors.mean():.3f}" for errors in (none, uniform, searched))
            rows.append([site, split, *means, with_interval(none - searched, 3), with_interval(uniform - searched, 3)])
    print_table(["Site", "Scored on", "None", "Uniform", "Searched", "Gain over none", "Gain over uniform"], rows, 2)
    rows = [[site, str(seed), favourites(f"searched_{site}_{seed}")] for site in args.sites for seed in args.seeds]
    print_table(["Site", "Seed", "Drawn most"], rows, 3)


if __name__ == "__main__":
    main()
