"""A first experiment for the NFL's Big Data Bowl."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.settings import validated
from wayfan.datasets.nfl import INPUT_FILES, USUAL_STEPS, inputs_at
from wayfan.datasets.nfl.params import NflParams
from wayfan.datasets.nfl.submission import KEYS
from wayfan.datasets.places import FOLDS
from wayfan.datasets.table.files import find_files
from wayfan.io.typed_tables import open_table
from wayfan.onboarding.survey import Findings, counted, describe_rate


def survey_nfl(paths: Sequence[Path], given: Mapping[str, Any]) -> Findings:
    files = [file.resolve() for path in paths for file in inputs_at(path) if file.name.startswith("input_")]
    if not files:
        raise WayfanError(f"{paths[0]} holds no train/input_*.csv files to train on.")
    root = files[0].parents[1] if files[0].parent.name == "train" else files[0].parent
    keys: dict[str, Any] = {"root": str(root)}
    if set(files) != set(root.glob(INPUT_FILES[0])):
        keys["train"] = [str(file.relative_to(root) if file.is_relative_to(root) else file) for file in files]
    params = validated(NflParams, keys | dict(given), "data_params")
    files = find_files(Path(params.root), params.train)
    tracks = pd.concat(map(_tracks_in, files)).groupby(KEYS[:3]).max()
    plays = tracks.groupby(KEYS[:2]).max().reset_index()
    games = plays["game_id"].nunique()
    longest = int(plays["num_frames_output"].max())
    if games < 2:
        keys["fold_group"] = "scene"
    keys["folds"] = min(FOLDS, games) if games >= 2 else FOLDS
    facts = [
        ("Data", f"the NFL's Big Data Bowl 2026 in {params.root}: {counted(len(files), 'week')}"),
        ("Size", f"{counted(len(plays), 'play')} of {counted(games, 'game')}"),
        ("Time", describe_rate(params.step)),
        ("Positions", "in yards, as is the RMSE"),
        ("Forecast", f"up to {longest} frames"),
        ("Validation", f"each of {keys['folds']} folds in turn, by {'game' if games >= 2 else 'play'}"),
    ]
    history = int(np.clip(plays["frame_id"].median() - 1, 0, 20))
    players = int(np.clip(tracks.groupby(KEYS[:2]).size().quantile(0.85), 2, 12))
    tree = {
        "base": "nfl",
        "data_params": keys | {"earlier_starts": history // 2} | dict(given),
        "vector_params": {"max_agents": players},
        "model_params": {"history_num_frames": min(history, 9), "future_num_frames": max(longest, USUAL_STEPS)},
    }
    return Findings(tree, facts, [])


def _tracks_in(path: Path) -> pd.DataFrame:
    names = [*KEYS, "num_frames_output"]
    parts = (
        pd.DataFrame({name: block.numbers(name, may_be_empty=True) for name in names})
        .groupby(KEYS[:3], as_index=False)
        .max()
        for block in open_table(path, names).blocks()
    )
    return pd.concat([pd.DataFrame(columns=names, dtype=float), *parts])
