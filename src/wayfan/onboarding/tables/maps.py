"""Find the maps beside a table, which tracks lie on each, and where its origin is."""

import glob
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import WayfanError, first_few
from wayfan.core.scene import LineKind, RoadMap
from wayfan.datasets.features import FeatureParams
from wayfan.datasets.table.choosing import track_files
from wayfan.datasets.table.groups import values_in_scenes
from wayfan.datasets.table.maps import map_path, map_paths
from wayfan.datasets.table.recordings import recordings_in_memory
from wayfan.io.cells import plain_name
from wayfan.maps.files import read_map
from wayfan.maps.fit import Fit, PictureFit, Tracks, fit_of
from wayfan.maps.params import Site
from wayfan.maps.pictures import is_picture, world_file_of
from wayfan.onboarding.survey import counted
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.map_names import name_by_column
from wayfan.onboarding.tables.map_origins import Origins
from wayfan.onboarding.tables.placing import from_root

SUFFIXES = (".osm", ".geojson")
MAPS_TO_TRY = 20  # for tracks that are named after none
MAPS_TO_MEASURE = 200  # of those that a column names
CLEAR_GAIN = 0.1  # in the share of tracks on the map, for which another projection is preferred
# The rows that were read so far have none of these.
_POSITIONS_ALONE: dict[str, Any] = {"labels": {}, "horizon": None, "features": FeatureParams()}
_HOW = "Place it as in --set 'data_params.map={file: PATH, origin: [LATITUDE, LONGITUDE]}'."


def is_map(path: Path) -> bool:
    return (path.suffix.lower() in SUFFIXES or is_picture(path)) and not path.name.startswith(".")


def choose_maps(guess: Guess, paths: Sequence[Path]) -> None:
    """Find and place the maps. One that the user has placed is only measured."""
    params = guess.params
    root = Path(params.root or "")
    found = _usable(guess, _maps_near(paths, root), paths) if "map" not in guess.keys else []
    if not (found or params.map):
        return
    wanted = params.map or ()
    if found and is_picture(found[0]) and (file := name_by_column(found, params)):
        wanted = (Site(file=file),)
    given = [site.model_copy(update={"file": str(_named(site, root))}) for site in wanted]
    chooser = _Chooser(guess)
    if len(given) > 1 or any(site.model_fields_set != {"file"} or site.columns for site in given):
        sites = given
    else:
        files = track_files(root, [*params.train, *(params.val or ()), *(params.test or ())], params)
        sites = chooser.sites(files, found or [Path(given[0].file)], is_given=bool(given))
    chooser.describe(sites)
    entries = [
        site.model_dump(mode="json", exclude_defaults=True) | {"file": from_root(Path(site.file), root)}
        for site in sites
    ]
    if entries:
        guess.keys["map"] = entries


def _named(site: Site, root: Path) -> Path:
    """Find an entry's path from the current folder, or else from the root."""
    with suppress(WayfanError):
        map_paths(site, Path())
        return map_path(site.file, Path.cwd())
    map_paths(site, root)
    return map_path(site.file, root)


def _usable(guess: Guess, maps: list[Path], paths: Sequence[Path]) -> list[Path]:
    """Keep the vector maps, which say more; or if there are none, the pictures that have world files."""
    if vector_maps := [path for path in maps if not is_picture(path)]:
        return vector_maps
    placed = list(filter(world_file_of, maps))
    if maps and not placed:
        named = {path.absolute() for path in paths}
        if meant := [path.name for path in maps if path in named or "map" in f"{path.parent.name}/{path.name}".lower()]:
            guess.note_once(f"Warning: these pictures have no world file, and are not used: {first_few(meant)}.")
    return placed


def _maps_near(paths: Sequence[Path], root: Path) -> list[Path]:
    """List the named maps; or those in the named folders, beside the files, or in a folder `maps` a little above."""
    if named := [path.absolute() for path in paths if is_map(path)]:
        return named
    folder = root.parent if root.is_file() else root
    places = [*(path for path in paths if path.is_dir()), *(top / "maps" for top in [folder, *folder.parents[:2]])]
    every = [*folder.iterdir(), *(file for place in places for file in place.rglob("*"))]
    return sorted({path.resolve(): path.absolute() for path in every[::-1] if is_map(path)}.values())


