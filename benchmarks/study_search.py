"""No augmentation, the uniform policy and searched ones, on two planted tasks and three real ones. See docs/results.md.

python benchmarks/study_search.py DATA [--sites bends nba] [--methods ranking ppo] [--seeds 0 1 2]

DATA holds the folders ethucy and nba.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from studies import arguments, print_table, wayfan, with_interval

from wayfan import load_experiment
from wayfan.data.policy import Policy, read_policy, write_policy
from wayfan.metrics.scores import RunningScores
from wayfan.runs.run import Workspace
from wayfan.runs.trained_run import TrainedRun
from wayfan.training.checkpoints import read_checkpoint

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planted import AT_OTHER_SPEEDS, plant

BUNDLED = Path(__file__).parents[1] / "experiments"
# A bend foretells the turn. One training site bends left and one right: only mirroring teaches each the other.
OPPOSITE_BENDS = {
    f"{split}/{split}{side}_{copy}": {"turn": 0.6 * side, "bend": 0.05 * side}
    for split, copies in (("train", 1), ("val", 6), ("test", 6))
    for side in (1, -1)
    for copy in range(copies)
}


def experiment_of(data: Path, task: str) -> Path:
    tree = {"base": "ethucy_search", "data_params": {"root": str(data / "ethucy"), "site": task}}
    if task == "bends":
        tree = yaml.safe_load(plant(Path(task).absolute(), OPPOSITE_BENDS).read_text())
        tree["train_params"] |= {"epoch_size": 1200}
        tree["search_params"] = {"trials": 85, "trial_steps": 16}
    if task == "speeds":
        tree = yaml.safe_load(plant(Path(task).absolute(), AT_OTHER_SPEEDS).read_text())
        tree["train_params"] |= {"epoch_size": 2400, "initial_lr": 0.01}
        sizes = {"rotate": [30], "scale": [0.4], "position_noise": [0.1], "drop_history": [1]}
        sizes |= {name: [] for name in ("shift", "drop_neighbours", "drop_map", "cutout")}
        tree["search_params"] = {"magnitudes": sizes, "trials": 30, "trial_steps": 32}
    if task.startswith("nba"):  # `ethucy_search` at half the batch
        nba, tree, search = (
            yaml.safe_load((BUNDLED / f"{name}.yaml").read_text()) for name in ("nba", "ethucy_small", "ethucy_search")
        )
        tree["data_params"] = nba["data_params"] | {"root": str(data / "nba")}
        tree["model_params"] |= {"history_num_frames": 7, "future_num_frames": 12, "num_modes": 20, "loss": "wta"}
        tree["train_params"] |= {"batch_size": 64, "epoch_size": 38_400}
        tree["search_params"] = search["search_params"] | {"reward_share": 0.2}
    if task == "nba":
        del tree["search_params"]["magnitudes"]["shift"]
    if task == "nba_few":
        for split, stride in (("train", 20), ("test", 4)):
            rows = pd.read_parquet(data / f"nba/{split}.parquet")
            rows[rows.scene.isin(rows.scene.unique()[::stride])].to_parquet(f"{split}.parquet")
        tree["data_params"] |= {"root": str(Path.cwd()), "val_share": 0.25}
    (path := Path(f"{task}.yaml")).write_text(yaml.safe_dump(tree))
    return path


def test_error(name: str) -> float:
    run, means = Workspace(Path()).run(name), RunningScores(intervals=False)
    for batch in TrainedRun(run, run.experiment()).predict("test"):
        means.add(batch.forecast, batch.truth)
    return means.result()["min_ade"]


def trained(experiment: Path, name: str, seed: int, policy: Policy | None) -> float:
    if policy:
        write_policy(Path("policy.json"), policy)
    wayfan("train", experiment, "--name", name, seed=seed, augment={"policy": policy and "policy.json"})
    return test_error(name)


def searched(experiment: Path, method: str, seed: int) -> dict[str, object]:
    """The test errors of what the search recommends, and of what it found, recommended or not."""
    name = f"{experiment.stem}_{method}_{seed}"
    wayfan("search", experiment, "--name", name, seed=seed, search={"method": method})
    state = read_checkpoint(Path(f"searches/{name}/trials.pt"))
    found, error = Policy.model_validate(state["best_policy"]), test_error(name)
    is_kept = found == read_policy(Path(f"searches/{name}/policy.json"))
    order = np.argsort(-found.shares)
    shares = ", ".join(f"{found.operations[own]} {found.shares[own]:.0%}" for own in [*order[:3], order[-1]])
    found_error = error if is_kept else trained(experiment, f"{name}_found", seed, found)
    return {"error": error, "found": found_error, "row": [name, shares, "yes" if is_kept else "no"]}


def signal_and_noise(name: str) -> list[str]:
    """Standard deviations of the reward, by a two-way analysis of variance over rounds and operations."""
    trials = json.loads(Path(f"searches/{name}/history.json").read_text())["trials"]
    rewards = np.reshape([trial["rewards"][0] for trial in trials], (-1, len(trials[0]["shares"])))
    paired = rewards - rewards.mean(1, keepdims=True)
    noise = paired.var(0, ddof=1).sum() / (rewards.shape[1] - 1)
    signal = max(paired.mean(0).var(ddof=1) - noise / len(rewards), 0)
    return [name, *(f"{own**0.5:.4f}" for own in (signal, noise, rewards.var(0, ddof=1).mean()))]


def main() -> None:
    parser = arguments(__doc__, ["bends", "speeds", "nba", "nba_few", "eth"])
    parser.add_argument("--methods", nargs="+", default=["ranking", "ppo"])
    args = parser.parse_args()
    scores, policies, spreads = [], [], []
    for task in args.sites:
        experiment = experiment_of(args.data, task)
        equal = Policy.weighted(load_experiment(experiment).search_params.operations)
        none, uniform = (
            np.array([trained(experiment, f"{task}_{way}_{seed}", seed, policy) for seed in args.seeds])
            for way, policy in (("none", None), ("uniform", equal))
        )
        for method in args.methods:
            own = pd.DataFrame(searched(experiment, method, seed) for seed in args.seeds)
            means = (f"{errors.mean():.4f}" for errors in (none, uniform, own.found, own.error))
            gains = (with_interval((errors - own.error).to_numpy(), 4) for errors in (uniform, none))
            scores.append([task, method, *means, *gains])
            policies.extend(own.row)
        spreads += [signal_and_noise(f"{task}_ranking_{seed}") for seed in args.seeds if "ranking" in args.methods]
    print_table(["Task", "Method", "None", "Uniform", "Found", "Recommended", "Over uniform", "Over none"], scores, 2)
    print_table(["Search", "Drawn most, and least", "Recommended"], policies, 3)
    print_table(["Search", "Between operations", "Noise, paired", "Noise, unpaired"], spreads)


if __name__ == "__main__":
    main()
