"""`data_params` for a table of tracks."""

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
    """Column names match in any letter case, and spaces or punctuation count as `_`.

    A list of one file, column or value needs no brackets.
    """

    format: str = "table"
    train: Texts = Field(  # type: ignore[assignment]
        (".",), description="The training tracks: files, folders or globs under `root`. `root` may itself be a file."
    )
    val: Texts | None = Field(  # type: ignore[assignment]
        None, description="The validation tracks, named as `train` is. By default they are cut from `train`."
    )
    test: Texts | None = Field(  # type: ignore[assignment]
        None,
        description="The tracks to forecast, named as `train` is. They are forecast from their ends, and need no "
        "future. By default they are those of `train`.",
    )
    skip_files: Annotated[tuple[str, ...], BeforeValidator(_as_list), RESUMABLE] = Field(
        (), description="Globs under `root`, of tables that are not to be read as tracks."
    )
    test_windows: Annotated[Literal["ends", "all", "blanks"], RESUMABLE] = Field(
        "ends",
        description="What is forecast in the test: the `ends` of tracks, their `blanks`, or `all`. `blanks` forecasts "
        "the rows whose position is empty. `all` cuts `test` as validation is cut, and scores it: for a benchmark "
        "whose test set is whole recordings.",
    )
    val_share: float = Field(
        0.2, gt=0, lt=1, description="The share of `train` that is cut off for validation, where there is no `val`."
    )
    split_by: Literal["scene", "time"] = Field(
        "scene", description="Validation is cut off by whole `scene`, or as the last stretch of `time` in each."
    )
    parts: int = Field(
        10,
        ge=2,
        le=10_000,
        description="With `split_by: time`, each recording becomes this many scenes. They are named `NAME [part K]`, "
        "and the last ones are for validation. No window crosses a cut, and folds work on the parts.",
    )
    split_gap: NonNegativeFloat = Field(1.0, description="The time that is left out between those `parts`, in seconds.")
    min_history: FrameCount = 1
    min_future: FrameCount = 1
    fold_group: Column = Field(
        "scene",
        description="Scenes that share this value stay together in a split or a fold. It is `scene`, `file`, "
        "`folder`, or any column that is constant in a scene. It holds in folds, and when whole scenes are cut off "
        "for validation.",
    )

    encoding: Encoding | None = Field(
        None,
        description="The encoding of the text files. It may be any that Python knows, and by default it is guessed: "
        "text that is not UTF-8, UTF-16 or UTF-32 is taken for cp1252, cp1251, gb18030 or cp932, and `init` writes "
        "its guess. A wrong guess does not change the ids in a CSV submission. Name the true one, such as cp1250 or "
        "cp949, for the right letters in Parquet files, messages and `classes`.",
    )
    header: Columns | None = Field(
        None,
        description="The names of the first columns, where the files do not give them. It is for text with no header "
        "line, and for the first values of an array.",
    )
    skip_lines: int = Field(
        0, ge=0, le=100, description="Lines to pass over at the top of each text file. It is needed only with `header`."
    )
    lists: dict[Column, Columns] = Field(
        default_factory=dict,
        description="Columns that hold a whole track, each with the names of a point's values. It is `{polyline: "
        "[lon, lat]}`, or a list for each column, `{x: [x], y: [y]}`. A cell is like `[[1, 2], [3, 4]]`, WKT, or a "
        "list in Parquet or JSON. Each point becomes a row, with the new columns `list_step`, which counts the "
        "points, and `list_row`. `init` sets it. Points with no times are frames, so give `init` the `step_seconds`. "
        "Each row is then a scene, unless a column names one.",
    )
    wide: WidePattern | None = Field(
        None,
        description="How columns are named, where each track has its own. With `{track}_{column}`, `home_7_x` is x of "
        "the track `home_7`. Each track with a position becomes a row, with its name in `track_id`. Other columns "
        "that every track has come along.",
    )
    join: dict[str, Annotated[tuple[Column, ...], BeforeValidator(_as_list)]] = Field(
        default_factory=dict,
        description="Side tables, and the columns by which their rows are matched. An example is "
        '`{"*_tracksMeta.csv": [id]}`. A side table lies beside the file of tracks, whose name up to its last `_` '
        "replaces the `*`. It supplies the columns that the file lacks. A row with no match gets empty cells, with a "
        "warning. A data frame must bring those columns itself.",
    )
    leave_out: dict[Column, Texts] = Field(
        default_factory=dict,
        description="Rows that have any of these values are dropped. An example is `{id: -1, type: [DontCare, "
        "Misc]}`. Letter case does not count, and a file may lack the column. With values for both `x` and `y`, a row "
        "must match both.",
    )
    compose_accents: bool = Field(
        True,
        description="A letter with an accent is one letter, however it is stored. This is Unicode's NFC, and "
        "forecasts carry that spelling.",
    )
    scene: Columns = Field(
        (FILE,),
        description="The columns that name a scene; `file` stands for the file's stem. `folder` stands for its "
        "folder's name, unless a column is so named. Several values are joined by `/`, and a `/` that would make the "
        "id unclear is written `\\/`.",
    )
    track: Columns = Field(
        ("track_id",),
        description="The columns that name an agent in its scene. They are given as for `scene`. Ids may be text.",
    )
    time: Column = Field("timestamp", description="The column of times, in `time_unit`.")
    date: Column | None = Field(None, description="The column of dates, where `time` is the time of day.")
    x: Column = Field("x", description="The column of x, or of longitudes.")
    y: Column = Field("y", description="The column of y, or of latitudes.")
    z: Column | None = Field(
        None, description="The column of a third coordinate, which is forecast and counts in every distance."
    )
    outputs: Annotated[dict[Column, str], BeforeValidator(_with_kinds), PART] = Field(
        default_factory=dict,
        description="Other columns that are forecast, each in its own unit. It is a list, `[w, h]`, or gives each its "
        "kind, `{w: number, bearing: compass}`. A kind is `number`, an angle, or your own. Angles are averaged on the "
        "circle, and come back as `radians` (-π to π), `positive_radians` (0 to 2π), `degrees` (-180 to 180) or "
        "`compass` (0 to 360). Outputs count only in the metric `mse`. None may be named like a column of the "
        "forecast file.",
    )
    box_size: tuple[Column, Column] | None = Field(
        None, description="The columns of a box's width and height; `x` and `y` are then its least corner."
    )
    box_end: tuple[Column, Column] | None = Field(
        None,
        description="The columns of a box's far corner; `x` and `y` are then its least corner. It takes the place of "
        "`box_size`.",
    )
    box_point: Literal["centre", "feet"] = Field(
        "centre",
        description="The point of a box that is forecast: its `centre` or its `feet`. The feet are the middle of the "
        "side with the greatest y.",
    )
    heading: Column | None = Field(
        None,
        description="The column of headings, in `heading_unit`. Without it, a heading is the direction of the last "
        "move of `min_move`.",
    )
    length: Column | None = Field(
        None,
        description="The column of agents' lengths. They are in `units`, or in metres if those are degrees or a pair. "
        "By default each class has a usual size. Where the unit is not known, an empty cell counts as `min_move`.",
    )
    width: Column | None = Field(None, description="The column of agents' widths. It is read as `length` is.")
    vx: Column | None = Field(
        None,
        description="The column of velocities along x, in `units` a second. By default they come from earlier rows. "
        "`init` never sets it, as smoothed velocities often hold the future.",
    )
    vy: Column | None = Field(None, description="The column of velocities along y. It goes with `vx`.")
    speed: Column | None = Field(
        None,
        description="The column of speeds along `heading`, in `units` a second. It takes the place of `vx` and `vy`.",
    )
    agent_class: Column | None = Field(
        None,
        description="The column of agents' classes. Usual words, such as truck, are known, and `classes` maps others.",
    )
    target: Column | None = Field(
        None,
        description="The column that marks the tracks to forecast. A track is forecast from its first row that has "
        "one of `target_values`, and other tracks are context. By default all are forecast. With a `test` split, only "
        "one side needs the column; on the other, all tracks are targets.",
    )
    horizon: Column | None = Field(
        None,
        description="The column of the inputs that says how many steps to forecast. Later steps are not trained on, "
        "scored or written. `init` also names it in `features.numbers`, so that the model reads it.",
    )
    site: Column | None = Field(
        None,
        description="The column that names a row's site, where each site has its own x and y. Only "
        "`model_params.use_place` reads it, and tells the 16 commonest apart.",
    )
    labels: dict[str, str] = Field(
        default_factory=dict,
        description="What changes in a file's path to give the file of its labels. With `{input: output}`, those of "
        "`train/input_1.csv` are in `train/output_1.csv`: the last occurrence is replaced. That file needs only the "
        "scene, track, time, x and y, and any `z` and `outputs`.",
    )
    label_time_origin: float | None = Field(
        None,
        description="What the labels' clock reads at the last input of each track. By default the inputs' clock runs "
        "on. A warning names a few tracks that end early.",
    )
    features: FeatureParams = Field(FeatureParams(), description="Other columns that the model reads.")
    map: Annotated[Sites | None, RESUMABLE] = Field(
        None,
        description="The map: Lanelet2, GeoJSON or a picture. It is a file, an entry, or a list with an entry for "
        "each site. A scene takes the first entry that it matches; one that matches none has no map, with a warning. "
        "`init` finds it. `--set`, or an experiment that has this one as its `base`, replaces it whole.",
    )

    units: Annotated[Units, BeforeValidator(_null_as_unknown)] = Field(
        "m",
        description="The unit of x and y: `m`, `cm`, `mm`, `km`, `ft`, `yd`, `degrees`, `px`, or null if not known. A "
        "number is the metres in one unit, and a pair such as `[105, 68]` gives them for x and for y. With `px` or "
        "null, the data's own unit takes the place of the metre in scores and in every key.\n"
        "`degrees` are longitude and latitude on WGS 84, and need the extra `geo`. Each scene is projected on a "
        "transverse Mercator around its nearest whole meridian. Lengths are true to 0.01% within 90 km of that "
        "meridian, and to 1% within 900 km.",
    )
    z_units: LengthUnit | None = Field(
        None,
        description="The unit of `z`. A number is the metres in one unit. By default it is `units`, or metres beside "
        "degrees or a pair. It needs known `units`.",
    )
    time_unit: Annotated[TimeUnit, BeforeValidator(_null_as_unknown)] = Field(
        "s",
        description="`s`, `ms`, `us`, `ns`, `min`, `h`, `days`, `datetime`, `frame`, or null if not known. "
        "`frame_rate` turns frames into seconds. Where seconds are not known, the data's own unit takes their place "
        "in every key.",
    )
    time_format: str | None = Field(
        None,
        description="The `strftime` pattern of dates and times. By default they are ISO 8601, or the pattern is "
        "guessed. It is needed when day and month could be swapped.",
    )
    time_zone: str | None = Field(
        None,
        description="The zone of local times, such as `Europe/Berlin`. In the hour that comes twice, each track's "
        "rows must be in the order of recording. Times of the second pass gain their offset in forecasts.",
    )
    wraps_at_midnight: bool = Field(
        False, description="The times have no date, and a scene of up to 16 hours may pass midnight."
    )
    frame_rate: PositiveFloat | None = Field(None, description="Frames a second, with `time_unit: frame`.")
    step_seconds: PositiveFloat | None = Field(
        None,
        description="The time between the steps that a model sees and forecasts, in seconds. By default it is one "
        "frame.",
    )
    step_by: Literal["time", "rows", "stride"] = Field(
        "time",
        description="What makes a step: the `time`, the `rows`, or each scene's own `stride`. With `rows`, each "
        "distinct time of a scene is one step, however long it took; `init` sets it when the clock is uneven, and "
        "five or more scenes all have the same number of times. With `stride`, the usual time between a scene's rows "
        "is one step; `init` sets it when scenes' strides differ, and the frame rate is unknown or the test asks for "
        "rows. Otherwise it has all resampled to the median stride.",
    )
    max_gap: NonNegativeFloat = Field(
        0,
        description="The longest gap in a track that is interpolated, in seconds. A gap of under two steps always is. "
        "`init` sets it when the clock is uneven, or over 1% of rows follow a short gap.",
    )
    max_speed: PositiveFloat | None = Field(
        None,
        description="The speed above which a row is a stray or a jump, in m/s. A stray row, or a fix at (0, 0) "
        "degrees, is dropped. Where a track jumps and stays, what came before becomes the track `ID [part K]`. Rows "
        "count as at least 1 s apart, or 3 steps where seconds are not known. `init` sets it when a row is at (0, 0) "
        "degrees, or moves at over 200 m/s and ten times a brisk agent's speed; in unknown units, at ten times the "
        "fastest speed that lasts a few rows.",
    )
    usual_speed: Annotated[PositiveFloat | None, RESUMABLE] = Field(
        None,
        description="The speed that a tenth of the training moves exceed, in m/s. `init` measures it. A warning names "
        "tracks to forecast that are 2.5 times as fast or as slow; 8 times, for under 30 tracks.",
    )
    max_speed_change: Annotated[PositiveFloat | None, RESUMABLE] = Field(
        None,
        description="How far a move may differ from the moves around it, in m/s. `init` measures it. In tracks to "
        "forecast, a larger leap is taken out, with a warning. A stray row goes back on its track. After a jump, "
        "three rows at the new place move the history there.",
    )
    heading_unit: HeadingUnit = Field(
        "radians", description="`radians` or `degrees`, anticlockwise from +x; or `compass`, degrees clockwise from +y."
    )
    min_move: PositiveFloat = Field(
        0.1,
        description="The shortest move that sets a heading where the data gives none, in metres. `init` takes a tenth "
        "of a brisk agent's step, or more if the positions jitter.",
    )
    history_limit: FrameCount | None = Field(
        None,
        description="The steps before the present that the test gives. A window in a longer track then looks like the "
        "test's: its oldest step has no derived velocity, and derived headings come from the window's own rows. "
        "`init` sets it.",
    )
    classes: dict[Annotated[str, BeforeValidator(str)], ClassName] = Field(
        default_factory=dict, description="The class for each other value of `agent_class`, as in `{7: cyclist}`."
    )
    default_class: ClassName = Field(
        "other", description="The class of any other agent: `vehicle`, `cyclist`, `pedestrian` or `other`."
    )
    target_values: Texts = Field(
        ("1", "true", "yes", "y", "t", "x"), description="The values of `target` that mark a track."
    )

    # Training reads none of these. Those that are left out are worked out from the template.
    template: Annotated[str | None, RESUMABLE] = Field(
        None,
        description="The organiser's sample submission, under `root`. Its ids, rows, order and column names rule "
        "`predict --split test`, `ensemble` and `check`, and it overrules `target` in the test split. The `template_` "
        "keys that are left out are worked out from it.",
    )
    template_ids: Annotated[dict[Column, str], RESUMABLE] = Field(
        default_factory=dict,
        description="A pattern for each of the template's columns that says what a row is about. An example is `{id: "
        '"{game_id}_{play_id}_{nfl_id}_{step}"}`. Other columns are copied as they are, unless they ask for a '
        "forecast. A pattern's fields are:\n"
        "a column of `scene` or `track`, or `{file}`: that id. If the ids given fit several tracks, the one target "
        "among them is meant.\n"
        "`{step}`, `{seconds}`: how far ahead a point lies.\n"
        "`{time}`: its time on the data's own clock.\n"
        "`{mode}`: its mode.\n"
        "`{axis}`: `x`, `y`, `z` or an output's column.\n"
        "`{row}`: the row's number, where rows are only numbered.",
    )
    template_values: Annotated[dict[Column, str], RESUMABLE] = Field(
        default_factory=dict,
        description="A pattern for the names of the template's columns that hold the forecast. Its keys are `x`, `y`, "
        '`z`, each output and `confidence`; or `value`. An example is `{x: "x{step}_m{mode}", y: "y{step}_m{mode}", '
        'confidence: "conf_{mode}"}`. Names are in lower case, with `_` for punctuation. The field `{interleaved}`, '
        'as in `{value: "v{interleaved}"}`, is a number that counts x, y, x, y, with any `z` and outputs after each '
        "y. It is never guessed.",
    )
    template_columns: Annotated[Texts | None, RESUMABLE] = Field(
        None, description="A submission's columns, if they are not the template's own."
    )
    template_copied: Annotated[tuple[Column, ...], BeforeValidator(_as_list), RESUMABLE] = Field(
        (), description="The template's columns that look like placeholders, but only describe a row."
    )
    template_offset: Annotated[int | None, RESUMABLE] = Field(
        None,
        description="Added to the template's `{step}`, so that 1 is the first step ahead. It is 1 if steps count from "
        "0. If the template has no steps, a track's rows count from 0 in their order.",
    )
    template_start: Annotated[Literal["scene", "track"] | None, RESUMABLE] = Field(
        None, description="The template's steps count from the last row of the `scene`, or of each `track`."
    )
    submission_modes: PositiveInt | None = Field(
        None,
        description="Forecasts are reduced to this many modes before they are scored. One mode is the weighted mean.",
    )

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
