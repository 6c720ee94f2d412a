"""Train an experiment for each site and seed, blend the seeds, and print the test scores for docs/results.md.

python benchmarks/ethucy_table.py DATA [--experiment ethucy] [--seeds 2] [--jobs 2]
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from wayfan.core.cores import usable_cores
from wayfan.datasets.ethucy import CROWDED

SITES = ("eth", "hotel", "univ", "zara1", "zara2")


def wayfan(*arguments: object, threads: int = 1) -> None:
    command = [sys.executable, "-m", "wayfan", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | {"OMP_NUM_THREADS": str(threads)})


def test_scores(run: str) -> dict:
    wayfan("predict", run, "--split", "test", "--out", f"submissions/{run}.parquet")
    return json.loads(Path(f"oof/{run}/test_metrics.json").read_text())


def trained(experiment: str, site: str, seed: int, data: Path, threads: int) -> dict:
    settings = (f"--set=data_params.site={site}", f"--set=seed={seed}")
    name = f"{experiment}_{site}_{seed}"
    wayfan("train", experiment, "--data", data, "--name", name, *settings, threads=threads)
    return test_scores(name)


def blended(prefix: str, seeds: int) -> dict:
    members = [f"{prefix}_{seed}" for seed in range(seeds)]
    wayfan("ensemble", *members, "--name", f"{prefix}_blend", "--out", f"submissions/{prefix}_blend.parquet")
    return test_scores(f"{prefix}_blend")


def row(title: str, scores: list[dict]) -> str:
    errors = np.array([(own["min_ade"], own["min_fde"]) for own in scores])
    return f"| {title} | " + " | ".join(f"{ade:.3f} / {fde:.3f}" for ade, fde in [*errors, errors.mean(0)]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--experiment", default="ethucy")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time; they share the cores equally")
    args = parser.parse_args()
    threads, results = max(usable_cores() // args.jobs, 1), {}
    with ThreadPoolExecutor(args.jobs) as pool:
        for seed in range(args.seeds):
            runs = [pool.submit(trained, args.experiment, site, seed, args.data, threads) for site in SITES]
            results[f"`{args.experiment}`, seed {seed}"] = [run.result() for run in runs]
        if args.seeds > 1:
            prefixes = [f"{args.experiment}_{site}" for site in SITES]
            results["Ensemble of the seeds"] = list(pool.map(blended, prefixes, [args.seeds] * len(SITES)))
    print("All windows:", *(row(title, scores) for title, scores in results.items()), sep="\n")
    crowded = {title: [own["subsets"][CROWDED] for own in scores] for title, scores in results.items()}
    print(f"Only {CROWDED}:", *(row(title, scores) for title, scores in crowded.items()), sep="\n")


if __name__ == "__main__":
    main()
