"""What a data set format must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from wayfan.core.forecast import Forecast, Truth
from wayfan.core.mixture import reduce_forecast, reducer_for
from wayfan.core.scene import RoadMap, Scene
from wayfan.core.settings import Settings

Split = Literal["train", "val", "test"]

MAX_RELIABLE_FRAMES = 255
FrameCount = Annotated[int, Field(ge=0, le=MAX_RELIABLE_FRAMES)]


class DataParams(Settings):
    """`data_params`. A format's subclass adds its own keys and defaults."""

    format: str = "lyft"
    root: str | None = None  # the simulated demo when not given
    train: str
    val: str
    test: str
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
    scene_files: list[Path]  # everything that `scenes` depends on; a change in any rebuilds the store
    map_files: list[Path]  # likewise for `maps`. Splits with the same map files share one stored copy
    options: str = ""  # the settings that change what `scenes` yields

    @abstractmethod
    def scenes(self) -> Iterator[Scene]: ...

    @abstractmethod
    def maps(self) -> Iterator[RoadMap]: ...


class Format(ABC):
    params_type: type[DataParams]
    metric: str  # the score that picks the best checkpoint; lower is better
    submission_suffix: str
    submission_modes: int  # the most modes that a submission may hold
    submission_steps: int
    test_filter: tuple[int, int] | None = None  # the min_history and min_future by which the test set was chosen

    def as_submitted(self, forecast: Forecast) -> Forecast:
        """With no more modes than a submission holds. Scores are taken on this, so that runs can be compared."""
        if forecast.modes.shape[1] <= self.submission_modes:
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

    @abstractmethod
    def require_complete(self, path: Path, forecast: Forecast) -> None:
        """Refuse a submission that can be scored here, but that has not the shape that the competition asks for."""

    @abstractmethod
    def read_truth(self, path: Path) -> Truth: ...

    @abstractmethod
    def is_simulated(self, path: Path) -> bool:
        """Whether a file belongs to a simulated data set."""