class _Chooser:
    def __init__(self, guess: Guess) -> None:
        self._guess = guess
        self._origins = Origins(guess)
        self._read = cache(lambda site: read_map(Path(site.file), site, guess.params.units))
        tables = list(guess.tables.values())
        file_of = guess.rows.groupby("scene", observed=True)["file"].first()
        self._scenes: dict[tuple[str, Path], Tracks] = {
            (name, tables[file_of[name]].path): (seen.number, seen.kind, seen.position)
            for name, seen in recordings_in_memory(guess.rows, guess.params.model_copy(update=_POSITIONS_ALONE), tables)
        }

    def sites(self, files: list[Path], maps: list[Path], is_given: bool) -> list[Site]:
        """Group into sites the files that share a folder, an origin and the name of a map."""
        groups = defaultdict(list)
        for file in files:
            origin = () if is_picture(maps[0]) else self._origins.of(file)
            groups[file.parent, origin, _namesake(file, maps)].append(file)
        chosen: dict[Site, list[Path]] = defaultdict(list)
        for (_, origin, namesake), members in groups.items():
            # With nothing but the fit to choose among maps by, each file may be of another place.
            for part in [members] if namesake or origin or len(maps) == 1 else [[file] for file in members]:
                if site := self._best([namesake] if namesake else maps[:MAPS_TO_TRY], dict(origin), part, is_given):
                    chosen[site] += part
        if len(chosen) == 1 and all(len(members) == len(files) for members in chosen.values()):
            return list(chosen)
        root = Path(self._guess.params.root or "")
        placed = {file for members in chosen.values() for file in members}
        if chosen and (others := [file.name for file in files if file not in placed]):
            self._guess.note_once(f"No map was found for {first_few(others)}.")
        # The first entry that fits a file is its own, and a bare name fits in any folder: so those go last.
        ordered = sorted(chosen, key=lambda site: any(file.parent == root for file in chosen[site]))
        return [site.model_copy(update={"tracks": _patterns(chosen[site], files, root)}) for site in ordered]

    def describe(self, sites: list[Site]) -> None:
        left = dict(self._scenes)
        for site in sites:
            on_site = {key[0]: left.pop(key) for key in list(left) if site.holds(*key)}
            if site.columns:
                self._describe_named(site, on_site)
                continue
            road_map = self._read(site)
            fit = fit_of(road_map, list(on_site.values())) if on_site else None
            contents = f"{Path(site.file).name}: {_contents(road_map)}"
            self._guess.facts.append(("Map", f"{contents}; {fit}" if fit else contents))
            if fit and fit.doubt:
                self._guess.note_once(f"Warning: for {Path(site.file).name}, {_doubt(fit)}")

    def _describe_named(self, site: Site, scenes: dict[str, Tracks]) -> None:
        """Measure the maps of an entry that has a `{column}`, against the scenes that name each."""
        guess = self._guess
        root = Path(guess.params.root or "")
        values = {
            column: values_in_scenes(guess.tables.items(), guess.params, plain_name(column), "map")
            for column in site.columns
        }
        on_file = defaultdict(list)
        for name, tracks in scenes.items():
            if file := site.file_with({column: values[column].get(name, "") for column in values}):
                on_file[file].append(tracks)
        fits = {}
        faults = []
        for file in list(on_file)[:MAPS_TO_MEASURE]:
            try:
                fits[file] = fit = fit_of(read_map(Path(file), site, guess.params.units), on_file[file])
                faults += [f"For {Path(file).name}, {_doubt(fit)}"] if fit.doubt else []
            except WayfanError as error:
                faults.append(str(error))
        fact = f"{from_root(Path(site.file), root)}: {counted(len(map_paths(site, root)), 'file')}"
        share = np.mean([fit.share for fit in fits.values()] or [0])
        guess.facts.append(("Maps", f"{fact}; in the {len(fits):,} checked, {share:.0%} of the rows lie on their map"))
        if faults:
            guess.note_once(f"Warning: {counted(len(faults), 'map')} may be unfit to train on. {faults[0]}")

    def _best(self, maps: list[Path], origin: dict[str, Any], files: list[Path], is_given: bool) -> Site | None:
        members = set(files)
        if not (scenes := [tracks for (_, file), tracks in self._scenes.items() if file in members]):
            return Site(file=str(maps[0]), **origin) if len(maps) == 1 else None  # its tracks were not read
        fits: dict[Site, Fit | PictureFit] = {}
        for path in maps:
            try:
                fits |= self._placed(path, origin, scenes)
            except WayfanError as error:
                if is_given:
                    raise
                self._guess.note_once(f"Warning: {path.name} is not used. {error}")
        if not fits:
            return None
        site = max(fits, key=lambda site: fits[site].share)
        fit = fits[site]
        if fit.is_hopeless and not is_given:
            self._guess.note_once(f"Warning: {Path(site.file).name} is NOT USED, as {_doubt(fit)}")
            return None
        if site.placement != Site(file="", **origin).placement:
            how = site.placement or "no origin"
            self._guess.note_once(f"{Path(site.file).name} fits the tracks clearly best with {how}.")
        return site

    def _placed(self, path: Path, origin: dict[str, Any], scenes: list[Tracks]) -> dict[Site, Fit | PictureFit]:
        """Place a map as the side table or the format says, unless another way is clearly better."""
        if is_picture(path):  # its world file places it
            site = Site(file=str(path))
            return {site: fit_of(self._read(site), scenes)}
        if origin:
            others = [origin | {"projection": name} for name in ("utm", "mercator", "tangent") if "origin" in origin]
            others.append({})  # the map may be in the tracks' own coordinates already
        else:  # the tracks may be in plain UTM
            others = [
                {"utm_origin": (0, 0)},
                *({"origin": (0, 0), "projection": name} for name in ("mercator", "tangent")),
            ]
        fits = {}
        failures = []
        for keys in [origin, *others]:
            site = Site(file=str(path), **keys)
            try:
                fits[site] = fit_of(self._read(site), scenes)
            except WayfanError as error:
                failures.append(error)
            if any(fit.share > 1 - CLEAR_GAIN for fit in fits.values()):
                break
        if not fits:
            raise failures[0]
        usual = next(iter(fits))
        best = max(fits, key=lambda site: fits[site].share + CLEAR_GAIN * (site == usual))
        return {best: fits[best]}


