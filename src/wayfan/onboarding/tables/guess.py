"""What is known of a table so far."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.settings import validated
from wayfan.datasets.table.drawing import Drawn, Ids
from wayfan.datasets.table.params import TableParams
from wayfan.io.cells import Block, Table, plain_name
from wayfan.onboarding.survey import Fact
from wayfan.onboarding.tables import names
from wayfan.submissions.template.cells import Sheet, read_sheet

FILES_TO_READ = 200
FILES_IN_SCENE = 100  # at most, in a folder that is taken for one


@dataclass
class Guess:
    keys: dict[str, Any]  # of `data_params`
    notes: list[str] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)  # beside those that every table has
    details: list[str] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)  # all those of training, by stem
    chosen: list[str] = field(default_factory=list)  # those of them that are read
    open_file: Callable[[Path], Table] | None = None
    changes: list[Callable[[Table], Table]] = field(default_factory=list)  # to each table, once it is open
    tables: dict[str, Table] = field(default_factory=dict)  # the chosen files; once `drawn`, its rows of them
    drawn: Drawn | None = None
    has_scattered_tracks: bool = False  # each lies in many files
    test_tables: dict[str, Table] = field(default_factory=dict)  # drawn likewise
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)  # as `read_rows` gives them
    test_rows: pd.DataFrame = field(default_factory=pd.DataFrame)  # likewise, with the blank ones
    left_out: list[Path] = field(default_factory=list)  # tables that are not read as tracks, but for wayfan's own
    copied_from: list[str] = field(default_factory=list)  # names of files that gave keys, and are not read again
    have_outputs: set[Path] = field(default_factory=set)  # input files with an output file beside them
    usual_frame_rate: float | None = None  # of the data set that the table seems to be from
    unannotated: dict[str, tuple[str, ...]] = field(default_factory=dict)  # how that data set marks rows to leave out
    stated_frame_rates: dict[float, str] = field(default_factory=dict)  # each with a file that states it
    units: dict[str, str] = field(default_factory=dict)  # by column, from a row under the header

    @property
    def params(self) -> TableParams:
        return self.params_with({})

    @property
    def root(self) -> Path:
        return Path(self.keys["root"])

    @property
    def file_count(self) -> int:
        return len(self.files)

    @property
    def ids(self) -> Ids:
        params = self.params
        return Ids(params.scene, params.track, params.time, params.time_format)

    @property
    def is_cut(self) -> bool:
        """Whether the chosen files have more rows than are held."""
        return self.drawn is not None and self.drawn.kept < self.drawn.rows

    def params_with(self, keys: dict[str, Any]) -> TableParams:
        return validated(TableParams, keys | self.keys, "data_params")

    def setting(self, key: str) -> Any:
        """Check and give one key alone, as the others may not be complete yet."""
        return getattr(validated(TableParams, {key: self.keys[key]} if key in self.keys else {}, "data_params"), key)

    @cached_property
    def columns(self) -> list[str]:
        """Those that every file has."""
        first, *others = self.tables.values()
        return [name for name in first.columns if all(name in other.columns for other in others)]

    @cached_property
    def sample(self) -> Block:
        """The first few megabytes."""
        for table in self.tables.values():
            for block in table.blocks():
                return block
        raise WayfanError(f"{table.path} has a header but no rows.")

    @cached_property
    def template(self) -> Sheet | None:
        """The sample submission, if there is one."""
        path = Path(self.keys["root"], self.keys.get("template") or "")
        return read_sheet(path, self.setting("encoding")) if self.keys.get("template") and path.is_file() else None

    def replace_tables(self, change: Callable[[Table], Table]) -> None:
        self.changes.append(change)
        self.set_tables({name: change(table) for name, table in self.tables.items()})

    def open(self, stem: str) -> Table:
        assert self.open_file is not None
        return reduce(lambda table, change: change(table), self.changes, self.open_file(self.files[stem]))

    def set_tables(self, tables: dict[str, Table]) -> None:
        self.tables = tables
        for cached in ("columns", "sample"):
            vars(self).pop(cached, None)

    def unit_of(self, column: str) -> str | None:
        stated = self.units.get(column)
        return (stated and names.unit_in(f"_{stated}")) or names.unit_in(column)

    def values(self, column: str) -> set[str]:
        """Gather the distinct cells of the sample, in lower case."""
        cells = self.sample.cells[column]
        distinct = cells if pa.types.is_nested(cells.type) else pc.unique(cells)
        text = replace(self.sample, cells=pa.record_batch({column: distinct})).text(column)
        return {value.removesuffix(".0") for value in pc.utf8_lower(text).to_pylist()}

    def options(self, role: str) -> list[str]:
        """List the columns that may hold something that no table can do without, likeliest first."""
        options = [plain_name(self.keys[role])] if role in self.keys else names.candidates(role, self.columns)
        for table in self.tables.values():
            table.require(options[:1])
            if not options and not names.candidates(role, table.columns):
                raise WayfanError(
                    f"{table.path}: no column has a usual name for {role}. It has "
                    f"{first_few(table.columns, limit=30)}. Name it, as in --set data_params.{role}=COLUMN."
                )
        if not options:
            files = {names.candidates(role, table.columns)[0]: table.path for table in self.tables.values()}
            spellings = first_few([f"{name} in {path}" for name, path in files.items()])
            raise WayfanError(f"The files have different names for {role}: {spellings}. Give those of one layout.")
        return options

    def note_once(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def note_choice(self, role: str, chosen: str, others: list[str]) -> None:
        if others:
            self.notes.append(f"{role} is read from {chosen}, not from {', '.join(others)}.")
