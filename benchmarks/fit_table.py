"""Run `wayfan fit` on each real data set, and print its scores beside the baseline's and the published ones.

python benchmarks/fit_table.py DATA [--scorer arena.py] [--only TASK...] [--minutes N]

Runs are kept in the current folder, so a second call only prints. The arena's test labels are withheld: its scorer is
called as `SCORER TASK FILE`, and without one only validation is reported.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import WAYFAN, cost_of_command, parser_for, print_table

import wayfan


class Task(NamedTuple):
    folder: str
    flags: tuple[str, ...] = ()
    minutes: float = 10
    published: str = "none"  # on the test


SITES = ("eth", "hotel", "univ", "zara1", "zara2")
TASKS = {
    "nuscenes": Task("arena/nuscenes", ("--metric=min_ade",), published="AgentFormer 1.856 / 3.889"),
    "trajair": Task("arena/trajair", ("--metric=min_ade",), published="TrajAirNet 0.72 / 1.45"),
    "jaad": Task("arena/jaad", ("--metric=mse",), published="SGNet 1,020 / 968"),
    "atlanta": Task("arena/atlanta", ("--metric=ade", "--set=data_params.units=degrees")),
    "lyft100": Task("lyft100"),
    "nfl-air": Task("nfl-air"),
    **{site: Task("ethucy", (f"--set=data_params.site={site}",), 4) for site in SITES},
}


def fitted(name: str, task: Task, data: Path, minutes: float) -> float:
    """Give the seconds from the first call's start to its exit."""
    record = Path(f"{name}_seconds.json")
    if not record.exists():
        cost = cost_of_command(
            *WAYFAN, "fit", data / task.folder, "--minutes", str(minutes), "--name", name, *task.flags
        )
        print(cost.result, file=sys.stderr)
        record.write_text(json.dumps(cost.wall))
    return json.loads(record.read_text())


def site_scores(name: str) -> tuple[float, float]:
    """ETH/UCY's test labels are public, so the fit has scored them."""
    path = Path(f"oof/{name}/test_metrics.json")
    if not path.exists():
        wayfan.predict(name, split="test", verbose=False)
    scores = json.loads(path.read_text())
    return scores["min_ade"], scores["min_fde"]


def main() -> None:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("data", type=lambda text: Path(text).resolve(), help="holds arena/, lyft100/, and so on")
    parser.add_argument("--scorer", type=Path)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--minutes", type=float, help="in place of each task's own")
    args = parser.parse_args()
    rows, sites = [], []
    for title in args.only:
        task = TASKS[title]
        minutes = args.minutes or task.minutes
        name = f"{title}_{minutes:g}min"
        seconds = fitted(name, task, args.data, minutes)
        scores = json.loads(Path(f"oof/{name}/metrics.json").read_text())
        metric = scores["metric"]
        test = "not scored"
        if title in SITES:
            sites.append(site_scores(name))
            test = "{:.3f} / {:.3f}".format(*sites[-1])
        elif args.scorer and task.folder.startswith("arena/"):
            submission = next(Path("submissions").glob(f"{name}.*"))
            test = " ".join(cost_of_command(sys.executable, args.scorer, title, submission).result.split())
        validation = (f"{score[metric]:.4g}" for score in (scores["baseline"], scores))
        rows.append([title, f"{seconds:.0f} of {60 * minutes:.0f}", metric, *validation, test, task.published])
    if len(sites) == len(SITES):
        rows.append(["ETH/UCY", "", "", "", "", "{:.3f} / {:.3f}".format(*np.mean(sites, 0)), "MoRE 0.20 / 0.29"])
    print_table(["Task", "Seconds", "Metric", "Baseline, held out", "Fit, held out", "Fit, test", "Published"], rows)


if __name__ == "__main__":
    main()
