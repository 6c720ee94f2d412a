"""From a data frame of tracks to samples, with nothing written to disk."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.scene import Scene
from wayfan.data.samples import Samples
from wayfan.data.selection import SampleIndex
from wayfan.data.store import SceneStore
from wayfan.datasets import read_track_frame
from wayfan.datasets.data_frames.maps import MapFile, with_lights
from wayfan.datasets.data_frames.source import FrameSource
from wayfan.experiment.schema import Experiment
from wayfan.models.registry import inputs_of

log = logging.getLogger(__name__)

MapPaths = str | Path | Mapping[str, str | Path]
_SHOW_THE_MAP = {"image", "image_4x", "map_pieces"}


@dataclass(frozen=True)
class PredictorInput:
    """What one call of the predictor is given."""

    tracks: pd.DataFrame
    road_map: MapPaths | None
    lights: pd.DataFrame | None


class FrameSamples:
    """Makes one experiment's samples. It keeps the latest maps, as Lyft's takes seconds to read."""

    def __init__(self, experiment: Experiment, inputs: tuple[str, ...] | None = None) -> None:
        self._experiment = experiment
        self._inputs = inputs_of(experiment.model_type, experiment.model_params) if inputs is None else inputs
        self._read_map = experiment.format.map_reader(experiment.data_params)
        self._maps: dict[Path, MapFile] = {}
        self._store: SceneStore | None = None  # one that holds those maps

    def __call__(self, given: PredictorInput) -> Samples:
        window = self._experiment.model_params
        frame = read_track_frame(given.tracks, self._experiment.data_params)
        scenes = frame.scenes(window.history_num_frames * window.history_step_size)
        if self._read_map and not _SHOW_THE_MAP.isdisjoint(self._inputs):
            scenes = self._on_maps(scenes, given, self._read_map)
        if self._store is None:
            maps = [file.road_map for file in self._maps.values()]
            source = FrameSource(scenes, maps, frame.step_seconds, frame.exact_velocity)
            store = SceneStore(source, None)
            self._store = store
        else:
            store = self._store.with_scenes(scenes)
        samples = Samples(store, SampleIndex(store, 0, 0), self._experiment.layout(frame.step_seconds), self._inputs)
        samples.require_reach()
        return samples

    def _on_maps(self, scenes: list[Scene], given: PredictorInput, read: Callable[[Path], MapFile]) -> list[Scene]:
        if given.road_map is None:
            log.warning("This model was trained with a map, and forecasts worse without one. Pass road_map.")
            return scenes
        paths = _path_of_each(scenes, given.road_map)
        if not self._maps.keys() >= set(paths):
            self._maps = {path: read(path) for path in dict.fromkeys(paths)}
            self._store = None
        if given.lights is not None:
            scenes = with_lights(scenes, given.lights, [self._maps[path] for path in paths])
        index = {path: number for number, path in enumerate(self._maps)}
        return [replace(scene, map_index=index[path]) for scene, path in zip(scenes, paths, strict=True)]


def _path_of_each(scenes: list[Scene], road_map: MapPaths) -> list[Path]:
    if not isinstance(road_map, Mapping):
        return [Path(road_map).absolute()] * len(scenes)
    paths = {str(name): Path(path).absolute() for name, path in road_map.items()}
    if missing := [scene.id for scene in scenes if scene.id not in paths]:
        raise WayfanError(f"road_map has no entry for the scenes {first_few(missing)}.")
    return [paths[scene.id] for scene in scenes]
