"""20-shot adaptation to ETH/UCY's held-out sites, and from ETH/UCY to roads. See docs/results.md.

python benchmarks/study_adaptation.py DATA [--sites eth sind] [--ways bold] [--seeds 0 1 2]

DATA holds the folders ethucy, lyft100, tables/sind and taf-bw.
"""

import itertools
import json
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from studies import arguments, print_table, wayfan, with_interval

from wayfan import load_experiment
from wayfan.core.scene import Role

JUNCTIONS = {"sind": "tables/sind/*.csv", "k729": "taf-bw/*/k729*/veh*.csv", "k733": "taf-bw/*/k733*/veh*.csv"}
WALKS, ROADS = ("eth", "hotel", "univ", "zara1", "zara2"), ("sind", "k733", "lyft")
BOLD = {"parts": ["*"], "lr": 0.06, "steps": 30}
WAYS = {
    "default": {},
    "bold": BOLD,
    "bold, unchecked": BOLD | {"cross_validate": False},
    "matching": {"method": "matching"},
    "matching, many sites": {"method": "matching"},
}
EPISODES, SHOTS = 8, 20  # for each seed


def recordings(data: Path, site: str, split: str = "val") -> Iterator[pd.DataFrame]:
    """Frames at 10 Hz, tracks, x and y. Of Lyft, only the agents that can be scored."""
    if site == "lyft":
        lyft = load_experiment("lyft_small_vector")
        for scene in lyft.format.open(lyft.data_params, data / "lyft100", split).scenes():
            seen = scene.observations
            rows = pd.DataFrame(seen.position, columns=["x", "y"]).assign(frame=seen.frame, track=seen.track_id)
            yield rows[seen.role != Role.CONTEXT]
        return
    for rows in map(pd.read_csv, sorted(data.glob(JUNCTIONS[site]))):
        frames = (rows.timestamp_ms / (100.1001 if site == "sind" else 100)).round()
        yield rows.assign(frame=frames, track=rows.track_id)


def write_site(path: Path, parts: list[pd.DataFrame]) -> None:
    """Every fourth frame of the recordings, one after another, in ETH/UCY's layout."""
    rows = pd.concat(part.assign(frame=part.frame + 4000 * number, part=number) for number, part in enumerate(parts))
    rows = rows.assign(track=rows.groupby(["part", "track"]).ngroup())
    rows = rows[rows.frame % 4 == 0].drop_duplicates(["track", "frame"])
    np.savetxt(path, np.c_[2.5 * rows.frame, rows.track, rows.x, rows.y], "%.4f")


@cache
def road(data: Path, site: str) -> str:
    write_site(path := Path(f"{site}.txt").absolute(), [*recordings(data, site)])
    return str(path)


@cache
def many_sites(data: Path) -> str:
    """The eth fold's training data, k729, and Lyft's training scenes, four to a site."""
    (folder := Path("many").absolute()).mkdir(exist_ok=True)
    for path in data.glob("ethucy/*.txt"):
        if path.stem != "biwi_eth":
            frames = np.unique((rows := np.loadtxt(path))[:, 0])
            np.savetxt(folder / path.name, rows[rows[:, 0] < frames[int(0.8 * len(frames))]], "%.4f")
    write_site(folder / "k729.txt", [*recordings(data, "k729")])
    scenes = [*recordings(data, "lyft", "train")]
    for start in range(0, len(scenes), 4):
        write_site(folder / f"lyft{start}.txt", scenes[start : start + 4])
    return str(folder)


def episodes(data: Path, way: str, seed: int, site: str) -> pd.DataFrame:
    """The roads meet the run that left out eth."""
    if (kept := Path(f"{way} {site} {seed}.csv")).exists():  # a run holds only its latest episodes
        return pd.read_csv(kept)
    left_out, keys = (site, {}) if site in WALKS else ("eth", {"test": road(data, site)})
    run = f"adapt_{left_out}_{seed}"
    wayfan("train", "ethucy_adapt", "--name", run, "--data", data / "ethucy", seed=seed, data={"site": left_out})
    settings = {"method": "finetune", "shots": SHOTS, "episodes": EPISODES} | WAYS[way]
    if "many" in way:
        keys["train"] = many_sites(data)
    if settings["method"] == "matching" and not any(Path().glob(f"{way} * {seed}.csv")):
        shutil.rmtree(f"checkpoints/{run}_matching", ignore_errors=True)  # it learnt from the other way's sites
    wayfan("adapt", run, adapt=settings, data=keys)
    played = json.loads(Path(f"oof/{run}/adapt/{settings['method']}-test-{SHOTS}-shots.json").read_text())["episodes"]
    rows = [(seed, own["before"]["min_ade"], own["after"]["min_ade"], own["strength"]) for own in played]
    pd.DataFrame(rows, columns=["seed", "before", "after", "strength"]).to_csv(kept, index=False)
    return pd.read_csv(kept)


def main() -> None:
    parser = arguments(__doc__, WALKS + ROADS)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS)[:3])
    args = parser.parse_args()
    for way in args.ways:
        played = {key: episodes(args.data, way, *key) for key in itertools.product(args.seeds, args.sites)}
        rows = []
        for site in args.sites:
            own = pd.concat(played[seed, site] for seed in args.seeds)
            gain = 100 * (own.before - own.after) / own.before.mean()
            by_seed = ", ".join(f"{mean:.1f}" for mean in gain.groupby(own.seed).mean())
            counts = f"{(own.strength == 0).sum()}", f"{gain.min():.1f}"
            rows.append([way, site, f"{own.before.mean():.3f}", with_interval(gain, 1), by_seed, *counts])
        print_table(["Way", "Site", "Before", "Gain, %", "By seed", "Unchanged", "Worst episode"], rows, 2)


if __name__ == "__main__":
    main()
