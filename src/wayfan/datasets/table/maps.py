"""The maps that `data_params.map` gives a table's scenes."""

import glob
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.scene import RoadMap
from wayfan.core.scene_batch import SceneBatch
from wayfan.datasets.data_frames.maps import MapFile
from wayfan.datasets.table.groups import values_in_scenes
from wayfan.datasets.table.params import TableParams
from wayfan.io.cells import Table, plain_name
from wayfan.maps.files import read_map
from wayfan.maps.fit import PictureFit, Tracks, fit_of
from wayfan.maps.params import COLUMN, Site
from wayfan.maps.pictures import is_picture, lie_on, world_file_of

log = logging.getLogger(__name__)

SCENES_TO_FIT = 50  # of each vector map
ROWS_TO_FIT = 100_000  # of each of those

Tables = Callable[[], Iterable[tuple[str, Table]]]  # opens a split's files, each with its stem


class TableMaps:
    """An entry whose path has a `{column}` gives every file that fits it, so that all splits share one stored copy."""

    def __init__(self, params: TableParams, root: Path, tables: Tables) -> None:
        self._sites = params.map or ()
        self._units = params.units
        self._root = root
        self._values = cache(lambda column: values_in_scenes(tables(), params, plain_name(column), "map"))
        self._maps = [(site, path) for site in self._sites for path in map_paths(site, root)]
        self._index = {key: index for index, key in enumerate(self._maps)}
        paths = [path for _, path in self._maps]
        self.files = [*paths, *filter(None, map(world_file_of, filter(is_picture, paths)))]
        self.options = repr([(site.file, site.placement, params.units) for site in self._sites]) if params.map else ""

    def __len__(self) -> int:
        return len(self._maps)

    def __iter__(self) -> Iterator[RoadMap]:
        return map(self._read, range(len(self)))

    def place(self, batches: Iterable[tuple[Sequence[tuple[str, Path]], SceneBatch]]) -> Iterator[SceneBatch]:
        """Give each scene its map, by its recording's name and file, and check that its tracks lie on it."""
        tracks: dict[int, list[Tracks]] = defaultdict(list)
        counts = np.zeros((len(self), 2))  # for each picture, the rows that lie on it, and all its scenes' rows
        read_header = cache(self._read)
        strays: dict[str, None] = {}
        for origins, batch in batches:
            if not self._sites:
                yield batch
                continue
            indices = [self._index_of(name, file) for name, file in origins]
            seen = batch.observations
            for (name, _), index, bounds in zip(origins, indices, pairwise(batch.row_start), strict=True):
                rows = slice(*bounds)
                if index < 0:
                    strays[name] = None
                elif self._maps[index][0].is_picture and (picture := read_header(index).picture):
                    counts[index] += lie_on(picture, seen.position[rows]).sum(), rows.stop - rows.start
                elif len(tracks[index]) < SCENES_TO_FIT:
                    rows = slice(rows.start, min(rows.stop, rows.start + ROWS_TO_FIT))
                    tracks[index].append(
                        (seen.track_id[rows].copy(), seen.kind[rows].copy(), seen.position[rows].copy())
                    )
            yield replace(batch, map_index=np.array(indices))
        if strays:
            log.warning(f"These scenes match no entry of data_params.map, and have no map: {first_few(list(strays))}.")
        for index, on_map in tracks.items():
            if (fit := fit_of(self._read(index), on_map)).doubt:
                log.warning(f"{self._maps[index][1]}: only {fit}. {fit.doubt} Check data_params.map.")
        pairs = zip(self._maps, counts.tolist(), strict=True)
        _check_pictures({path: PictureFit(on / rows) for (_, path), (on, rows) in pairs if rows})

    def _index_of(self, scene: str, file: Path) -> int:
        """Find the map of the first entry that the scene matches, and has values for; -1 if there is none."""
        for site in self._sites:
            if not site.holds(scene, file):
                continue
            if name := site.file_with({column: self._values(column).get(scene, "") for column in site.columns}):
                path = map_path(name, self._root)
                if (site, path) in self._index:
                    return self._index[site, path]
                if path.is_file():
                    read_map(path, site, self._units)  # this says what is wrong with it
                raise WayfanError(f"There is no map {path} for scene {scene} of {file}. Check data_params.map.")
        return -1

    def _read(self, index: int) -> RoadMap:
        site, path = self._maps[index]
        return read_map(path, site, self._units)


def _check_pictures(fits: Mapping[Path, PictureFit]) -> None:
    """Refuse pictures that their tracks miss, and warn of those that many rows miss. The worst is named."""
    if doubtful := sorted((path for path in fits if fits[path].doubt), key=lambda path: fits[path].share):
        fit = fits[doubtful[0]]
        others = f" Also check {first_few([path.name for path in doubtful[1:]])}." if doubtful[1:] else ""
        if fit.is_hopeless:
            raise WayfanError(f"The tracks do not lie on the picture {doubtful[0]}: only {fit}. {fit.doubt}{others}")
        log.warning(f"{doubtful[0]}: only {fit}. {fit.doubt}{others}")


def map_paths(site: Site, root: Path) -> list[Path]:
    """List the files of an entry. Of the pictures that fit a `{column}`, those with no world file are left out."""
    path = map_path(site.file, root)
    if site.columns:
        pattern = COLUMN.sub("*", glob.escape(str(Path(site.file).expanduser())))
        names = glob.glob(pattern, root_dir=map_path("", root))  # noqa: PTH207
        paths = [file for name in sorted(names) if (file := map_path(name, root)).is_file()]
    else:
        paths = [path] if path.is_file() else []
    if not paths:
        raise WayfanError(f"There is no map {path}. Check --data, and data_params.map.")
    return [path for path in paths if world_file_of(path)] if site.columns and site.is_picture else paths


def map_path(file: str, root: Path) -> Path:
    return (root.parent if root.is_file() else root) / Path(file).expanduser()


def read_as_in_training(params: TableParams, path: Path) -> MapFile:
    """Read a map for `load_predictor`, and place it as the run's map of that name is, or else as all its maps are."""
    every = [site for site in params.map or () if site.is_picture == is_picture(path)]
    if not every:
        kind = "with a vector map, not a picture" if is_picture(path) else "with a picture, not a vector map"
        raise WayfanError(f"road_map cannot be {path}: this run was trained {kind}.")
    namesakes = [site for site in every if Path(site.file).name == path.name]
    site, *others = namesakes or every
    if any(other.placement != site.placement for other in others):
        raise WayfanError(
            f"This run's maps have several origins, and none is known to be that of {path}. Give its own, as in "
            "road_map={'file': PATH, 'origin': [LATITUDE, LONGITUDE]}."
        )
    if site.placement and not namesakes:
        log.warning(f"{path} is new to this run, and is placed as {Path(site.file).name} was: {site.placement}.")
    return MapFile(read_map(path, site, params.units))
