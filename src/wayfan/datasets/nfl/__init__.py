"""The NFL's Big Data Bowl 2026, Prediction: a table with separate labels and a horizon for each play."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.core.scene_batch import SceneBatch
from wayfan.datasets.base import DataParams, Format, Source, Split
from wayfan.datasets.nfl.params import UNITS, NflParams
from wayfan.datasets.nfl.serving import SERVING
from wayfan.datasets.nfl.submission import (
    KEYS,
    POINT,
    PlayerFrames,
    as_forecast,
    has_numbers_as_ids,
    read_rows,
    read_test,
    require_tracks,
    with_both_ids,
)
from wayfan.datasets.places import FOLDS
from wayfan.datasets.table.source import TableSource
from wayfan.io.typed_tables import open_table

log = logging.getLogger(__name__)

USUAL_STEPS = 100  # that the bundled recipe forecasts; the longest real play has 94
INPUT_FILES = ("train/input_*", "input_*", "test_input.csv")


class Nfl(Format):
    params_type = NflParams
    metric = "rmse"
    units = UNITS
    serving = SERVING
    model_defaults = MappingProxyType({"future_num_frames": USUAL_STEPS, "num_modes": 1, "velocity_steps": 0})

    def __init__(self, test_rows: Path | None = None, history_frames: int = 0) -> None:
        self._test_rows = test_rows
        self._history_frames = history_frames

    def configured(self, params: DataParams, history_frames: int) -> Format:
        assert isinstance(params, NflParams)
        return Nfl(Path(params.root or "", params.test_rows), history_frames)

    def recognises(self, path: Path) -> bool:
        with suppress(WayfanError):
            if files := inputs_at(path):
                return {"num_frames_output", "ball_land_x"} <= set(open_table(files[0], KEYS).columns)
        return False

    def params_for(self, data: Path) -> DataParams:
        """Give settings with folds, so that the training split holds every game."""
        return NflParams(root=str(data.parent if data.name == "train" else data), folds=FOLDS)

    def open(self, params: DataParams, root: Path, split: Split) -> Source:
        assert isinstance(params, NflParams)
        if split == "train" and params.folds and params.val is None:  # the folds validate, so no game is set aside
            params = params.model_copy(update={"val": params.train})
        has_test = root.is_file() or params.test != NflParams().test or (root / "test_input.csv").exists()
        if split == "test" and not has_test:
            log.warning(f"{root} has no test_input.csv, so the training plays are forecast.")
            return TableSource(params.model_copy(update={"test": None}), root, split, self._history_frames)
        is_listed = split == "test" and (root / params.test_rows).exists()
        return (_ListedSource if is_listed else TableSource)(params, root, split, self._history_frames)

    @property
    def submission(self) -> PlayerFrames:
        return PlayerFrames(self._test_rows)

    def test_rows(self, data: Path, forecast: Forecast) -> Rows | None:
        path = data / "test.csv"
        if (test := read_test(path)) is None:
            if data.is_dir() and not (data / "test_input.csv").exists():  # `open` would give the training plays
                raise WayfanError(f"{data} has neither test.csv nor test_input.csv to check a submission against.")
            return None
        if has_numbers_as_ids(test) == forecast.knows_places:
            form = "the numbers in its column id" if forecast.knows_places else "game_play_player_frame"
            raise WayfanError(f"The submission has the wrong form of id: {path} asks for {form}.")
        return as_forecast(path, test if forecast.knows_places else test.drop(columns=KEYS))

    def truth_for(self, path: Path, forecast: Forecast) -> Truth:
        """Read a file of labels or of `id, x, y`; or a folder's output files, for the games that are forecast."""
        files = sorted([*path.glob("output_*"), *path.glob("train/output_*")]) if path.is_dir() else [path]
        if not files:
            raise WayfanError(f"{path} holds no output_*.csv files to score against.")
        rows = pd.concat([read_rows(open_table(file, POINT), POINT) for file in files], ignore_index=True)
        if ("game_id" if forecast.knows_places else "id") not in rows:
            places = [self._test_rows, *(folder / "test.csv" for folder in files[0].absolute().parents[:2])]
            test = read_test(next((place for place in places if place and place.exists()), None))
            if test is None:
                raise WayfanError(f"Ids that are numbers need their test.csv, and there is none beside {path}.")
            rows = with_both_ids(path, rows.merge(test[KEYS[:1]].drop_duplicates()) if path.is_dir() else rows, test)
        if not forecast.knows_places:
            rows = rows.drop(columns=KEYS, errors="ignore")
        elif path.is_dir():
            rows = rows[rows["game_id"].astype(str).isin({name.partition("/")[0] for name in forecast.scene_id})]
        if rows.empty:
            raise WayfanError(f"{path} has labels for none of the games that are forecast.")
        labels = as_forecast(path, rows)
        valid = np.arange(labels.modes.shape[2]) < np.asarray(labels.horizon)[:, None]
        return Truth(**labels.identity(), target=labels.modes[:, 0], valid=valid)


class _ListedSource(TableSource):
    """A test split that must answer every row of test.csv."""

    def __init__(self, params: NflParams, root: Path, split: Split, history: int) -> None:
        super().__init__(params, root, split, history)
        self.scene_files.append(root / params.test_rows)

    def batches(self) -> Iterator[SceneBatch]:
        horizons: dict[tuple[str, str], int] = {}
        for batch in super().batches():
            rows = np.flatnonzero(batch.observations.role)
            asked = batch.observations.take(rows)
            scenes = batch.ids[np.searchsorted(batch.row_start, rows, "right") - 1]
            tracks = zip(scenes, batch.track_ids[asked.track_id], strict=True)
            horizons |= zip(tracks, asked.side["horizon"], strict=True)
            yield batch
        path = self.scene_files[-1]
        require_tracks(path, read_rows(open_table(path, KEYS)), horizons)


def inputs_at(path: Path) -> list[Path]:
    if path.is_dir():
        return [file for pattern in INPUT_FILES for file in sorted(path.glob(pattern))]
    return [path] if re.match(r"input_|test_input\.", path.name) else []
