"""Turn a Lyft zarr store, of data format 1 or 2, into scenes."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json
from wayfan.core.scene import Kind, LaneLights, Observations, RoadMap, Role, Scene
from wayfan.core.settings import RESUMABLE, Probability
from wayfan.datasets.base import DataParams, IndexedSource, Split
from wayfan.datasets.lyft import selection
from wayfan.datasets.lyft.semantic_map import LyftMap, read_map
from wayfan.datasets.lyft.zarr_records import RecordArray

RECORDER_TRACK_ID = -1
RECORDER_SIZE = (4.87, 1.85)
STEP_SECONDS = 0.1
_FACE_INTERVAL = "traffic_light_faces_index_interval"


class LyftParams(DataParams):
    """Paths are relative to `root`. `min_history` and `min_future` count reliable frames."""

    format: str = "lyft"
    train: str = "scenes/train.zarr"
    val: str = "scenes/validate.zarr"
    test: str = "scenes/test.zarr"
    fold_group: str = Field(
        "scene", description="What stays in one fold: a `scene`, `drive` (one car on one day) or `host`."
    )
    test_mask: Annotated[str | None, RESUMABLE] = Field(
        None, description="The file that marks the rows to predict. By default it is `mask.npz` beside the test store."
    )
    semantic_map: Annotated[str | None, RESUMABLE] = Field(
        "semantic_map/semantic_map.pb", description="The map's file, or null to do without a map."
    )
    meta: Annotated[str, RESUMABLE] = Field(
        "meta.json", description="The file that says where the map lies in the world."
    )
    label_threshold: Probability = Field(
        selection.DEFAULT_THRESHOLD, description="The summed probability above which a detection is a road user."
    )


class LyftSource(IndexedSource):
    step_seconds = STEP_SECONDS
    velocity_resolution = 0.01

    def __init__(self, params: LyftParams, root: Path, split: Split) -> None:
        self.path = _existing(root / getattr(params, split), split)
        self._threshold = params.label_threshold
        self._scenes = RecordArray(self.path / "scenes", ("frame_index_interval", "host"))
        self._frames = RecordArray(
            self.path / "frames", ("timestamp", "agent_index_interval", "ego_translation", "ego_rotation")
        )
        self._agents = RecordArray(
            self.path / "agents", ("centroid", "extent", "yaw", "velocity", "track_id", "label_probabilities")
        )
        self.scene_count = self._scenes.length
        self.scene_files = [*self._scenes.files(), *self._frames.files(), *self._agents.files()]
        self.map_files = []
        self._faces = None
        self._mask_path = None
        if params.semantic_map is not None:
            self.map_files = [_existing(root / getattr(params, key), key) for key in ("semantic_map", "meta")]
            if _FACE_INTERVAL in (self._frames.dtype.names or ()):
                self._faces = RecordArray(self.path / "traffic_light_faces", ("face_id", "traffic_light_face_status"))
                self.scene_files += self._faces.files() + self.map_files
        if split == "test":
            mask = root / params.test_mask if params.test_mask else self.path.parent / "mask.npz"
            self._mask_path = _existing(mask, "test_mask")
            self.scene_files.append(mask)
        self.options = f"threshold={self._threshold} mask={split == 'test'} map={bool(self.map_files)}"
        self.simulated = is_simulated(root / params.meta)

    @cached_property
    def map_count(self) -> int:
        return 1 if self.map_files else 0

    def map_at(self, number: int) -> RoadMap:
        return self._map.road_map

    def scene_at(self, number: int) -> Scene:
        with self._record(number) as (record, frames):
            return self._scene(record, frames)

    @contextmanager
    def _record(self, number: int) -> Iterator[tuple[np.void, np.ndarray]]:
        """A scene's record and its frames. A fault that is found meanwhile is put down to that scene."""
        try:
            (record,) = self._scenes.read(number, number + 1)
            frames = self._frames.read(*record["frame_index_interval"].tolist())
            if not len(frames):
                raise ValueError("it has no frames")
            yield record, frames
        except ValueError as error:
            raise WayfanError(f"Scene {number} of {self.path} is broken: {error}.") from error

    @cached_property
    def _asked(self) -> np.ndarray | None:
        """int [N], rising: the rows of the agents that a test set asks for."""
        if self._mask_path is None:
            return None
        asked = np.flatnonzero(_read_mask(self._mask_path, self._agents))
        held = 0
        for number in range(self.scene_count):
            with self._record(number) as (_, frames):
                held += len(_within(asked, _rows_of(frames["agent_index_interval"])[0]))
        if held != len(asked):
            raise WayfanError(
                f"{self._mask_path} marks {len(asked)} agents, but the scenes of {self.path} hold {held}."
            )
        return asked

    @cached_property
    def _map(self) -> LyftMap:
        return read_map(*self.map_files)

    def _scene(self, record: np.void, frames: np.ndarray) -> Scene:
        rows, frame = _rows_of(frames["agent_index_interval"])
        agents = self._agents.read(rows.start, rows.stop)
        mask = None if self._asked is None else np.isin(np.arange(len(agents)), _within(self._asked, rows) - rows.start)
        others = self._observations(agents, frame, frames, mask)
        host = str(record["host"])
        start = int(frames["timestamp"][0])
        return Scene(
            id=f"{host}_{start}",
            timestamps=frames["timestamp"].astype(np.int64),
            observations=Observations.by_frame(others, _recorder(frames)),
            lights=self._lights(frames),
            map_index=0 if self.map_files else -1,
            groups={"host": host, "drive": f"{host}_{np.datetime64(start, 'ns').astype('datetime64[D]')}"},
        )

    def _observations(
        self, agents: np.ndarray, frame: np.ndarray, frames: np.ndarray, mask: np.ndarray | None
    ) -> Observations:
        track_id = agents["track_id"].astype(np.int64)
        if (track_id < 0).any():
            raise ValueError("a track id is negative or above 2^63")
        position = agents["centroid"].astype(np.float64)
        kind = selection.classify(agents["label_probabilities"], self._threshold)
        is_good = selection.good_rows(agents, kind, frames["ego_translation"][frame, :2])
        past, future = selection.reliable_frames(agents, frame, is_good)
        role = is_good * Role.CANDIDATE if mask is None else mask * Role.REQUIRED
        state = (position, agents["yaw"], agents["velocity"], agents["extent"][:, :2])
        return Observations(frame, track_id, *state, kind, role, past, future)

    def _lights(self, frames: np.ndarray) -> LaneLights:
        if self._faces is None:
            return LaneLights()
        rows, frame = _rows_of(frames[_FACE_INTERVAL])
        faces = self._faces.read(rows.start, rows.stop)
        is_active = faces["traffic_light_face_status"][:, 0] > 0
        found = [np.empty((0, 3), np.int64)]
        for face in np.unique(faces["face_id"][is_active]):
            if face in self._map.colour_of_face and face in self._map.lanes_of_control:
                when = np.unique(frame[is_active & (faces["face_id"] == face)])
                grid = np.meshgrid(when, self._map.lanes_of_control[face], [self._map.colour_of_face[face]])
                found.append(np.stack(grid, -1).reshape(-1, 3))
        return LaneLights(*np.concatenate(found).T)


