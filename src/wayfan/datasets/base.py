"""What a data set format must provide."""

import marshal
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from wayfan.core.channels import Channel
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.core.scene import RoadMap, Scene
from wayfan.core.scene_batch import SceneBatch
from wayfan.core.settings import PART, PATH, RESUMABLE, PartName, Probability, Settings
from wayfan.core.units import Units
from wayfan.datasets.data_frames.maps import MapFile
from wayfan.datasets.data_frames.rules import FrameRules
from wayfan.datasets.data_frames.serving import Serving
from wayfan.metrics.collisions import CollisionRule
from wayfan.submissions.base import Submission
from wayfan.submissions.long_table import LongTable

Split = Literal["train", "val", "test"]

MAX_RELIABLE_FRAMES = 255
FrameCount = Annotated[int, Field(ge=0, le=MAX_RELIABLE_FRAMES)]


class DataParams(Settings):
    """The keys of `data_params` that every format has. A format's subclass adds its own keys and defaults."""

    format: PartName = Field(
        "",
        description="How the data is read. It is a built-in format, or your own, as `file.py:Class`. It also sets "
        "the defaults for the metric, the horizon, the modes and the loss.",
    )
    metric: Annotated[str | None, PART] = Field(
        None,
        description="The score that picks the best epoch, fits blends and ranks runs. By default it is the format's. "
        "Your own is named as `file.py:Class`.",
    )
    collision_metres: float | None = Field(
        None,
        gt=0,
        description="For the collision rate, two agents collide when their centres are nearer than this. By default "
        "it is the format's.",
    )
    collision_between_steps: bool | None = Field(
        None,
        description="Whether agents also collide on the straight way between two steps. By default the format says.",
    )
    # Where the data lies may change, as its content is checked by fingerprint.
    root: Annotated[str | None, PATH, RESUMABLE] = Field(
        None,
        description="Where the data lies; `--data` replaces it. By default it is the simulated demo, in `data/demo`.",
    )
    train: Annotated[str, RESUMABLE] = Field("train", description="The training split, under `root`.")
    val: Annotated[str, RESUMABLE] = Field("val", description="The validation split, under `root`.")
    test: Annotated[str, RESUMABLE] = Field("test", description="The test split, under `root`.")
    train_share: float = Field(1, gt=0, le=1, description="Train on this share of the scenes, chosen by the seed.")
    scene_balance: Probability = Field(
        0,
        description="0 draws all samples alike, and 1 all scenes alike. Above 0, a scene is drawn by its size to the "
        "power `1 - scene_balance`, with replacement.",
    )
    min_history: FrameCount = Field(0, description="Frames that must come before a sample in training and validation.")
    min_future: FrameCount = Field(10, description="Frames that must follow a sample in training and validation.")
    earlier_starts: FrameCount = Field(
        0,
        description="Training also starts up to so many steps before the last input. The horizon is then longer by as "
        "many. It needs a table with `labels`.",
    )
    val_frames: tuple[int, ...] | None = Field(
        None,
        min_length=1,
        description="The frames of each scene at which validation starts; -1 is the last. By default it starts at all "
        "of them. `init` sets it to match the test.",
    )
    val_min_history: FrameCount = Field(
        0,
        description="Frames that must come before a validation sample, if more than `min_history`. `init` sets it to "
        "match the test.",
    )
    folds_like_val: bool = Field(
        True, description="`val_frames` and `val_min_history` also choose each fold's held-out samples."
    )
    folds: int | None = Field(
        None,
        ge=2,
        le=100,
        description="Divide the training scenes into this many folds, and hold out each in turn. `--fold` without "
        "this key means 5.",
    )
    fold_group: str = Field(
        "scene",
        description="Scenes that share this group stay in one fold. A format may know coarser ones than `scene`.",
    )

    @property
    def has_pictures(self) -> bool:
        """Whether any of its maps is a picture."""
        return False

    @property
    def has_sizes(self) -> bool:
        """Whether agents' sizes are lengths like the others, and do not merely stand in."""
        return True

    @property
    def size_resolution(self) -> float | None:
        """See `Source`."""
        return Source.size_resolution

    @property
    def channels(self) -> tuple[Channel, ...]:
        """What is forecast beside x and y. Their numbers are the field `channels` of `Observations.side`."""
        return ()


