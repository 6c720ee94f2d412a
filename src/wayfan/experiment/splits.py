"""From an experiment to its samples."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Literal, get_args

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError, first_few, suggest
from wayfan.core.scene import Role
from wayfan.core.seeding import choose_share
from wayfan.core.staleness import Fingerprints
from wayfan.data.extra_samples import ExtraSamples
from wayfan.data.folds import assign_folds
from wayfan.data.layout import Scales
from wayfan.data.samples import Samples
from wayfan.data.scales import measure_scales
from wayfan.data.selection import SampleIndex
from wayfan.data.store import SceneStore
from wayfan.datasets.base import Source, Split
from wayfan.experiment.data_root import data_root
from wayfan.experiment.schema import Experiment
from wayfan.models.registry import inputs_of
from wayfan.tasks.baseline import best_velocity_steps

log = logging.getLogger(__name__)


def open_split(experiment: Experiment, split: Split) -> Samples:
    """Open the samples of a split. Its scene store is built if need be.

    Args:
        experiment: What `load_experiment` returned.
        split: "train", "val" or "test".

    Returns:
        The samples, from which to build batches.

    Example:
        >>> wayfan.open_split(wayfan.load_experiment("demo"), "train").batch([0, 5, 9]).target
    """
    if split not in get_args(Split):
        raise WayfanError(f"Unknown split '{split}'. {suggest(split, get_args(Split))}")
    store = _store(experiment, split)
    return _samples(experiment, store, split, _share_to_train_on(experiment, store) if split == "train" else None)


def open_fold(experiment: Experiment, fold: int | None) -> tuple[Samples, Samples]:
    """Open what one model trains on and is validated on: two splits, or two parts of `train`. They share no scene."""
    if fold is not None:
        store = _store(experiment, "train")
        is_held_out = folds_of_scenes(experiment, store) == fold
        train = _samples(experiment, store, "train", ~is_held_out & _share_to_train_on(experiment, store))
        return train, _samples(experiment, store, "fold", is_held_out)
    train = open_split(experiment, "train")
    val = open_split(experiment, "val")
    is_shared = pd.Index(val.store.names("recording")).isin(train.store.names("recording"))
    if len(shared := val.store.names()[is_shared]):
        raise WayfanError(
            f"{train.store.path} and {val.store.path} share {len(shared)} scenes, so validation would score what was "
            f"trained on: {first_few(shared.tolist())}. Choose other data_params.train or val, or use folds."
        )
    return train, val


def open_training(experiment: Experiment, fold: int | None) -> tuple[list[Samples], Samples | None]:
    """Open a fold; or for a refit, which holds nothing out, each of its splits as for training."""
    if not (splits := experiment.train_params.refit_on):
        train, held_out = open_fold(experiment, fold)
        return [train], held_out
    if fold is not None:
        raise WayfanError("train_params.refit_on holds nothing out, so it does not go with folds.")
    stores = [_store(experiment, split) for split in splits]
    return [_samples(experiment, store, "train", _share_to_train_on(experiment, store)) for store in stores], None


def open_extra(experiment: Experiment, main: Sequence[Samples]) -> list[ExtraSamples]:
    """Open the training samples of `extra_data`, to mix with `main`. They hold no scene that the main set scores."""
    if not experiment.extra_data:
        return []
    if experiment.model_type.feed:
        log.warning("This model trains on episodes of the main set, so extra_data is not drawn from.")
        return []
    scored = []
    if not experiment.train_params.refit_on:
        scored.append(_store(experiment, "train" if experiment.data_params.folds else "val"))
    with suppress(WayfanError):  # there may be no test split
        scored.append(_store(experiment, "test"))
    extras = []
    for entry in experiment.extra_data:
        with entry.named_in_errors():
            other = experiment.on_extra(entry)
            extra = open_split(other, "train")
            for store in scored:
                _refuse_overlap(extra, store, main[0].store)
        weight = entry.weight or (len(extra) / sum(map(len, main))) ** 0.5
        shown = (main[0].layout, extra.inputs, extra.labels)
        extras.append(ExtraSamples(extra.store, extra.index, *shown, weight=weight, features=other.features))
    return extras


def _refuse_overlap(extra: Samples, scored: SceneStore, trained: SceneStore) -> None:
    advice = "so its scores would be too good. Leave those scenes out of this entry's data_params.train."
    recordings = pd.Index(extra.store.names("recording", extra.index.scenes))
    if len(shared := scored.names()[pd.Index(scored.names("recording")).isin(recordings)]):
        raise WayfanError(
            f"it trains on {len(shared)} of the scenes that are held out of {scored.path} "
            f"({first_few(shared.tolist(), limit=3)}), {advice}"
        )
    # The same files, cut into scenes in another way, give no scene that can be recognised.
    files = {path.resolve() for path in scored.files}
    is_same_files = files and files <= {path.resolve() for path in extra.store.files}
    if is_same_files and not recordings.isin(trained.names("recording")).all():
        raise WayfanError(f"it trains on the files that the held-out scenes of {scored.path} come from, {advice}")


def open_held_out(experiment: Experiment, fold: int | None) -> Samples:
    return open_split(experiment, "val") if fold is None else open_fold(experiment, fold)[1]


def folds_of_scenes(experiment: Experiment, store: SceneStore) -> np.ndarray:
    group = experiment.data_params.fold_group
    folds = experiment.data_params.folds or 1
    if group not in store.groups:
        raise WayfanError(f"data_params.fold_group cannot be '{group}' for this data. {suggest(group, store.groups)}")
    names = store.names(group)
    if (count := len(set(names))) < folds:
        raise WayfanError(
            f"{folds} folds need at least {folds} different values of '{group}', and {store.path} has {count}. "
            "Lower data_params.folds, or choose another fold_group."
        )
    return assign_folds(names, folds)


def folds_fingerprint(experiment: Experiment, store: SceneStore) -> str | None:
    if not experiment.data_params.folds:
        return None
    digest = hashlib.sha256(folds_of_scenes(experiment, store).tobytes()).hexdigest()[:12]
    return f"{experiment.data_params.folds} folds ({digest})"


def fingerprints_of(experiment: Experiment, train: Samples, val: Samples) -> Fingerprints:
    """Identify the data that a run trains and is validated on. `train` and `val` cover the tracks alone."""
    fingerprints = {
        "train": train.store.fingerprint,
        "val": val.store.fingerprint,
        "folds": folds_fingerprint(experiment, train.store),
        "context": f"{train.store.context_fingerprint} {val.store.context_fingerprint}",
    }
    for entry in experiment.extra_data:
        with entry.named_in_errors():
            store = _store(experiment.on_extra(entry), "train")
        fingerprints[f"extra {entry.name}"] = f"{store.fingerprint} {store.context_fingerprint}"
    return fingerprints


def warn_of_filter_mismatch(experiment: Experiment) -> None:
    used = (experiment.data_params.min_history, experiment.data_params.min_future)
    if (wanted := experiment.format.test_filter) not in (None, used):
        log.warning(
            f"Training takes agents with min_history {used[0]} and min_future {used[1]}, but the test takes those with "
            f"{wanted[0]} and {wanted[1]}. The model may score worse on agents unlike those that it trained on."
        )


def open_source(experiment: Experiment, split: Split) -> Source:
    """Find a split's files, and build no store. A split that is not there is an error."""
    root = data_root(experiment.data_params.root, experiment.folder)
    return experiment.format.open(experiment.data_params, root, split)