def is_simulated(meta_path: Path) -> bool:
    try:
        return read_json(meta_path).get("simulated") is True
    except WayfanError:
        return False


def _existing(path: Path, key: str) -> Path:
    if not path.exists():
        without = " (to null, to do without a map)" if key == "semantic_map" else ""
        raise WayfanError(
            f"{path} does not exist. Point --data at the folder that holds Kaggle's scenes/, semantic_map/ and "
            f"meta.json, or set data_params.{key}{without}."
        )
    return path


def _rows_of(intervals: np.ndarray) -> tuple[slice, np.ndarray]:
    """The rows that the frames' intervals [F, 2] cover, and each row's frame."""
    counts = intervals[:, 1] - intervals[:, 0]
    if (counts < 0).any() or (intervals[1:, 0] != intervals[:-1, 1]).any() or counts.sum() > 1 << 27:
        raise ValueError("its frames' row intervals do not follow one another")
    return slice(int(intervals[0, 0]), int(intervals[-1, 1])), np.repeat(np.arange(len(intervals)), counts)


def _within(rising: np.ndarray, rows: slice) -> np.ndarray:
    return rising[slice(*np.searchsorted(rising, (rows.start, rows.stop)))]


def _recorder(frames: np.ndarray) -> Observations:
    """The ego vehicle, which the store keeps apart from the agents."""
    count = len(frames)
    position = frames["ego_translation"][:, :2].astype(np.float64)
    return Observations(
        frame=np.arange(count),
        track_id=np.full(count, RECORDER_TRACK_ID),
        position=position,
        yaw=np.arctan2(frames["ego_rotation"][:, 1, 0], frames["ego_rotation"][:, 0, 0]),
        velocity=np.diff(position, axis=0, prepend=position[:1]) / STEP_SECONDS,
        size=np.tile(RECORDER_SIZE, (count, 1)),
        kind=np.full(count, Kind.VEHICLE),
        role=np.full(count, Role.CONTEXT),
        past=np.zeros(count, np.int64),
        future=np.zeros(count, np.int64),
    )


def _read_mask(path: Path, agents: RecordArray) -> np.ndarray:
    try:
        with np.load(path, allow_pickle=False) as archive:
            mask = archive["arr_0"]
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise WayfanError(f"{path} is not an .npz file with a boolean array 'arr_0'. Download it again.") from error
    if mask.shape != (agents.length,):
        raise WayfanError(
            f"{path} has {mask.size:,} entries, but {agents.folder} has {agents.length:,} rows. "
            "The mask belongs to another store: set data_params.test_mask to the right one."
        )
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise WayfanError(f"{path} should hold only true and false.")
    return mask.astype(bool, copy=False)