class Source(ABC):
    """One split of raw data. Making one is cheap: nothing large is read until scenes or maps are asked for."""

    path: Path
    scene_count: int
    step_seconds: float
    simulated: bool = False
    velocity_resolution: float | None = None  # m/s: with it, velocities are stored as 16-bit multiples, to save disk
    size_resolution: float | None = 0.01  # likewise in metres, for sizes
    scene_files: list[Path]  # everything that `scenes` depends on; a change in any rebuilds the store
    map_files: Sequence[Path] = ()  # likewise for `maps`. Splits with the same map files share one stored copy
    map_options: str = ""  # the settings that change what `maps` yields
    has_lines: bool = False  # whether its maps have `lines`, which are then stored and shown to models
    has_strict_road: bool = False  # whether `off_road_rate` follows nuScenes' rule
    options: str = ""  # the settings that change what `scenes` yields
    pattern = "*"  # of the files in a split's folder
    workspace = Path()  # whose cache folder takes any temporary files
    share_read = 0.0  # how far `scenes` has got, from 0 to 1, if it keeps count; a build's cost is foretold by it

    def __init__(self, params: DataParams, root: Path, split: Split) -> None:
        """Open a split that is a file, or a folder of files. Editing the subclass's file rebuilds the store too."""
        self.split = split
        self.path = root / getattr(params, split)
        self.scene_files = [self.path] if self.path.is_file() else sorted(self.path.glob(self.pattern))
        if not self.scene_files:
            raise WayfanError(f"{self.path} holds no {self.pattern} files. Check --data, and data_params.{split}.")
        self.scene_count = len(self.scene_files)
        file = getattr(sys.modules[type(self).__module__], "__file__", None)  # a notebook has none
        read = self.scene_at if isinstance(self, IndexedSource) else self.scenes
        code = zlib.crc32(Path(file).read_bytes() if file else marshal.dumps(read.__code__, 2))
        self.options = f"{split} {code} {params.model_dump_json(exclude=set(DataParams.model_fields) - {'format'})}"

    @abstractmethod
    def scenes(self) -> Iterator[Scene]: ...

    @property
    def track_files(self) -> list[Path]:
        """Those of `scene_files` that hold the tracks themselves."""
        maps = set(self.map_files)
        return [path for path in self.scene_files if path not in maps]

    @cached_property
    def map_count(self) -> int:
        return len(self.map_files)

    def maps(self) -> Iterator[RoadMap]:
        return iter(())

    def scenes_from(self, start: int) -> Iterator[Scene]:
        """Go on with a build that was interrupted. A large source overrides this, to skip scenes unread."""
        return islice(self.scenes(), start, None)

    def batches_from(self, start: int) -> Iterator[SceneBatch]:
        """Give the same scenes as they are stored. A source that makes many at once overrides this."""
        return map(SceneBatch.of, self.scenes_from(start))

    def maps_from(self, start: int) -> Iterator[RoadMap]:
        return islice(self.maps(), start, None)


class IndexedSource(Source):
    """A split of which any scene can be read by its number, so that its store is built on every core.

    Each process has a copy of the source, with whatever its first scenes made it load.
    """

    @abstractmethod
    def scene_at(self, number: int) -> Scene: ...

    def map_at(self, number: int) -> RoadMap:
        raise NotImplementedError(f"{type(self).__name__} has map files, so it must define map_at.")

    def scenes(self) -> Iterator[Scene]:
        return self.scenes_from(0)

    def maps(self) -> Iterator[RoadMap]:
        return self.maps_from(0)

    def scenes_from(self, start: int) -> Iterator[Scene]:
        return map(self.scene_at, range(start, self.scene_count))

    def maps_from(self, start: int) -> Iterator[RoadMap]:
        return map(self.map_at, range(start, self.map_count))


