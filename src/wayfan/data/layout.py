"""The settings that fix the shapes of a model's inputs and targets."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator, model_validator

from wayfan.core.channels import Channel
from wayfan.core.settings import DURATION, LENGTH, Probability, Settings
from wayfan.core.units import Symbols, Units
from wayfan.datasets.features import FeatureParams
from wayfan.datasets.motion import WindowStart

RasterSide = Annotated[int, Field(ge=8, le=2048)]


class Scales(NamedTuple):
    """The metres and the seconds that count as one."""

    length: float = 1.0
    time: float = 1.0


class WindowParams(Settings):
    """The keys of `model_params` that say which frames a sample spans, and how a network is shown it."""

    history_num_frames: int = Field(10, ge=0, le=1000, description="Steps before the present one that the model sees.")
    history_box_frames: tuple[NonNegativeInt, ...] | None = Field(
        None,
        min_length=1,
        description="The history steps that are drawn on a raster, where 0 is the present. By default all are.",
    )
    history_step_size: int = Field(1, ge=1, le=1000, description="Frames in one step of the history.")
    future_num_frames: int = Field(50, ge=1, le=1000, description="Steps that are forecast.")
    future_step_size: int = Field(1, ge=1, le=1000, description="Frames in one step of the forecast.")
    future_steps: tuple[Annotated[int, Field(ge=1, le=1000)], ...] | None = Field(
        None,
        min_length=1,
        description="The steps to forecast, such as `[2, 3, 6]`, where some are skipped. Their number replaces "
        "`future_num_frames`.",
    )
    length_scale: PositiveFloat | None = Field(
        1.0,
        description="The length that a network takes for one, in metres. Its inputs and targets are divided by it, "
        "and its forecasts multiplied back. Null has it measured on 4,096 training samples when a run begins, as the "
        "geometric mean of two ratios: how far agents go, over 15 m, and how far they stray from constant velocity, "
        "over 4.5 m. `social_mlp` takes four times that. Under the metric `nll` it is 1 by default. Weights from "
        "`init_from` bring their own scales, if those are within 30 times the measured ones.",
    )
    time_scale: PositiveFloat | None = Field(
        1.0, description="The time that a network takes for one, in seconds. Null makes it a sixth of the horizon."
    )
    use_place: bool = Field(
        False,
        description="The model reads where the agent is in its site, and which way it faces. It works in every type "
        "that reads `features`. The weights record the ground that training covered, in squares of 30 length scales. "
        "Elsewhere the place is hidden, as it is for a tenth of the training samples, in a mirror image and in "
        "`extra_data`. Under rotation, shift and zoom it follows the sample's frame. `init_from` keeps the weights' "
        "own ground if 80% of the new samples lie on it.",
    )

    @model_validator(mode="before")
    @classmethod
    def _count_future_steps(cls, keys: Any) -> Any:
        steps = keys.get("future_steps") if isinstance(keys, dict) else None
        return keys | {"future_num_frames": len(steps)} if steps and isinstance(steps, list | tuple) else keys

    @field_validator("future_steps")
    @classmethod
    def _rise(cls, steps: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if steps and list(steps) != sorted(set(steps)):
            raise ValueError("should rise from each step to the next")
        return steps

    @property
    def has_scales(self) -> bool:
        return None not in (self.length_scale, self.time_scale)

    @property
    def scales(self) -> Scales:
        """With 1 for any that is yet to be measured."""
        return Scales(self.length_scale or 1.0, self.time_scale or 1.0)

    @property
    def asked_steps(self) -> np.ndarray:
        """int [T]: the steps that are forecast, each of `future_step_size` frames, from 1."""
        return np.array(self.future_steps or range(1, self.future_num_frames + 1))

    @property
    def future_leads(self) -> np.ndarray:
        """int [T]: how many frames ahead each of them is."""
        return self.asked_steps * self.future_step_size

    @model_validator(mode="after")
    def _boxes_lie_in_history(self) -> Self:
        if max(self.history_box_frames or [0]) > self.history_num_frames:
            raise ValueError(f"history_box_frames reaches back past history_num_frames ({self.history_num_frames})")
        return self


class RasterParams(Settings):
    """`raster_params`. Pairs are (along x, along y): width, then height. One number stands for both."""

    raster_size: tuple[RasterSide, RasterSide] = Field(
        (224, 224), description="The raster's width and height, in pixels."
    )
    pixel_size: Annotated[tuple[PositiveFloat, PositiveFloat], LENGTH] = Field(
        (0.5, 0.5), description="A pixel's size along and across the agent's heading, in metres."
    )
    ego_center: tuple[Probability, Probability] = Field(
        (0.25, 0.5), description="The agent's place in the raster, as shares of the width and the height."
    )

    @field_validator("raster_size", "pixel_size", mode="before")
    @classmethod
    def _pair(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else (value, value)

    def shape(self, shrink: int = 1) -> tuple[int, int]:
        """(H, W) at 1 / shrink of the resolution."""
        width, height = self.raster_size
        return -(-height // shrink), -(-width // shrink)

    def raster_from_agent(self, shape: tuple[int, int] | None = None) -> tuple[float, float, float, float]:
        """(a, b, c, d) with column = a x + b and row = c y + d, on a grid of `shape` laid over the same ground.

        Whole numbers are the centres of cells, and the agent's left is up.
        """
        width, height = self.raster_size
        rows, columns = shape or self.shape()
        zoom_x = columns / width
        zoom_y = rows / height
        column = self.ego_center[0] * width
        row = (1 - self.ego_center[1]) * height
        return (
            zoom_x / self.pixel_size[0],
            (column + 0.5) * zoom_x - 0.5,
            -zoom_y / self.pixel_size[1],
            (row + 0.5) * zoom_y - 0.5,
        )

    def cell_centres(self, shape: tuple[int, int] | None = None) -> np.ndarray:
        """float32 [H, W, 2]: where each cell of such a grid lies in the agent's frame, in metres."""
        a, b, c, d = self.raster_from_agent(shape)
        row, column = np.indices(shape or self.shape())
        return np.stack([(column - b) / a, (row - d) / c], -1).astype(np.float32)