def _store(experiment: Experiment, split: Split) -> SceneStore:
    return SceneStore(open_source(experiment, split), experiment.folder)


def _share_to_train_on(experiment: Experiment, store: SceneStore) -> np.ndarray:
    share = experiment.data_params.train_share
    return np.ones(store.scene_count, bool) if share == 1 else choose_share(store.names(), share, experiment.seed)


def _samples(
    experiment: Experiment, store: SceneStore, split: Split | Literal["fold"], scenes: np.ndarray | None = None
) -> Samples:
    data = experiment.data_params
    model_type = experiment.model_type
    is_like_val = split == "val" or (split == "fold" and data.folds_like_val)
    frames = data.val_frames if is_like_val else None
    min_history = max(data.min_history, data.val_min_history) if is_like_val else data.min_history
    earlier_starts = data.earlier_starts if split == "train" else 0
    index = SampleIndex(store, min_history, data.min_future, scenes, frames, data.scene_balance, earlier_starts)
    if not len(index):
        rule = f"min_history {min_history} and min_future {data.min_future}"
        if frames:
            rule += f", at val_frames {first_few(frames)}"
        why = (
            "no agent is marked for prediction"
            if split == "test" and not (store.columns["role"] == Role.CANDIDATE).any()
            else f"no track is long enough for {rule}. Change these in data_params"
        )
        raise WayfanError(f"{store.path} gives no samples: {why}.")
    if not experiment.model_params.has_scales:
        experiment = experiment.with_scales(_scales(experiment, store, index))
    inputs = inputs_of(model_type, experiment.model_params)
    baseline_steps = cache(lambda: _baseline_steps(experiment, store, index))
    layout = replace(experiment.layout(store.step_seconds), baseline_steps=baseline_steps)
    samples = Samples(store, index, layout, inputs, model_type.labels, needs=experiment.task.metric.needs)
    if split in ("val", "fold"):  # a score must cover every step; test forecasts are extended as they are written
        samples.require_reach()
    return samples


def scales_of_data(experiment: Experiment) -> Scales:
    """Measure the scales on the whole `train` split, so that every fold has the same."""
    samples = open_split(experiment.with_scales(Scales()), "train")
    return _scales(experiment, samples.store, samples.index)


def _scales(experiment: Experiment, store: SceneStore, index: SampleIndex) -> Scales:
    length, time = measure_scales(_all_training(experiment, store, index))
    return Scales(length * experiment.model_type.length_multiple, time)


def _baseline_steps(experiment: Experiment, store: SceneStore, index: SampleIndex) -> int:
    """Choose constant velocity's span on the whole `train` split, unless the format has a customary one."""
    if (customary := experiment.format.model_defaults.get("velocity_steps")) is not None:
        return customary
    return best_velocity_steps(_all_training(experiment, store, index), experiment.task.metric)


def _all_training(experiment: Experiment, store: SceneStore, index: SampleIndex) -> Samples:
    """Give the `train` split's samples that are like validation's. If there are none, those of `index` stand in."""
    data = experiment.data_params
    with suppress(WayfanError):
        train = _store(experiment, "train")
        if len(chosen := SampleIndex(train, max(data.min_history, data.val_min_history), data.min_future)):
            store, index = train, chosen
    return Samples(store, index, experiment.layout(store.step_seconds), (), needs=experiment.task.metric.needs)