class Format:
    """Where scenes and labels come from, and the defaults of their task. A subclass names its `source_type`."""

    source_type: type[Source]
    params_type: type[DataParams] = DataParams
    title = "data in a format of your own"
    metric: str = "min_ade"  # names the `Metric` that picks the best checkpoint
    collision_rule = CollisionRule()
    model_defaults: Mapping[str, Any] = MappingProxyType({})  # for the `model_params` that an experiment leaves out
    units: Units = "m"  # of the data's own coordinates
    channels: tuple[Channel, ...] = ()  # the experiment's
    leads: np.ndarray | None = None  # likewise: int [T], how many frames ahead each step of a forecast is
    test_filter: tuple[int, int] | None = None  # the min_history and min_future by which the test set was chosen
    adaptation_split: Split = "val"  # where few-shot episodes are drawn from
    serving = Serving()  # how the competition calls a bundle
    # All but the data_params of what `wayfan init` writes; a quick `vector_transformer` if empty
    starter_experiment: Mapping[str, Any] = MappingProxyType({})

    def recognises(self, path: Path) -> bool:
        """Say whether a file or folder is a part of such a data set."""
        return False

    def locate(self, paths: Sequence[Path], notes: list[str]) -> dict[str, Any]:
        """Find the `data_params` for the files or folders that a user names. Choices go into `notes`."""
        return {"root": str(paths[0].resolve())}

    def params_for(self, data: Path) -> DataParams:
        """Give the settings of a data set that no experiment describes."""
        return self.params_type(root=str(data))

    def with_units(self, units: Units) -> "Format":
        """Give this format for files in those units, if it has none of its own."""
        return self

    def at_step(self, params: DataParams, step_seconds: float) -> DataParams:
        """Give the settings that resample the data to that time step, if this format can."""
        return params

    @property
    def frame_rules(self) -> FrameRules:
        """How `load_predictor` reads a data frame of tracks."""
        return FrameRules(self.source_type.step_seconds)

    def map_reader(self, params: DataParams) -> Callable[[Path], MapFile] | None:
        """Give what reads the `road_map` that goes with a data frame; None if these settings train without maps."""
        return None

    def configured(self, params: DataParams, history_frames: int) -> "Format":
        """Give this format for one experiment, whose model looks that many frames back."""
        return self

    def for_submission(self, forecast: Forecast) -> "Format":
        """Give this format for the task that a submission answers, if it has several and no experiment chose one."""
        return self

    @property
    def task_keys(self) -> dict[str, Any]:
        """The `data_params` that choose its task, if it has several."""
        return {}

    def open_whole(self, params: DataParams, root: Path, path: Path) -> Source:
        """Open all that another file or folder holds, with its labels, read as the training split is."""
        return self.open(params.model_copy(update={"train": str(path.absolute())}), root, "train")

    def subsets(self, rows: Rows) -> Mapping[str, np.ndarray]:
        """Mask, by name, the parts of a test set whose scores are reported too."""
        return {}

    def open(self, params: DataParams, root: Path, split: Split) -> Source:
        return self.source_type(params, root, split)

    @property
    def submission(self) -> Submission:
        """The kind of file that its competition takes."""
        return LongTable(self.units, self.channels, self.leads)

    def write_submission(self, path: Path, forecasts: Iterable[Forecast]) -> None:
        self.submission.write(path, forecasts)

    def read_submission(self, path: Path) -> Forecast:
        return self.submission.read(path)

    def read_truth(self, path: Path) -> Truth:
        return self.submission.read_truth(path)

    @property
    def submission_in_use(self) -> Submission:
        """Its `submission`, unless a subclass writes or reads files with methods of its own."""
        methods = (type(self).write_submission, type(self).read_submission)
        return self.submission if methods == (Format.write_submission, Format.read_submission) else _ByMethods(self)

    def test_rows(self, data: Path, forecast: Forecast) -> Rows | None:
        """List the samples that a submission must hold, unless they are just those of the test split."""
        return None

    def truth_for(self, path: Path, forecast: Forecast) -> Truth:
        """Read the labels in `path` that this forecast must cover."""
        if path.is_dir():
            raise WayfanError(
                f"{path} is a folder, with no labels to score against. Give a ground-truth file, such as gt.csv, or a "
                "run's file in oof/."
            )
        return self.read_truth(path)

    def further_breakdown(self, path: Path, forecast: Forecast) -> Mapping[str, Mapping[str, float]]:
        """Give scores that need more of the labels in `path` than a `Truth` holds, as rows of `Metric.breakdown`."""
        return {}

    def is_simulated(self, path: Path) -> bool:
        """Say whether a file belongs to a simulated data set."""
        return False


class _ByMethods(Submission):
    def __init__(self, data_format: Format) -> None:
        self._format = data_format
        self.suffix, self.max_modes = data_format.submission.suffix, data_format.submission.max_modes

    def write(self, path: Path, forecasts: Iterable[Forecast]) -> None:
        self._format.write_submission(path, forecasts)

    def read(self, path: Path) -> Forecast:
        return self._format.read_submission(path)

    def read_truth(self, path: Path) -> Truth:
        return self._format.read_truth(path)
