"""`data_params` for a table of tracks. docs/tables.md describes each key."""

from dataclasses import fields
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from wayfan.core.channels import CHANNEL_KINDS, HEIGHT, Channel, Height
from wayfan.core.settings import PART, RESUMABLE
from wayfan.core.units import Symbols, Units, length_symbol, metres_in
from wayfan.datasets.base import DataParams, FrameCount
from wayfan.datasets.features import Column, FeatureParams
from wayfan.datasets.motion import WindowStart
from wayfan.io.reshaping import WidePattern
from wayfan.io.text import Encoding
from wayfan.maps.params import Sites
from wayfan.submissions.template.params import TemplateParams

FILE = "file"  # among the columns of `scene` or `track`, this stands for the file's stem
FOLDER = "folder"  # a table with no column of this name gets one, which holds the name of its file's folder
SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "days": 86400.0, "datetime": 1.0}

# A long table of forecasts has these columns already
_TAKEN_NAMES = {"scene_id", "track_id", "timestamp", "mode", "confidence", "step", "x", "y", HEIGHT}

LengthUnit = Literal["m", "cm", "mm", "km", "ft", "yd"] | PositiveFloat  # a number is the metres in one unit
ClassName = Literal["vehicle", "cyclist", "pedestrian", "other"]
TimeUnit = Literal["s", "ms", "us", "ns", "min", "h", "days", "datetime", "frame", "unknown"]
HeadingUnit = Literal["radians", "degrees", "compass"]