def _doubt(fit: Fit | PictureFit) -> str:
    return f"only {fit}. {fit.doubt}" + (f" {_HOW}" if isinstance(fit, Fit) else "")


def _namesake(file: Path, maps: list[Path]) -> Path | None:
    """Find the map with the longest name that is a whole part of the file's name, or of its folder's."""
    text = f"{file.absolute().parent.name}/{file.name}"
    named = [path for path in maps if re.search(rf"(?<![^\W_]){re.escape(path.stem)}(?![^\W_])", text, re.I)]
    return max(named, key=lambda path: len(path.stem), default=None)


def _patterns(chosen: list[Path], every: list[Path], root: Path) -> tuple[str, ...]:
    """Name a whole folder where that can be done, but never the root, whose name may change."""
    shared = {file.absolute().parent.name for file in set(every) - set(chosen)}
    patterns = []
    for file in chosen:
        folder = file.absolute().parent.name
        in_folder = f"{glob.escape(folder)}/{glob.escape(file.name) if folder in shared else '*'}"
        patterns.append(glob.escape(file.name) if file.parent == root else in_folder)
    return tuple(dict.fromkeys(patterns))


def _contents(road_map: RoadMap) -> str:
    if road_map.picture:
        return "a picture of {:,} by {:,} pixels".format(*road_map.picture.size)
    kinds = np.array([line.kind for line in road_map.lines])
    counts: dict[str, Any] = {
        "lane": len(road_map.lanes),
        "drivable area": len(road_map.drivable_areas),
        "crosswalk": len(road_map.crosswalks),
        "walkway": np.count_nonzero(kinds == LineKind.WALKWAY),
        "stop line": np.count_nonzero(kinds == LineKind.STOP),
        "edge": np.count_nonzero(kinds == LineKind.EDGE),
        "other line": np.count_nonzero(~np.isin(kinds, [LineKind.WALKWAY, LineKind.STOP, LineKind.EDGE])),
    }
    return ", ".join(counted(int(count), noun) for noun, count in counts.items() if count)
