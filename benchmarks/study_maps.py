"""What a map gives the experiment that `init` writes. See docs/results.md.

python benchmarks/study_maps.py DATA [--seeds 0 1 2]      # DATA holds tracks and their maps
"""

from pathlib import Path

import numpy as np
import pandas as pd
from studies import arguments, print_table, wayfan

from wayfan import open_run
from wayfan.data.off_road import Road
from wayfan.metrics.intervals import scene_interval

METRICS = ["min_ade", "min_fde", "off_road_rate"]
ARMS = {"bare": ["--set=data_params.map=null"], "map": []}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--name", help="of the experiment; by default that of DATA")
    args = parser.parse_args()
    name = args.name or args.data.name.replace("-", "_")
    if not Path(f"experiments/{name}.yaml").exists():
        wayfan("init", args.data, "--name", name)
    runs: dict[str, list] = {arm: [] for arm in ARMS}
    for seed in args.seeds:
        for arm, flags in ARMS.items():
            wayfan("train", name, "--name", f"{name}_{arm}{seed}", *flags, seed=seed)
            runs[arm].append(open_run(f"{name}_{arm}{seed}"))
    first = runs["map"][0]
    road = Road(first.parts[0].samples.store)  # the runs without a map are held to it too

    def errors(run) -> pd.DataFrame:
        assert np.array_equal(run.truth.origin, first.truth.origin), "The runs have different cases."
        return run.errors.assign(off_road_rate=road.off_road_rate(run.forecast, run.truth))[METRICS]

    steady = errors(first.baseline)
    bare, mapped = (np.array([errors(run) for run in runs[arm]], float) for arm in ARMS)  # [seeds, cases, metrics]
    tracks = np.array([str(key) for key in zip(first.truth.scene_id, first.truth.track_id, strict=True)])
    rows = []
    for column, metric in enumerate(METRICS):
        gains = (bare - mapped)[..., column]
        low, high = scene_interval(gains.mean(0), tracks)
        means = [f"{np.nanmean(own):.3f}" for own in (steady[metric], bare[..., column], mapped[..., column])]
        by_seed = ", ".join(f"{gain:.3f}" for gain in np.nanmean(gains, 1))
        rows.append([f"`{metric}`", *means, f"{np.nanmean(gains):.3f} ({low:.3f} to {high:.3f})", by_seed])
    print(f"\n{len(first):,} samples of {len(set(tracks))} tracks")
    print_table(["", "Constant velocity", "No map", "Map", "Gain", "Gain by seed"], rows)


if __name__ == "__main__":
    main()
