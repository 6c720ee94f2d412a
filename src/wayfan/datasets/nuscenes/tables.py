"""The tables of one version, joined by their tokens. Annotations are sorted into scenes through a temporary file."""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError
from wayfan.core.files import explaining_write_errors
from wayfan.core.scene import Kind
from wayfan.datasets.nuscenes.records import Record, linked, read_pieces, read_table

EGO = "ego"
EGO_SIZE = (1.73, 4.08, 1.56)  # a Renault Zoe
# A category has the kind of the first name that it starts with.
KINDS = {"vehicle.bicycle": Kind.CYCLIST, "vehicle.motorcycle": Kind.CYCLIST, "vehicle.": Kind.VEHICLE}
KINDS |= {"human.": Kind.PEDESTRIAN, "": Kind.OTHER}
_FRAMES = 1 << 32
_IDS = [(name, "i8") for name in ("record", "scene", "frame", "instance")]
_ROW = np.dtype([*_IDS, ("position", "f8", 2), ("yaw", "f4"), ("size", "f4", 2)])


class Log(Record):
    token: str
    location: str


class SceneRecord(Record):
    token: str
    name: str
    log_token: str


class Sample(Record):
    token: str
    scene_token: str
    timestamp: int  # microseconds


class Category(Record):
    token: str
    name: str


class Instance(Record):
    token: str
    category_token: str


class Annotation(Record):
    sample_token: str
    instance_token: str
    translation: tuple[float, float, float]
    size: tuple[float, float, float]  # width, length, height
    rotation: tuple[float, float, float, float]  # w, x, y, z


class SensorFrame(Record):
    sample_token: str
    ego_pose_token: str
    is_key_frame: bool
    filename: str


class EgoPose(Record):
    token: str
    translation: tuple[float, float, float]
    rotation: tuple[float, float, float, float]


def read_scenes(folder: Path) -> dict[str, tuple[SceneRecord, Log]]:
    """By name."""
    logs = {log.token: log for _, log in read_table(folder / "log.json", Log)}
    path = folder / "scene.json"
    scenes = read_table(path, SceneRecord)
    return {scene.name: (scene, linked(logs, scene.log_token, "log", path, number)) for number, scene in scenes}


class Tracks:
    """The annotations of some scenes, which are given by their tokens. The tables may be in any order."""

    def __init__(self, folder: Path, scenes: Sequence[str], with_ego: bool) -> None:
        self._folder = folder
        self.samples: list[list[Sample]] = [[] for _ in scenes]  # of each scene, in time order
        self._places: dict[str, int] = {}  # of each sample: its scene times `_FRAMES`, plus its frame; or negative
        self._read_samples(scenes)
        kinds = {
            category.token: next(kind for start, kind in KINDS.items() if category.name.startswith(start))
            for _, category in read_table(folder / "category.json", Category)
        }
        path = folder / "instance.json"
        instances = {EGO: Kind.VEHICLE} | {
            instance.token: linked(kinds, instance.category_token, "category", path, number)
            for number, instance in read_table(path, Instance)
        }
        self.tokens = np.array(list(instances), object)  # by a row's `instance`, as `kinds` is
        self.kinds = np.array(list(instances.values()), np.uint8)
        self.numbers = {token: number for number, token in enumerate(instances)}
        self._spans: list[list[slice]] = [[] for _ in scenes]  # each scene's bytes in the temporary file
        with explaining_write_errors(Path(tempfile.gettempdir())):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._sort_into_scenes(with_ego)

    def rows_of(self, scene: int) -> np.ndarray:
        """Sorted by instance and frame. Forked processes may call this together."""
        rows = np.zeros(0, _ROW)
        if self._spans[scene]:
            with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                rows = np.frombuffer(b"".join(content[span] for span in self._spans[scene]), _ROW)
        return rows[np.lexsort((rows["frame"], rows["instance"]))]

    def _sort_into_scenes(self, with_ego: bool) -> None:
        path = self._folder / "sample_annotation.json"
        pieces = (self._rows(path, first, piece) for first, piece in read_pieces(path, Annotation))
        for rows in chain(pieces, self._ego_rows() if with_ego else ()):
            for scene in np.unique(rows["scene"]):
                start = self._file.tell()
                self._file.write(rows[rows["scene"] == scene].tobytes())
                self._spans[scene].append(slice(start, self._file.tell()))
        self._file.flush()

    def _read_samples(self, scenes: Sequence[str]) -> None:
        numbers = {scene.token: -1 for scene, _ in read_scenes(self._folder).values()}
        numbers |= {token: number for number, token in enumerate(scenes)}
        path = self._folder / "sample.json"
        for number, sample in read_table(path, Sample):
            if sample.token in self._places:
                raise WayfanError(f"{path}, record {number:,}: an earlier record has the token '{sample.token}' too.")
            self._places[sample.token] = -1
            if (scene := linked(numbers, sample.scene_token, "scene", path, number)) >= 0:
                self.samples[scene].append(sample)
        for scene, samples in enumerate(self.samples):
            samples.sort(key=attrgetter("timestamp"))
            self._places |= {sample.token: scene * _FRAMES + frame for frame, sample in enumerate(samples)}

    def _ego_rows(self) -> Iterator[np.ndarray]:
        """A sample's pose is that of its lidar key frame."""
        samples = {
            frame.ego_pose_token: frame.sample_token
            for _, piece in read_pieces(self._folder / "sample_data.json", SensorFrame)
            for frame in piece
            if frame.is_key_frame and "LIDAR_TOP" in frame.filename
        }
        path = self._folder / "ego_pose.json"
        for number, pose in read_table(path, EgoPose):
            if sample := samples.get(pose.token):
                yield self._rows(path, number, [Annotation(sample, EGO, pose.translation, EGO_SIZE, pose.rotation)])

    def _rows(self, path: Path, first: int, piece: list[Annotation]) -> np.ndarray:
        try:
            scene, frame = np.divmod(np.array([self._places[box.sample_token] for box in piece], int), _FRAMES)
            kept = np.flatnonzero(scene >= 0)
            boxes = [piece[index] for index in kept.tolist()]
            instance = np.array([self.numbers[box.instance_token] for box in boxes], int)
        except KeyError:
            for number, box in enumerate(piece, first):
                linked(self._places, box.sample_token, "sample", path, number)
                linked(self.numbers, box.instance_token, "instance", path, number)
            raise
        position = _matrix(map(attrgetter("translation"), boxes), 3)[:, :2]
        size = _matrix(map(attrgetter("size"), boxes), 3)[:, 1::-1]
        rotation = _matrix(map(attrgetter("rotation"), boxes), 4)
        is_sound = {
            "its translation is far beyond any map": (np.abs(position) < 1e8).all(1),
            "its size is negative": (size >= 0).all(1),
            "its rotation is no unit quaternion": np.abs(np.linalg.norm(rotation, axis=1) - 1) < 0.05,
        }
        for fault, passes in is_sound.items():
            if not passes.all():
                raise WayfanError(f"{path}, record {first + kept[passes.argmin()]:,}: {fault}.")
        w, x, y, z = rotation.T
        yaw = np.arctan2(2 * (w * z + x * y), w**2 + x**2 - y**2 - z**2)
        return np.rec.fromarrays([first + kept, scene[kept], frame[kept], instance, position, yaw, size], _ROW)


def _matrix(rows: Iterable[tuple], width: int) -> np.ndarray:
    return np.fromiter(chain.from_iterable(rows), float).reshape(-1, width)