class VectorParams(Settings):
    """`vector_params`: how much of a scene becomes vector input. The nearest agents and pieces are kept."""

    max_agents: int = Field(
        16, ge=2, le=1024, description="How many of the nearest agents are kept, the target included."
    )
    max_map_pieces: int = Field(
        32, ge=1, le=4096, description="How many of the nearest pieces of lanes and crosswalks are kept."
    )
    max_map_lines: int = Field(
        0,
        ge=0,
        le=4096,
        description="How many of the nearest pieces of stop lines, edges and paint are kept. With any, a model that "
        "reads the input `map_pieces` reads `map_lines` too.",
    )
    radius: Annotated[PositiveFloat, LENGTH] = Field(
        60.0, description="The distance beyond which nothing is kept, in metres."
    )
    look_ahead: Annotated[float, DURATION] = Field(
        3.0, ge=0, description="Distance is measured to the path that the target would cover in this time, in seconds."
    )


@dataclass(frozen=True)
class Layout:
    """The steps, sizes and features of a model's inputs, from the experiment and the data's frame rate."""

    window: WindowParams
    raster: RasterParams
    vector: VectorParams
    step_seconds: float  # between two frames of the data
    features: FeatureParams = field(default_factory=FeatureParams)
    sources: tuple[str, ...] = ()  # the names of `extra_data`
    channels: tuple[str, ...] = ()  # the names of the numbers that are forecast beside x and y
    # Gives the history steps that constant velocity averages over. A split's layout chooses them when first asked.
    baseline_steps: Callable[[], int] = field(default=lambda: 1, compare=False, repr=False)
    has_sizes: bool = True  # if not, the usual size of each kind of agent stands in
    size_factor: float = 1.0  # takes those sizes from metres to a unit that is not known
    scales: Scales = field(default_factory=Scales)  # what its lengths and seconds are counted in
    symbols: Symbols = field(default_factory=Symbols)  # of the data's own units, where metres or seconds are not known
    window_start: WindowStart | None = None
    # For plots, which show the data's own coordinates and columns
    units: Units = "m"
    outputs: tuple[Channel, ...] = ()

    def in_scales(self) -> "Layout":
        """Give the same layout as a network sees it, with lengths and times divided by the window's scales."""
        scales = self.window.scales
        pixel_size = tuple(side / scales.length for side in self.raster.pixel_size)
        reach = {"radius": self.vector.radius / scales.length, "look_ahead": self.vector.look_ahead / scales.time}
        return replace(
            self,
            raster=self.raster.model_copy(update={"pixel_size": pixel_size}),
            vector=self.vector.model_copy(update=reach),
            step_seconds=self.step_seconds / scales.time,
            scales=scales,
        )

    @property
    def history_lags(self) -> np.ndarray:
        """int [history_num_frames + 1]: how many frames ago each history step is, now first."""
        return np.arange(self.window.history_num_frames + 1) * self.window.history_step_size

    @property
    def box_lags(self) -> np.ndarray:
        return self.history_lags[list(self.window.history_box_frames or range(len(self.history_lags)))]

    @property
    def future_leads(self) -> np.ndarray:
        """int [T]: how many frames ahead each target step is."""
        return self.window.future_leads

    @property
    def image_channels(self) -> int:
        return 2 * len(self.box_lags) + 3

    @property
    def occupancy_steps(self) -> np.ndarray:
        """int [up to 5]: the target steps, from 0, that have an occupancy map. The last is always among them."""
        return np.unique(np.ceil(np.arange(1, 6) * self.window.future_num_frames / 5).astype(np.int64)) - 1
