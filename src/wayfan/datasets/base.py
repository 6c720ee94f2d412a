"""What a data set format must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.core.scene import RoadMap, Scene
from wayfan.core.settings import PART, PATH, RESUMABLE, PartName, Probability, Settings
from wayfan.forecasts import long_table
from wayfan.forecasts.mixture import reduce_forecast, reducer_for
from wayfan.io.units import Units

Split = Literal["train", "val", "test"]

MAX_RELIABLE_FRAMES = 255
FrameCount = Annotated[int, Field(ge=0, le=MAX_RELIABLE_FRAMES)]


class DataParams(Settings):
    """`data_params`. A format's subclass adds its own keys and defaults."""

    format: PartName = "lyft"
    metric: Annotated[str | None, PART] = None  # the format's own when not given
    # Where the data lies may change, as its content is checked by fingerprint.
    root: Annotated[str | None, PATH, RESUMABLE] = None  # the simulated demo when not given
    train: Annotated[str, RESUMABLE]
    val: Annotated[str, RESUMABLE]
    test: Annotated[str, RESUMABLE]
    train_share: float = Field(1, gt=0, le=1)  # of the training scenes
    scene_balance: Probability = 0  # 0 draws all samples alike; 1 draws all scenes alike
    min_history: FrameCount = 0
    min_future: FrameCount = 10
    val_frames: tuple[NonNegativeInt, ...] | None = Field(None, min_length=1)
    folds: int | None = Field(None, ge=2, le=100)
    fold_group: str = "scene"  # or a coarser unit that the format knows


class Source(ABC):
    """One split of raw data. Making one is cheap: nothing large is read until scenes or maps are asked for."""

    path: Path
    scene_count: int
    step_seconds: float
    simulated: bool = False
    exact_velocity: bool = False  # whether the store keeps more than cm/s; scenes with `lags` need it
    scene_files: list[Path]  # everything that `scenes` depends on; a change in any rebuilds the store
    map_files: list[Path]  # likewise for `maps`. Splits with the same map files share one stored copy
    options: str = ""  # the settings that change what `scenes` yields
    side_options: str | None = None  # those that change `Observations.side` alone; with None it is not stored

    @abstractmethod
    def scenes(self) -> Iterator[Scene]: ...

    @abstractmethod
    def maps(self) -> Iterator[RoadMap]: ...

    def scenes_from(self, start: int) -> Iterator[Scene]:
        """For a build that was interrupted. A large source overrides this, to skip scenes without reading them."""
        return islice(self.scenes(), start, None)

    def maps_from(self, start: int) -> Iterator[RoadMap]:
        return islice(self.maps(), start, None)


class Format(ABC):
    params_type: type[DataParams]
    metric: str  # the score that picks the best checkpoint; lower is better
    submission_suffix: str
    submission_modes: int | None = None  # the most modes that a submission may hold
    submission_steps: int | None = None
    model_defaults: Mapping[str, Any] = MappingProxyType({})  # for the `model_params` that an experiment leaves out
    units: Units = "m"  # of the data's own coordinates
    test_filter: tuple[int, int] | None = None  # the min_history and min_future by which the test set was chosen

    def configured(self, params: DataParams, history_frames: int) -> "Format":
        """This format for one experiment, whose model looks that many frames back."""
        return self

    def open_whole(self, params: DataParams, root: Path, path: Path) -> Source:
        """All that another file or folder holds, with its labels, read as the training split is."""
        return self.open(params.model_copy(update={"train": str(path.absolute())}), root, "train")

    def subsets(self, rows: Rows) -> Mapping[str, np.ndarray]:
        """Masks, by name, of parts of a test set whose scores are reported too."""
        return {}

    def as_submitted(self, forecast: Forecast) -> Forecast:
        """With no more modes than a submission holds. Scores are taken on this, so that runs can be compared."""
        if self.submission_modes is None or forecast.modes.shape[1] <= self.submission_modes:
            return forecast
        return reduce_forecast(forecast, self.submission_modes, reducer_for(self.metric))

    @abstractmethod
    def open(self, params: DataParams, root: Path, split: Split) -> Source: ...

    @abstractmethod
    def write_submission(self, path: Path, forecasts: Iterable[Forecast]) -> None:
        """Write the batches as they come, atomically."""

    @abstractmethod
    def read_submission(self, path: Path) -> Forecast:
        """Read a submission, refusing any that cannot be scored."""

    def require_complete(self, path: Path, forecast: Forecast) -> None:
        """Refuse a submission that can be scored here, but that has not the shape that the competition asks for."""
        steps = forecast.modes.shape[2]
        if self.submission_steps not in (None, steps):
            raise WayfanError(f"{path} has {steps} steps, but this data set wants {self.submission_steps}.")

    @abstractmethod
    def read_truth(self, path: Path) -> Truth: ...

    def truth_for(self, path: Path, forecast: Forecast) -> Truth:
        """The labels in `path` that this forecast must cover."""
        return self.read_truth(path)

    def is_simulated(self, path: Path) -> bool:
        """Whether a file belongs to a simulated data set."""
        return False


class LongTableFormat(Format):
    """A data set with no submission file of its own."""

    metric = "min_ade"
    submission_suffix = ".csv"

    def write_submission(self, path: Path, forecasts: Iterable[Forecast]) -> None:
        long_table.write_forecasts(path, forecasts, self.units)

    def read_submission(self, path: Path) -> Forecast:
        return long_table.read_forecasts(path, self.units)

    def read_truth(self, path: Path) -> Truth:
        return long_table.read_truth(path, self.units)
