"""Argoverse 2 motion forecasting."""

from collections.abc import Iterable
from pathlib import Path
from types import MappingProxyType

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.prefetch import prefetch
from wayfan.datasets.av2 import challenge
from wayfan.datasets.av2.scenarios import (
    FUTURE,
    LAST_OBSERVED,
    READERS,
    Av2Params,
    Av2Source,
    read_scenario,
    scenario_files,
)
from wayfan.datasets.base import DataParams, Format, Source, Split


class Av2(Format):
    params_type = Av2Params
    metric = "brier_min_fde"
    submission_suffix = ".parquet"
    submission_modes = challenge.MODES
    submission_steps = FUTURE
    model_defaults = MappingProxyType({"future_num_frames": FUTURE, "num_modes": 6, "loss": "wta", "velocity_steps": 0})

    def open(self, params: DataParams, root: Path, split: Split) -> Source:
        assert isinstance(params, Av2Params)
        return Av2Source(params, root, split)

    def write_submission(self, path: Path, forecasts: Iterable[Forecast]) -> None:
        challenge.write_submission(path, forecasts)

    def read_submission(self, path: Path) -> Forecast:
        return challenge.read_submission(path)

    def read_truth(self, path: Path) -> Truth:
        """From the released test labels, or from a split's folder."""
        if path.is_file():
            return challenge.read_labels(path)
        if splits := [str(path / name) for name in ("train", "val", "test") if (path / name).is_dir()]:
            raise WayfanError(f"{path} holds whole splits. Name the one to score against: {' or '.join(splits)}.")
        return Truth.concatenate(list(prefetch(_focal_future, scenario_files(path), READERS)))


def _focal_future(path: Path) -> Truth:
    scene = read_scenario(path)
    seen = scene.observations
    now = np.flatnonzero(seen.role)
    later = (seen.track_id == seen.track_id[now]) & (seen.frame > LAST_OBSERVED)
    target = np.zeros((1, FUTURE, 2))
    valid = np.zeros((1, FUTURE), bool)
    steps = seen.frame[later] - LAST_OBSERVED - 1
    target[0, steps] = seen.position[later] - seen.position[now]
    valid[0, steps] = True
    ids = {"scene_id": np.array([scene.id], object), "track_id": seen.track_id[now], "timestamp": seen.frame[now]}
    return Truth(**ids, origin=seen.position[now], yaw=np.zeros(1), target=target, valid=valid)
