"""The ETH/UCY pedestrian benchmark."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, get_args

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.datasets.base import Format
from wayfan.datasets.data_frames.rules import FrameRules
from wayfan.datasets.ethucy import reader
from wayfan.datasets.ethucy.reader import FUTURE, HISTORY, SITE_OF_FILE, EthUcyParams, EthUcySource
from wayfan.datasets.ethucy.text import FRAME_STEP, read_rows
from wayfan.datasets.table.files import tables_in
from wayfan.metrics.collisions import CollisionRule
from wayfan.submissions.long_table import LongTable

CROWDED = "windows with 2 or more pedestrians"


class EthUcy(Format):
    title = "ETH/UCY"
    source_type = EthUcySource
    params_type = EthUcyParams
    collision_rule = CollisionRule(0.2, between_steps=True)
    model_defaults = MappingProxyType(
        {
            "history_num_frames": HISTORY,
            "future_num_frames": FUTURE,
            "num_modes": 20,
            "loss": "wta",
            "velocity_steps": 1,  # as in the published baseline
        }
    )
    adaptation_split = "test"  # the site that is left out
    frame_rules = FrameRules(reader.STEP_SECONDS, FRAME_STEP, kind="pedestrian", min_move=reader.MIN_MOVE)
    starter_experiment = MappingProxyType(
        {"base": "ethucy", "raster_params": {"raster_size": 32, "pixel_size": 0.25, "ego_center": [0.5, 0.5]}}
    )

    @property
    def submission(self) -> LongTable:
        return LongTable(self.units, leads=self.leads, max_modes=20, steps=FUTURE)

    def recognises(self, path: Path) -> bool:
        """Go by most of the tables, as other collections borrow a few of these recordings."""
        known = recordings_in(path)
        has_all = {reader.recording_of(file.stem) for file in known} >= set(SITE_OF_FILE)
        return has_all or (bool(known) and (path.is_file() or 2 * len(known) > len(tables_in(path))))

    def locate(self, paths: Sequence[Path], notes: list[str]) -> dict[str, Any]:
        path = paths[0].resolve()
        sites = get_args(reader.Site)
        folder = next((file.parent for file in recordings_in(path)), path)
        if folder.name in ("train", "val", "test"):  # a pre-split copy
            folder = folder.parent.parent if folder.parent.name in sites else folder.parent
        site = path.name if path.name in sites else next((name for name in sites if (folder / name).is_dir()), "eth")
        notes.append(f"The key site names the test set, which training leaves out: one of {', '.join(sites)}.")
        return {"root": str(folder), "site": site}

    def test_rows(self, data: Path, forecast: Forecast) -> Rows:
        return self.truth_for(data, forecast)

    def subsets(self, rows: Rows) -> Mapping[str, np.ndarray]:
        return {CROWDED: pd.MultiIndex.from_arrays([rows.scene_id, rows.timestamp]).duplicated(keep=False)}

    def truth_for(self, path: Path, forecast: Forecast) -> Truth:
        """Read the forecast's sites: all their windows, or the crowded ones if it holds just so many."""
        names = set(forecast.scene_id)
        sites = {SITE_OF_FILE.get(name) for name in names}
        names |= {name for name, site in SITE_OF_FILE.items() if site in sites}
        files = {file.stem: file for file in recordings_in(path) if file.stem in names}
        if not files:
            raise WayfanError(f"{path} holds none of the forecast's scenes: {first_few(sorted(names))}.")
        truth = Truth.concatenate([_windows(file) for file in files.values()])
        is_crowded = self.subsets(truth)[CROWDED]
        return truth.take(is_crowded) if len(forecast) == is_crowded.sum() else truth


def recordings_in(path: Path) -> list[Path]:
    """List the files at or under `path` that have ETH/UCY's names."""
    files = (
        [path] if path.is_file() else [file for depth in range(3) for file in sorted(path.glob("*/" * depth + "*.txt"))]
    )
    return [file for file in files if file.suffix == ".txt" and reader.recording_of(file.stem) in SITE_OF_FILE]


def _windows(path: Path) -> Truth:
    stamp, track, position = read_rows(path)
    rows = np.flatnonzero(reader.complete_windows(stamp, track))
    return Truth(
        scene_id=np.full(len(rows), path.stem, object),
        track_id=track[rows],
        timestamp=stamp[rows],
        origin=position[rows],
        yaw=np.zeros(len(rows)),
        target=position[rows[:, None] + np.arange(1, FUTURE + 1)] - position[rows, None],
        valid=np.ones((len(rows), FUTURE), bool),
    )
