"""`data_params` for the NFL's files: a table's keys, with the competition's columns as their defaults."""

from pydantic import Field

from wayfan.core.units import Units
from wayfan.datasets.base import FrameCount
from wayfan.datasets.table.params import ClassName, Column, Columns, HeadingUnit, TableParams, Texts, TimeUnit

UNITS: Units = "yd"


class NflParams(TableParams):
    format: str = "nfl"
    train: Texts = ("train/input_*",)
    test: Texts | None = ("test_input.csv",)
    test_rows: str = Field(
        "test.csv",
        description="The file that lists a submission's rows. A row with no track in the inputs stops `predict`.",
    )
    min_history: FrameCount = 0
    fold_group: Column = Field(
        "game_id",
        description="Plays that share this column's value stay in one fold. With `folds`, every game is held out "
        "once, and none is set aside.",
    )

    scene: Columns = ("game_id", "play_id")
    track: Columns = ("nfl_id",)
    time: Column = "frame_id"
    heading: Column | None = "dir"
    speed: Column | None = "s"
    target: Column | None = "player_to_predict"
    horizon: Column | None = Field(
        "num_frames_output",
        description="The column that says how many frames to forecast. Models forecast 100, or the longest flight if "
        "`init` finds a longer one. Past that, a test play's players keep their velocity.",
    )
    labels: dict[str, str] = Field(default_factory=lambda: {"input": "output"})
    label_time_origin: float | None = 0

    units: Units = UNITS
    time_unit: TimeUnit = "frame"
    frame_rate: float | None = Field(10, gt=0)
    heading_unit: HeadingUnit = "compass"
    default_class: ClassName = "pedestrian"
