"""From a data frame of tracks to samples, with nothing written to disk."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.scene import Scene
from wayfan.core.settings import validated
from wayfan.data.samples import Samples
from wayfan.data.selection import SampleIndex
from wayfan.data.store import SceneStore
from wayfan.datasets import read_track_frame
from wayfan.datasets.base import DataParams
from wayfan.datasets.data_frames.maps import MapFile, with_lights
from wayfan.datasets.data_frames.source import FrameSource
from wayfan.experiment.schema import Experiment
from wayfan.maps.params import Site
from wayfan.models.registry import inputs_of

if TYPE_CHECKING:
    from wayfan.datasets import TrackFrame

log = logging.getLogger(__name__)

MapPaths = str | Path | Mapping[str, Any]  # a file, or the keys of a `Site`; or one of these for each scene
_SHOW_THE_MAP = {"image", "image_4x", "map_pieces", "map_lines", "picture_rays"}


@dataclass(frozen=True)
class PredictorInput:
    """What one call of the predictor is given."""

    tracks: pd.DataFrame
    road_map: MapPaths | None
    lights: pd.DataFrame | None
    _read: list[tuple[DataParams, "TrackFrame"]] = field(default_factory=list, init=False)

    def frame(self, params: DataParams) -> "TrackFrame":
        """Read the tracks under these settings, just once for all who share them."""
        for known, frame in self._read:
            if known == params:
                return frame
        self._read.append((params, frame := read_track_frame(self.tracks, params)))
        return frame


class FrameSamples:
    """Makes one experiment's samples. It keeps the latest maps, as Lyft's takes seconds to read."""

    def __init__(self, experiment: Experiment, inputs: tuple[str, ...] | None = None) -> None:
        self._experiment = experiment
        self._inputs = inputs_of(experiment.model_type, experiment.model_params) if inputs is None else inputs
        self._has_maps = experiment.format.map_reader(experiment.data_params) is not None
        self._maps: dict[Site, MapFile] = {}
        self._store: SceneStore | None = None  # one that holds those maps

    def __call__(self, given: PredictorInput) -> Samples:
        window = self._experiment.model_params
        frame = given.frame(self._experiment.data_params)
        scenes = frame.scenes(window.history_num_frames * window.history_step_size)
        if self._has_maps and not _SHOW_THE_MAP.isdisjoint(self._inputs):
            scenes = self._on_maps(scenes, given)
        if self._store is None:
            maps = [file.road_map for file in self._maps.values()]
            source = FrameSource(scenes, maps, frame.step_seconds)
            source.size_resolution = self._experiment.data_params.size_resolution
            store = SceneStore(source, None)
            self._store = store
        else:
            store = self._store.with_scenes(scenes)
        return Samples(store, SampleIndex(store, 0, 0), self._experiment.layout(frame.step_seconds), self._inputs)

    def _on_maps(self, scenes: list[Scene], given: PredictorInput) -> list[Scene]:
        if given.road_map is None:
            log.warning("This model was trained with a map, and forecasts worse without one. Pass road_map.")
            return scenes
        sites = _site_of_each(scenes, given.road_map)
        if not self._maps.keys() >= set(sites):
            self._maps = {site: self._read_map(site) for site in dict.fromkeys(sites)}
            self._store = None
        if given.lights is not None:
            scenes = with_lights(scenes, given.lights, [self._maps[site] for site in sites])
        index = {site: number for number, site in enumerate(self._maps)}
        return [replace(scene, map_index=index[site]) for scene, site in zip(scenes, sites, strict=True)]

    def _read_map(self, site: Site) -> MapFile:
        params = self._experiment.data_params
        read = self._experiment.format.map_reader(
            params.model_copy(update={"map": (site,)}) if site.placement else params
        )
        assert read is not None
        return read(Path(site.file))


def _site_of_each(scenes: list[Scene], road_map: MapPaths) -> list[Site]:
    def site_of(entry: Any) -> Site:
        site = validated(Site, entry, "road_map")
        return site.model_copy(update={"file": str(Path(site.file).absolute())})

    if not isinstance(road_map, Mapping) or "file" in road_map:
        return [site_of(road_map)] * len(scenes)
    entries = {str(name): entry for name, entry in road_map.items()}
    if missing := [scene.id for scene in scenes if scene.id not in entries]:
        raise WayfanError(f"road_map has no entry for the scenes {first_few(missing)}.")
    return [site_of(entries[scene.id]) for scene in scenes]
