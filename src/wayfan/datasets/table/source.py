"""One split of a table of tracks."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.files import cache_folder
from wayfan.core.scene import RoadMap, Scene
from wayfan.core.scene_batch import SceneBatch
from wayfan.core.seeding import choose_share
from wayfan.datasets.base import Source, Split
from wayfan.datasets.table import labels
from wayfan.datasets.table.choosing import track_files
from wayfan.datasets.table.cutting import Batches, first_validation_part, labelled_scenes
from wayfan.datasets.table.ends import IsAsked, ending_scenes, ends_of, refuse_other_rate, usual_gaps
from wayfan.datasets.table.files import by_stem, folder_names, open_tracks, side_file, template_path
from wayfan.datasets.table.groups import groups_of_scenes
from wayfan.datasets.table.limits import SpeedLimits
from wayfan.datasets.table.maps import TableMaps
from wayfan.datasets.table.params import FILE, FOLDER, TableParams
from wayfan.datasets.table.reading import Opened, Portion, Purpose, Reading
from wayfan.datasets.table.recordings import Recordings, step_of
from wayfan.datasets.table.resampling import TrackRows
from wayfan.datasets.table.workers import each
from wayfan.io.cells import Table
from wayfan.io.delimited import NoHeaderError
from wayfan.submissions.template.layout import Template, read_template

log = logging.getLogger(__name__)

SHARED_BYTES = 1 << 18  # of files; less is read again for each split
_FEW_FILES = 5
# The keys that pick among samples, or that say where the data lies, and so do not change what is stored
_NOT_STORED = {"root", "train_share", "scene_balance", "min_history", "min_future", "earlier_starts", "folds"}
_NOT_STORED |= {"val_frames", "val_min_history", "folds_like_val", "submission_modes"}

_last_reading: dict[tuple, Reading] = {}  # for the next split of the same files


class TableSource(Source):
    """The test split is the ends of the tracks: those in `test`, or else those in `train`."""

    def __init__(self, params: TableParams, root: Path, split: Split, history: int) -> None:
        places = getattr(params, split) or params.train
        self._params = params
        self._split = split
        self._history = history
        self.path = root / places[0] if (root / places[0]).exists() else root
        self.step_seconds = step_of(params)
        self.size_resolution = params.size_resolution
        self._root = root
        self._files = by_stem(track_files(root, places, params))
        self._folders = folder_names(self.track_files) if FOLDER in (*params.columns, params.fold_group) else {}
        self._is_carved = split != "test" and params.val is None  # validation is cut out of the training data
        self._is_grouped = params.fold_group != "scene" and (self._is_carved or split == "train")
        self._is_file_by_file = params.scene == (FILE,) or (FILE in params.scene and len(self._files) >= _FEW_FILES)
        if self._is_carved and self._is_file_by_file and params.split_by == "scene" and not self._is_grouped:
            self._files = {
                name: self._files[name] for name in self._scenes_of_split({name: name for name in self._files})
            }
        sides = [side_file(path, pattern) for path in self._files.values() for pattern in params.join]
        labelled = self._files if params.labels and split != "test" else {}
        self._label_files = {name: labels.require_label_file(path, params) for name, path in labelled.items()}
        self.scene_files = [*self._files.values(), *dict.fromkeys(sides), *self._label_files.values()]
        self._maps = TableMaps(params, root, self.tables)
        self.map_count = len(self._maps)
        self.map_files = self._maps.files
        self.map_options = self._maps.options
        self.has_lines = bool(self.map_files)
        self.scene_files += self.map_files  # so that the tracks are measured against each new map
        self.scene_count = len(self._files)
        self._template_path = template_path(params, root) if split == "test" else None
        if self._template_path is not None:
            if not self._template_path.is_file():
                raise WayfanError(f"There is no file {self._template_path}. Check --data, and data_params.template.")
            self.scene_files.append(self._template_path)
        stored = params.model_dump_json(exclude=_NOT_STORED if params.map else _NOT_STORED | {"map"})
        self.options = f"{split} {history * (split == 'test')} {stored}"

    @property
    def track_files(self) -> list[Path]:
        return list(self._files.values())

    def maps(self) -> Iterator[RoadMap]:
        return iter(self._maps)

    def scenes(self) -> Iterator[Scene]:
        """Yield the scenes. One that is too large to hold comes as several stretches."""
        return (scene for batch in self.batches() for scene in batch.scenes())

    def batches_from(self, start: int) -> Iterator[SceneBatch]:
        done = 0
        for batch in self.batches():
            if done >= start:
                yield batch
            elif done + len(batch) > start:
                yield from map(SceneBatch.of, islice(batch.scenes(), start - done, None))
            done += 0 if batch.goes_on else len(batch)

    def batches(self) -> Iterator[SceneBatch]:
        is_cut_at_ends = self._split == "test" and self._params.test_windows != "all"
        return self._maps.place(self._ending_batches() if is_cut_at_ends else self._labelled_batches())

    def recordings(self) -> Iterator[tuple[str, TrackRows]]:
        """Yield this split's recordings, as `Recordings` does."""
        is_in_split = self._scene_filter({})
        for portion in self._portions():
            if chosen := portion.only(is_in_split):
                yield from chosen.recordings(self._params)

    def tables(self) -> Iterator[tuple[str, Table]]:
        return ((name, self._open(name)) for name in self._files)

    @property
    def ends(self) -> pd.DataFrame:
        """A row for each track, as `ends_of` describes."""
        if self._reading.ends is None:
            self._reading.ends = pd.concat(self._ends_of(self._portions()), ignore_index=True)
        return self._reading.ends

    def first_ends(self, scenes: int) -> pd.DataFrame:
        """Give the `ends` of so many scenes, and read no more files than that takes."""
        parts = []
        for portion in self._portions():
            (ends,) = self._ends_of([portion])
            number, names = pd.factorize(ends["@scene"])
            parts.append(ends[number < scenes])
            if (scenes := scenes - len(names)) <= 0:
                break
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def template(self) -> Template | None:
        path = self._template_path
        return None if path is None else read_template(path, self._params.for_template, self.ends)

    def _ends_of(self, portions: Iterable[Portion]) -> Iterator[pd.DataFrame]:
        return each(lambda portion: ends_of(portion.recordings(self._params), self._params), portions, _is_heavy)

    def _labelled_batches(self) -> Iterator[tuple[Sequence[tuple[str, Path]], SceneBatch]]:
        params = self._params
        groups = groups_of_scenes(self.tables(), params) if self._is_grouped else {}
        is_in_split = self._scene_filter(groups)
        parts = range(params.parts)
        if self._is_carved and params.split_by == "time":
            first_val = first_validation_part(params)
            parts = parts[first_val:] if self._split == "val" else parts[:first_val]

        def cut(recordings: Recordings) -> Batches:
            return labelled_scenes(recordings, parts, params, self._folder)

        for origins, batch in self._cut(cut, is_in_split):
            of_scenes = {params.fold_group: np.array([groups[name] for name, _ in origins], object)} if groups else {}
            yield origins, replace(batch, groups=of_scenes)

    def _ending_batches(self) -> Iterator[tuple[Sequence[tuple[str, Path]], SceneBatch]]:
        params = self._params
        limits = SpeedLimits(params)
        is_asked = None if self.template is None else _among(self.template.ends)  # a template overrules `target`
        yield from self._cut(lambda some: ending_scenes(some, params, self._history, limits, is_asked, self._folder))
        limits.warn_of_other_speeds()

    def _cut(
        self, cut: Callable[[Recordings], Batches], is_chosen: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> Iterator[tuple[Sequence[tuple[str, Path]], SceneBatch]]:
        """Cut the recordings that are chosen by name. Each batch comes with each scene's recording and its file."""

        def begin(portion: Portion) -> tuple[list[tuple[str, Path]], Batches, float]:
            if (chosen := portion.only(is_chosen) if is_chosen else portion) is None:
                return [], iter(()), portion.share
            recordings = chosen.recordings(self._params)
            batches = cut(recordings)
            ready = list(islice(batches, 2 if recordings.is_whole else 1))  # mostly all: more would fill the memory
            origins = list(zip(recordings.names, recordings.files, strict=True))
            return origins, chain(iter(ready), batches), portion.share

        for origins, batches, share in each(begin, self._portions(), _is_heavy):
            self.share_read = share
            for numbers, batch in batches:
                yield [origins[number] for number in numbers.tolist()], batch

    def _portions(self) -> Iterable[Portion]:
        params = self._params
        if self._split == "test" and params.step_by == "rows":
            gaps = each(lambda portion: usual_gaps(portion.recordings(params), params), self._reading, _is_heavy)
            refuse_other_rate(self.path, gaps, params)
        return self._reading

    @cached_property
    def _reading(self) -> Reading:
        """The rows of the files, shared with the split before if that read the same."""
        purpose = Purpose(self._split == "test", self._has_blanks, self._is_file_by_file)
        stats = [(path.absolute(), path.stat()) for path in self.scene_files]
        states = [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
        key = (os.getpid(), purpose, self._params.model_dump_json(exclude=_NOT_STORED), *states)
        reading = _last_reading.get(key) or Reading(self._files, self._open_all, self._params, purpose, self._folder)
        _last_reading.clear()
        if sum(stat.st_size for _, stat in stats) >= SHARED_BYTES:
            _last_reading[key] = reading
        return reading

    @property
    def _folder(self) -> Path:
        return cache_folder(self.workspace).absolute()

    def _open_all(self, names: Sequence[str]) -> Opened:
        tracks = {name: self._open(name) for name in names}
        self._require_target(tracks.values())
        settings = labels.label_params(self._params) if self._label_files else None
        return tracks, {name: self._open_labels(name, settings) for name in names} if settings else {}

    def _scene_filter(self, groups: dict[str, str]) -> Callable[[np.ndarray], np.ndarray]:
        """Make what marks this split's scenes by their names. `groups` keeps scenes together."""
        if not self._is_carved or self._params.split_by == "time" or (self._is_file_by_file and not groups):
            return lambda names: np.ones(len(names), bool)
        chosen = set(self._scenes_of_split(groups or {name: name for name in self._reading.scene_names()}))
        return lambda names: np.array([name in chosen for name in names])

    def _open(self, name: str) -> Table:
        path = self._files[name]
        try:
            return open_tracks(path, self._params, self._folders.get(path))
        except NoHeaderError as error:
            hint = " If it holds no tracks, name it in data_params.skip_files." if len(self._files) > 1 else ""
            raise WayfanError(f"{error}{hint}") from None

    def _open_labels(self, name: str, settings: TableParams) -> Table:
        return open_tracks(self._label_files[name], settings, self._folders.get(self._files[name]))

    @cached_property
    def _has_blanks(self) -> bool:
        """Whether blank rows say what is asked. A template overrules them, and newer tracks may have none."""
        params = self._params
        if self._split != "test" or params.test_windows != "blanks" or self._template_path:
            return False
        return any(not block.is_filled(params.x).all() for _, table in self.tables() for block in table.blocks())

    def _require_target(self, tables: Iterable[Table]) -> None:
        """Let files lack the column of targets only if the other side has it, or something else says who is asked."""
        target = self._params.target
        for table in tables:
            if target is None or target in table.columns:
                continue
            if self._split != "test" and not self._test_has_target:
                table.require([target])
            if self._split == "test" and not (self._template_path or self._has_blanks):
                log.warning(f"{table.path} has no column {target}, so all its tracks are forecast.")

    @cached_property
    def _test_has_target(self) -> bool:
        first = track_files(self._root, self._params.test or (), self._params)[0]
        return self._params.target in open_tracks(first, self._params).columns

    def _scenes_of_split(self, groups: dict[str, str]) -> list[str]:
        """List this split's scenes, given the group of each, which may be the scene itself."""
        is_val = choose_share(np.array(list(groups.values()), object), self._params.val_share)
        if is_val.all():
            what = f"values of {self._params.fold_group}" if self._is_grouped else "scenes"
            raise WayfanError(
                f"{self.path} has too few {what} ({len(set(groups.values()))}) to set some aside for validation. "
                "Set data_params.split_by to time, or name other files in data_params.val."
            )
        return [name for name, is_in_split in zip(groups, is_val == (self._split == "val"), strict=True) if is_in_split]


def _is_heavy(portion: Portion) -> bool:
    return portion.is_heavy


def _among(ends: pd.DataFrame) -> IsAsked:
    asked = set(zip(ends["@scene"].tolist(), ends["@track"].tolist(), strict=True))
    return lambda scenes, tracks: np.array([key in asked for key in zip(scenes, tracks, strict=True)], bool)
