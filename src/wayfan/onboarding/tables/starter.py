"""From what was guessed of a table to a first experiment."""

from pathlib import Path
from typing import Any

import numpy as np

from wayfan.core.errors import first_few
from wayfan.core.settings import rounded
from wayfan.core.units import describe_units
from wayfan.datasets.table.cutting import first_validation_part
from wayfan.datasets.table.drawing import MAX_ROWS
from wayfan.datasets.table.limits import measure_limits
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.recordings import recordings_in_memory
from wayfan.datasets.table.resampling import TrackRows
from wayfan.datasets.table.source import TableSource
from wayfan.experiment.yaml_files import read_yaml
from wayfan.onboarding.survey import RECIPES, Findings, counted, describe_extent, describe_rate, describe_size
from wayfan.onboarding.tables.ground import choose_place
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.like_test import read_asked, show_horizon
from wayfan.onboarding.tables.sampling import describe_sample
from wayfan.onboarding.tables.sizing import Sizing, choose_folds, size_for
from wayfan.onboarding.tables.symmetry import choose_augmentation
from wayfan.training.devices import usable_devices

MOST_SCENES = 2000  # that are measured
ROWS_FOR_A_GPU = 50_000  # the larger network would learn fewer by heart
_ROLES = ("scene", "track", "time", "x", "y", "z", "heading", "length", "width", "agent_class", "target")


def survey_table(guess: Guess) -> Findings:
    asked = read_asked(guess)
    show_horizon(guess)
    params = guess.params
    step = params.step or 0
    seen = _recordings(guess)
    assert guess.drawn is not None
    in_sample = guess.rows["scene"].nunique()
    scene_count = round(in_sample / guess.drawn.scene_share * guess.file_count / len(guess.chosen))
    seen = seen[:: -(-len(seen) // MOST_SCENES)]
    sizing = size_for(seen, scene_count, params, step, asked)
    choose_folds(sizing, seen, scene_count, params, guess.drawn.scene_sizes)
    limits = measure_limits(seen, step)
    uses_place = choose_place(guess)
    keys = {key: value for key, value in (sizing.keys | limits | guess.keys).items() if value is not None}
    keys |= {key: guess.keys[key] for key in ("units", "time_unit")}  # null here is not the default
    steps = asked.steps if asked and not params.horizon else ()
    if params.outputs and not params.metric:
        guess.notes.append(
            f"Models are chosen by distance, which leaves out {', '.join(params.outputs)}. If the competition scores "
            "the squared error of every column, set metric to mse."
        )
    extent = describe_extent([rows.position for rows in seen], params.symbols.length)
    ahead = f"those at {_listed(steps)}" if steps else sizing.future
    validation = ", ".join(params.val) if params.val else _held_out(guess.params_with(sizing.keys), scene_count)
    facts = [
        ("Data", f"a table of tracks in {params.root}: {counted(guess.file_count, 'file')}"),
        describe_size(scene_count, [rows.number for rows in seen], guess.is_cut),
        ("Columns", _describe_columns(keys, params)),
        ("Time", describe_rate(step, params.symbols.time)),
        ("Positions", f"in {describe_units(params.units)}; {extent}"),
        ("Forecast", f"sees {sizing.history + 1} steps and forecasts {ahead}"),
        ("Validation", validation),
        *guess.facts,
    ]
    guess.details += [*describe_sample(guess), *sizing.details]
    if params.time_unit != "unknown":
        guess.details.append(f"Time is in {params.time_unit}.")
    recipe = _recipe(sizing, params, steps)
    if len(guess.rows) >= ROWS_FOR_A_GPU and usable_devices() != ["cpu"]:
        sizes = read_yaml(RECIPES / "table_gpu.yaml")
        recipe = {section: keys | sizes.get(section, {}) for section, keys in recipe.items()}
        guess.details.append("The batch and the network are sized for a GPU.")
    if uses_place:
        recipe["model_params"]["use_place"] = True
        recipe["train_params"]["nb_epochs"] *= 2  # there is a site to learn too
    recipe["augment_params"] = choose_augmentation(guess, seen, sizing.future, recipe["augment_params"])
    return Findings({"data_params": keys, **recipe}, facts, guess.notes + sizing.notes, params.symbols, guess.details)


def _describe_columns(keys: dict[str, Any], params: TableParams) -> str:
    """A column that has the name of its role is given once."""
    names = {role: " + ".join(np.atleast_1d(keys[role]).astype(str)) for role in _ROLES if role in keys}
    columns = ", ".join(role if name == role else f"{role} = {name}" for role, name in names.items())
    return columns + (f"; also forecast: {', '.join(params.outputs)}" if params.outputs else "")


def _listed(steps: tuple[int, ...]) -> str:
    if len(steps) > 4 and len(set(np.diff(steps))) == 1:
        return f"{steps[0]}, {steps[1]}, ... {steps[-1]}"
    return first_few(steps, limit=12)


def _recordings(guess: Guess) -> list[TrackRows]:
    params = guess.params
    tables = list(guess.tables.values())
    if not (params.labels or params.horizon):
        return [seen for _, seen in recordings_in_memory(guess.rows, params, tables)]
    places = tuple(str(table.path.absolute()) for table in tables)  # read again, as the rows so far have neither
    source = TableSource(params.model_copy(update={"train": places, "val": places}), Path(), "train", 0)
    kept = []
    rows = 0
    for _, seen in source.recordings():
        kept.append(seen)
        if (rows := rows + len(seen.number)) > 2 * MAX_ROWS:  # with their labels
            break
    return kept


def _held_out(params: TableParams, scene_count: int) -> str:
    if params.folds:
        return f"each of {params.folds} folds in turn"
    if params.split_by == "time":
        return f"the last {1 - first_validation_part(params) / params.parts:.0%} of each scene"
    if params.fold_group != "scene":
        return f"the scenes of about {params.val_share:.0%} of the values of {params.fold_group}, and of at least one"
    return f"{max(round(params.val_share * scene_count), 1) / scene_count:.0%} of the scenes"


def _future_window(future: int, steps: tuple[int, ...]) -> dict[str, Any]:
    """Give the `model_params` that forecast these steps, or with none, every step up to `future`."""
    if not steps:
        return {"future_num_frames": future}
    if steps == tuple(range(steps[0], steps[-1] + 1, steps[0])):
        return {"future_num_frames": len(steps), "future_step_size": steps[0]}
    return {"future_steps": list(steps)}


def _recipe(sizing: Sizing, params: TableParams, steps: tuple[int, ...]) -> dict[str, Any]:
    has_vector_map = any(not site.is_picture for site in params.map or ())
    pieces = {"max_map_pieces": 16, "max_map_lines": 8} if has_vector_map else {"max_map_pieces": 1}
    recipe = read_yaml(RECIPES / "table.yaml")
    recipe["model_params"] |= {"history_num_frames": sizing.history, "num_modes": params.submission_modes or 6}
    recipe["model_params"] |= _future_window(sizing.future, steps)
    recipe["vector_params"] |= pieces
    recipe["raster_params"]["pixel_size"] = rounded(sizing.reach / 32, 2) or 1
    return recipe
