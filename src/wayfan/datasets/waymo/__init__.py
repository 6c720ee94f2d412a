"""Waymo Open Motion: its `scenario/` release, and its motion and interaction challenges."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.datasets.base import DataParams, Format
from wayfan.datasets.data_frames.maps import MapFile
from wayfan.datasets.data_frames.rules import FrameRules
from wayfan.datasets.places import sort_into_splits, with_folds_if_needed
from wayfan.datasets.survey import Findings
from wayfan.datasets.waymo import submission
from wayfan.datasets.waymo.overlaps import overlap_rates
from wayfan.datasets.waymo.params import WaymoParams
from wayfan.datasets.waymo.records import Record, record_starts
from wayfan.datasets.waymo.scenarios import POINTS, STEP_SECONDS, STEPS_TO_POINT, read_map_with_faces
from wayfan.datasets.waymo.source import WaymoSource, record_files
from wayfan.metrics.driving import MODES

_ROOTS = (".", "scenario", "uncompressed/scenario")  # where the splits lie in a download
_SPLITS = ("training", "validation", "testing")
_PAIRS = "_interactive"


class Waymo(Format):
    title = "Waymo Open Motion"
    source_type = WaymoSource
    params_type = WaymoParams
    metric = "soft_map"
    submission_suffix = submission.SUFFIX
    submission_modes = MODES
    submission_steps = POINTS
    submission_step_size = STEPS_TO_POINT
    model_defaults = MappingProxyType(
        {
            "future_num_frames": POINTS,
            "future_step_size": STEPS_TO_POINT,
            "num_modes": MODES,
            "loss": "wta",
            "velocity_steps": 0,
        }
    )
    starter_experiment = MappingProxyType(
        {"base": "waymo_vector", "raster_params": {"raster_size": [128, 96], "pixel_size": 1.0}}
    )

    def __init__(self, params: WaymoParams | None = None) -> None:
        self._params = params or WaymoParams()
        if self._params.task == "interaction":
            self.metric = "pair_soft_map"

    def configured(self, params: DataParams, history_frames: int) -> Format:
        assert isinstance(params, WaymoParams)
        return Waymo(params)

    def for_submission(self, forecast: Forecast) -> Format:
        is_unsettled = forecast.world is not None and not self._params.model_fields_set
        return Waymo(WaymoParams(task="interaction")) if is_unsettled else self

    @property
    def task_keys(self) -> dict[str, Any]:
        return {"task": self._params.task}

    def params_for(self, data: Path) -> DataParams:
        """`data` is the download, or the one split that is meant: Waymo scores submissions for validation too."""
        splits = _splits_in(data)
        place = splits[0].with_name(self._params.test) if len(splits) > 1 else data
        return self._params.model_copy(update={"root": str(place.parent), "test": place.name})

    def recognises(self, path: Path) -> bool:
        return bool(record_files(path) or _splits_in(path))

    def recognises_submission(self, path: Path) -> bool:
        return path.name.endswith(submission.SUFFIX)

    def locate(self, paths: Sequence[Path], notes: list[str]) -> dict[str, Any]:
        found = (len(paths) == 1 and _splits_in(paths[0])) or paths
        singles = [path for path in found if _PAIRS not in path.name]
        root, splits = sort_into_splits(singles or found)
        keys: dict[str, Any] = {"root": str(root)}
        keys |= {key: own[0] if len(own) == 1 else own[0].partition(".tfrecord")[0] for key, own in splits.items()}
        keys = with_folds_if_needed(keys, notes)
        if not singles:
            keys["task"] = "interaction"
        elif len(singles) < len(found):
            notes.append("For the interaction challenge, give init --set data_params.task=interaction.")
        # The usual names of `val` and `test` are left to the task, which may yet be changed.
        return {key: value for key, value in keys.items() if value not in _SPLITS or key == "train"}

    def survey(self, paths: Sequence[Path], given: Mapping[str, Any]) -> Findings:
        found = super().survey(paths, given)
        if found.tree["data_params"].get("task") == "interaction":
            found.tree["base"] = "waymo_joint"
        return found

    @property
    def frame_rules(self) -> FrameRules:
        return FrameRules(STEP_SECONDS, 1, "steps", kind="vehicle", measured=("heading", "vx", "vy"))

    def map_reader(self, params: DataParams) -> Callable[[Path], MapFile] | None:
        assert isinstance(params, WaymoParams)
        return _read_only_map if params.maps else None

    def write_submission(self, path: Path, forecasts: Iterable[Forecast]) -> None:
        forecast = Forecast.concatenate(list(forecasts))
        submission.write_submission(path, forecast, self._params.submission, self._params.task == "interaction")

    def read_submission(self, path: Path) -> Forecast:
        return submission.read_submission(path)

    def require_complete(self, path: Path, forecast: Forecast) -> None:
        submission.require_entry(path)

    def test_rows(self, data: Path, forecast: Forecast) -> Rows:
        params = self.params_for(data)
        return self.read_truth(Path(str(params.root), params.test))

    def read_truth(self, path: Path) -> Truth:
        return _labelled(path).truth()

    def truth_for(self, path: Path, forecast: Forecast) -> Truth:
        return self.read_truth(path)

    def further_breakdown(self, path: Path, forecast: Forecast) -> Mapping[str, Mapping[str, float]]:
        rates = overlap_rates(_labelled(path).scenes(), forecast, self._params.task == "interaction")
        return {row: {"overlap_rate": rate} for row, rate in rates.items()}


def _read_only_map(path: Path) -> MapFile:
    if (count := len(record_starts(path))) > 1:
        raise WayfanError(f"{path} holds {count:,} scenarios. road_map takes a record file of one.")
    return Record(path, 0, 0).read(read_map_with_faces)


def _labelled(path: Path) -> WaymoSource:
    if len(splits := _splits_in(path)) > 1:
        raise WayfanError(f"{path} holds whole splits. Name the one to score against, such as {splits[1]}.")
    place = splits[0] if splits else path
    return WaymoSource(WaymoParams(val=place.name, maps=False), place.parent, "val")


def _splits_in(folder: Path) -> list[Path]:
    names = [*_SPLITS, *(name + _PAIRS for name in _SPLITS[1:])]
    return [path for root in _ROOTS for name in names if record_files(path := folder / root / name)]