def _as_list(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


def _null_as_unknown(unit: Any) -> Any:
    return "unknown" if unit is None else unit


def _with_kinds(outputs: Any) -> Any:
    return outputs if isinstance(outputs, dict) else dict.fromkeys(_as_list(outputs or []), "number")


Columns = Annotated[tuple[Column, ...], BeforeValidator(_as_list), Field(min_length=1)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(min_length=1)]


class TableParams(DataParams):
    """`train`, `val` and `test` are each one or more files, folders or globs under `root`."""

    format: str = "table"
    train: Texts = Field((".",), description="under root")  # type: ignore[assignment]
    val: Texts | None = None  # type: ignore[assignment]
    test: Texts | None = None  # type: ignore[assignment]
    skip_files: Annotated[tuple[str, ...], BeforeValidator(_as_list), RESUMABLE] = Field(
        (), description="tables in those folders that are not read as tracks"
    )
    test_windows: Annotated[Literal["ends", "all", "blanks"], RESUMABLE] = Field(
        "ends", description="ends of tracks, blanks to fill in, or all as in validation"
    )
    val_share: float = Field(0.2, gt=0, lt=1)
    split_by: Literal["scene", "time"] = Field("scene", description="scene or time")
    parts: int = Field(10, ge=2, le=10_000, description="stretches of each recording; the last ones are for validation")
    split_gap: NonNegativeFloat = Field(1.0, description="seconds left out between them")
    min_history: FrameCount = 1
    min_future: FrameCount = Field(1, description="steps that must follow a sample in training and validation")
    fold_group: Column = "scene"  # or a column that is constant in a scene

    encoding: Encoding | None = Field(None, description="of the text files")
    header: Columns | None = Field(None, description="the first columns, as the files do not name them")
    skip_lines: int = Field(0, ge=0, le=100, description="at the top of each file")
    lists: dict[Column, Columns] = Field(
        default_factory=dict, description="columns that hold a whole track, each with the names of a point's values"
    )
    wide: WidePattern | None = Field(None, description="how the columns of each track are named")
    join: dict[str, Annotated[tuple[Column, ...], BeforeValidator(_as_list)]] = Field(
        default_factory=dict, description="side tables, and the columns that their rows are matched by"
    )
    leave_out: dict[Column, Texts] = Field(default_factory=dict, description="rows that have these values")
    compose_accents: bool = Field(True, description="a letter with an accent is the same, however it is stored")
    scene: Columns = Field(
        (FILE,), description="columns that name a scene; `file` stands for the file's stem, and `folder` for its folder"
    )
    track: Columns = Field(("track_id",), description="columns that name an agent in its scene")
    time: Column = "timestamp"
    date: Column | None = Field(None, description="where `time` is the time of day")
    x: Column = "x"
    y: Column = "y"
    z: Column | None = Field(None, description="a third coordinate, which is forecast and counts in distances")
    outputs: Annotated[dict[Column, str], BeforeValidator(_with_kinds), PART] = Field(
        default_factory=dict, description="other columns that are forecast: a list, or each with its kind"
    )
    box_size: tuple[Column, Column] | None = Field(None, description="with this, x and y are a corner")
    box_end: tuple[Column, Column] | None = Field(None, description="the corner opposite x and y")
    box_point: Literal["centre", "feet"] = Field("centre", description="centre or feet")
    heading: Column | None = None
    length: Column | None = None
    width: Column | None = None
    vx: Column | None = None
    vy: Column | None = None
    speed: Column | None = None  # along the heading, in place of vx and vy
    agent_class: Column | None = None
    target: Column | None = Field(None, description="the column that marks the tracks to forecast")
    horizon: Column | None = Field(None, description="the column that says how many steps to forecast")
    site: Column | None = Field(None, description="names the place that x and y are measured in, for use_place")
    labels: dict[str, str] = Field(
        default_factory=dict, description="what changes in a file's path to give that of its labels"
    )
    label_time_origin: float | None = Field(None, description="what their clock reads at a track's last input")
    features: FeatureParams = Field(FeatureParams(), description="other columns that the model reads")
    map: Annotated[Sites | None, RESUMABLE] = Field(None, description="docs/maps.md describes its keys")

    units: Annotated[Units, BeforeValidator(_null_as_unknown)] = Field(
        "m", description="m, cm, mm, km, ft, yd, degrees, px, the metres in one unit, or null if not known"
    )
    z_units: LengthUnit | None = Field(None, description="those of x and y when not given; metres beside degrees")
    time_unit: Annotated[TimeUnit, BeforeValidator(_null_as_unknown)] = Field(
        "s", description="s, ms, us, ns, min, h, days, datetime, frame, or null if not known"
    )
    time_format: str | None = None
    time_zone: str | None = None
    wraps_at_midnight: bool = Field(False, description="the times have no date")
    frame_rate: PositiveFloat | None = Field(None, description="frames a second")
    step_seconds: PositiveFloat | None = Field(None, description="between the steps that a model sees and forecasts")
    step_by: Literal["time", "rows", "stride"] = Field(
        "time", description="time; rows, to make each distinct time of a scene one step; or each scene's own stride"
    )
    max_gap: NonNegativeFloat = Field(0, description="seconds; shorter gaps in a track are interpolated")
    max_speed: PositiveFloat | None = Field(
        None, description="m/s; a faster row is dropped, or its track is split there"
    )
    usual_speed: Annotated[PositiveFloat | None, RESUMABLE] = Field(
        None, description="m/s; tracks to forecast that are far faster or slower get a warning"
    )
    max_speed_change: Annotated[PositiveFloat | None, RESUMABLE] = Field(
        None, description="m/s from row to row; in tracks to forecast, a larger leap is taken out"
    )
    heading_unit: HeadingUnit = Field(
        "radians", description="radians or degrees, anticlockwise from +x; or compass, clockwise from +y"
    )
    min_move: PositiveFloat = Field(0.1, description="metres that set a heading, where the data gives none")
    history_limit: FrameCount | None = Field(
        None, description="steps; as in the test, no velocity or heading comes from a row further back"
    )
    classes: dict[Annotated[str, BeforeValidator(str)], ClassName] = Field(default_factory=dict)
    default_class: ClassName = Field("other", description="vehicle, cyclist, pedestrian or other")
    target_values: Texts = ("1", "true", "yes", "y", "t", "x")

    # Training reads none of these. Those that are left out are worked out from the template.
    template: Annotated[str | None, RESUMABLE] = Field(None, description="the organiser's sample submission")
    template_ids: Annotated[dict[Column, str], RESUMABLE] = Field(
        default_factory=dict, description="what its columns of ids hold"
    )
    template_values: Annotated[dict[Column, str], RESUMABLE] = Field(
        default_factory=dict, description="the names of its columns for the forecast"
    )
    template_columns: Annotated[Texts | None, RESUMABLE] = Field(None, description="those of a submission")
    template_copied: Annotated[tuple[Column, ...], BeforeValidator(_as_list), RESUMABLE] = Field(
        (), description="its columns that only describe a row"
    )
    template_offset: Annotated[int | None, RESUMABLE] = Field(
        None, description="added to its steps, so that 1 is the first after the last row"
    )
    template_start: Annotated[Literal["scene", "track"] | None, RESUMABLE] = Field(
        None, description="its steps count from the last row of the scene, or of the track"
    )
    submission_modes: PositiveInt | None = Field(None, description="forecasts are reduced to this many, then scored")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.vx is None) != (self.vy is None):
            raise ValueError("vx and vy go together")
        if self.box_size and self.box_end:
            raise ValueError("give box_size or box_end, not both")
        if self.box_point == "feet" and not (self.box_size or self.box_end):
            raise ValueError("box_point needs box_size or box_end")
        if self.time_zone and self.time_zone not in available_timezones():
            raise ValueError(f"time_zone should be a name such as Europe/Berlin, not {self.time_zone!r}")
        if (self.time_zone or self.date) and self.time_unit != "datetime":
            raise ValueError("time_zone and date need time_unit datetime")
        if self.speed and (self.vx or not self.heading):
            raise ValueError("speed goes with heading, and takes the place of vx and vy")
        if self.labels and self.split_by == "time":
            raise ValueError("labels need split_by: scene")
        if self.earlier_starts and not self.labels:
            raise ValueError("earlier_starts needs labels; without them, every row is a start already")
        if self.z_units and not self.z:
            raise ValueError("z_units needs z")
        if self.z_units and not self.has_metres:
            raise ValueError("z_units needs units for x and y too, as distances take in all three")
        if self.z in (self.x, self.y, self.time):
            raise ValueError(f"z cannot be {self.z}, which is already x, y or time")
        if used := sorted(self.outputs.keys() & {self.x, self.y, self.z, self.time}):
            raise ValueError(f"outputs cannot have {used[0]}, which is already x, y, z or time")
        if taken := sorted(self.outputs.keys() & _TAKEN_NAMES):
            advice = "Name a third coordinate in z" if taken[0] == HEIGHT else "Rename it in the data"
            raise ValueError(f"outputs cannot have {taken[0]}, as forecasts have a column of that name. {advice}")
        return self

    @property
    def channels(self) -> tuple[Channel, ...]:
        height = [Height(self.z, metres_in(self.z_units or self.units))] if self.z else []
        return (*height, *(CHANNEL_KINDS[kind](column) for column, kind in self.outputs.items()))

    @property
    def has_pictures(self) -> bool:
        return any(site.is_picture for site in self.map or ())

    @property
    def has_sizes(self) -> bool:
        return bool(self.length or self.width)

    @property
    def size_resolution(self) -> None:
        return None  # a table's lengths may be of any size

    @property
    def channel_columns(self) -> list[str]:
        """The columns that are forecast beside x and y."""
        return [*filter(None, [self.z]), *self.outputs]

    @property
    def for_template(self) -> TemplateParams:
        return TemplateParams(**{field.name: getattr(self, field.name) for field in fields(TemplateParams)})

    @property
    def has_metres(self) -> bool:
        """If not, every length is in the data's own unit, those of these keys too."""
        return length_symbol(self.units) == "m"

    @property
    def has_seconds(self) -> bool:
        """If not, every time is in the unit of the time column."""
        return self.time_unit in SECONDS_IN or (self.time_unit == "frame" and self.frame_rate is not None)

    @property
    def symbols(self) -> Symbols:
        time = "s" if self.has_seconds else "frames" if self.time_unit == "frame" else "time units"
        return Symbols(length_symbol(self.units), time)

    @property
    def has_map_in_metres(self) -> bool:
        """Whether a map is tied to the Earth, so that it can only be laid under tracks in a known unit."""
        return any(site.placement or site.file.lower().endswith((".osm", ".xml")) for site in self.map or ())

    @property
    def window_start(self) -> WindowStart | None:
        if self.history_limit is None:
            return None
        return WindowStart(self.history_limit, not (self.vx or self.speed), None if self.heading else self.min_move)

    @property
    def seconds_in_unit(self) -> float:
        return 1 / (self.frame_rate or 1) if self.time_unit == "frame" else SECONDS_IN.get(self.time_unit, 1.0)

    @property
    def step(self) -> float | None:
        """Seconds between the frames that a model sees."""
        return self.step_seconds or (self.seconds_in_unit if self.time_unit == "frame" else None)

    @property
    def columns(self) -> list[str]:
        """All that are read."""
        optional = (self.heading, self.length, self.width, self.vx, self.vy, self.agent_class, self.target)
        helpers = (
            self.speed,
            self.site,
            self.horizon,
            self.date,
            *(self.box_size or self.box_end or ()),
            *self.leave_out,
        )
        ids = [name for name in (*self.scene, *self.track) if name != FILE]
        names = [*ids, self.time, self.x, self.y, *self.channel_columns, *filter(None, optional + helpers)]
        return list(dict.fromkeys([*names, *self.features.columns]))

    @property
    def required_columns(self) -> list[str]:
        """Those that a file must have. Where there is a test split, only one side need mark its targets."""
        return self.model_copy(update={"leave_out": {}, "target": None if self.test else self.target}).columns
