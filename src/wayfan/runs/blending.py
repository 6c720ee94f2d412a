"""Fit a blend on what its members did not train on, and measure its gain on scenes that the fit did not see."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wayfan.core.channels import number_names
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.registry import absolute_spec, short_name
from wayfan.ensembling.blender import ROWS_AT_ONCE, Blender, BlendOptions, Fit, MemberForecasts
from wayfan.ensembling.crossing import MAX_ROWS_TO_FIT, cross_fit
from wayfan.ensembling.gain import Gain, measure_gain
from wayfan.ensembling.methods import BLENDERS
from wayfan.ensembling.spilling import Spilled
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_held_out
from wayfan.forecasts.selection import likeliest
from wayfan.forecasts.worlds import whole_slices
from wayfan.metrics.base import Metric
from wayfan.metrics.scores import Scores
from wayfan.runs.ensemble import gather, join
from wayfan.runs.forecaster import Forecaster, NoHeldOutError
from wayfan.runs.lineage import validated_parent
from wayfan.runs.oof import Fold
from wayfan.runs.opening import open_together
from wayfan.runs.run import Workspace
from wayfan.runs.submission_file import FilePair, SubmissionFile
from wayfan.training.inference import Prediction, truth_of

log = logging.getLogger(__name__)

MAX_ROWS_TO_STACK = 100_000
MAX_MODES = 1000
_NO_LABELS = "a member has no forecasts for validation, only for the test"


class HeldOut(NamedTuple):
    members: MemberForecasts
    labels: Spilled[Truth]
    rows_in_folds: dict[Fold, int]  # in the order of the rows


class Fitted(NamedTuple):
    blender: Blender  # to predict with
    forecasts: MemberForecasts  # those that it was fitted on
    blend: Spilled[Forecast] | None  # of the held-out samples, none by a blender that was fitted on its scene


class Members:
    """The forecasters of a blend, and the forecasts that it is fitted on. For a refit, these are its parent's."""

    def __init__(
        self, names: Sequence[str | Path], workspace: Workspace, data: Path | None, metric: str | None
    ) -> None:
        self.forecasters = open_together(names, workspace, data)
        self.experiment = _shared_experiment(self.forecasters, metric)
        self.parents = [validated_parent(member, workspace, data) for member in self.forecasters]
        self.has_refits = self.parents != self.forecasters
        if self.has_refits:  # files are about the samples that the parents held out, as by their folds
            self.parents = open_together([parent.name for parent in self.parents], workspace, data)
        self.held_out = _held_out(self.parents, self.experiment.task.metric)

    def fit(
        self,
        method: str,
        weights: Sequence[float] | None,
        modes: int | None,
        no_labels: bool,
        search_samples: int | None,
    ) -> Fitted:
        kind = BLENDERS[method]
        if no_labels and not kind.may_ignore_labels:
            raise WayfanError("--no-labels goes with --method set_transformer.")
        if self.held_out is None and kind.needs_labels and not no_labels:
            raise WayfanError(
                f"{method} cannot be fitted: {_NO_LABELS}. Give that member as HELD_OUT+TEST; or use mean, gmm, or "
                "set_transformer with --no-labels."
            )
        if kind.needs_embedding and self.has_refits:
            raise WayfanError(f"{method} cannot blend refits, whose embeddings are not their parents'. Use gmm.")
        held_out = self.held_out
        forecasts = held_out.members if held_out else gather(self.forecasters, "test", self.experiment.task.metric)[0]
        if forecasts.is_joint and not kind.keeps_worlds:
            raise WayfanError(f"{short_name(method)} blends agent by agent, and would mix up worlds. Use kmeans.")
        options = replace(_options(kind, self.experiment, forecasts, weights, modes), search_samples=search_samples)
        if held_out is None:
            log.warning(f"The gain cannot be measured, nor weights fitted: {_NO_LABELS}.")
            return Fitted(kind.fit(forecasts, None, options), forecasts, None)
        blender, blend = _fit(kind, options, self.parents, held_out, no_labels)
        return Fitted(blender, forecasts, Spilled(blend, ids=held_out.labels.ids))


def _shared_experiment(members: Sequence[Forecaster], metric: str | None) -> Experiment:
    """Give the ensemble its first run's experiment. Refuse members that forecast other times or columns."""
    runs = [member for member in members if member.has_frames] or members[:1]
    experiment = runs[0].experiment
    for member in runs[1:]:
        first, other = experiment.task, member.experiment.task
        shared = min(len(first.leads), len(other.leads))  # samples that have horizons may be padded
        if not np.array_equal(first.leads[:shared], other.leads[:shared]):
            raise WayfanError(
                f"'{runs[0].name}' and '{member.name}' forecast different times. Give them the same future_step_size "
                "and future_steps."
            )
        if number_names(first.channels) != number_names(other.channels):
            raise WayfanError(
                f"'{runs[0].name}' and '{member.name}' forecast different columns. Give them the same z and outputs."
            )
    if metric is None:
        return experiment
    data_params = experiment.data_params.model_copy(update={"metric": absolute_spec(metric, Path(), experiment.folder)})
    return experiment.model_copy(update={"data_params": data_params})


def _held_out(members: Sequence[Forecaster], metric: Metric) -> HeldOut | None:
    """Join the members' held-out forecasts, if all have them, and give the first member's labels."""
    folds = {}
    for member in sorted(members, key=lambda member: member.has_frames):  # those that may have none come first
        try:
            folds[member] = member.refresh_oof()
        except NoHeldOutError as error:
            if isinstance(member, FilePair):
                raise
            if isinstance(member, SubmissionFile) and not member.holds_test():
                log.warning(error)
            return None
    first, *others = (member.provenance(open_held_out(member.experiment, folds[member][0]).store) for member in members)
    for member, other in zip(members[1:], others, strict=True):
        faults = []
        if other.data != first.data:
            faults.append(f"they were validated on different data (fingerprints {other.data} and {first.data})")
        if other.folds != first.folds:
            faults.append(f"they have {other.folds or 'no folds'} and {first.folds or 'no folds'}")
        if faults:
            raise WayfanError(
                f"'{member.name}' cannot be blended with '{members[0].name}': {'; '.join(faults)}. "
                "Give them the same data_params."
            )
    for member in members:
        if not member.oof.is_scored(folds[member]):
            member.score_oof(folds[member])
    lead = members[0]

    def batches_of(member: Forecaster) -> Iterator[Prediction]:
        return (
            batch for fold in folds[member] for batch in _read(member, fold, metric.needs if member is lead else ())
        )

    return HeldOut(*join(members, batches_of, lead, metric), {fold: lead.oof.rows(fold) for fold in folds[lead]})


def _read(member: Forecaster, fold: Fold, needs: tuple[str, ...]) -> Iterator[Prediction]:
    """Read a fold's OOF file. It holds only the facts that its run's metric needs, so any others come from the data."""
    samples = cache(lambda: replace(open_held_out(member.experiment, fold), needs=needs))
    start = 0
    for forecast, truth in member.held_out_batches([fold]):
        if not set(needs) <= truth.arrays().keys():
            truth = truth_of(samples().batch(np.arange(start, start + len(truth)), inputs=()))
        start += len(truth)
        yield Prediction(forecast, truth)


def _options(
    kind: type[Blender],
    experiment: Experiment,
    members: MemberForecasts,
    weights: Sequence[float] | None,
    modes: int | None,
) -> BlendOptions:
    if modes is not None and not 1 <= modes <= (most := experiment.task.max_modes or MAX_MODES):
        takes = "one forecast" if most == 1 else f"1 to {most} forecasts"
        raise WayfanError(f"This competition takes {takes} per agent, so --modes cannot be {modes}.")
    modes = (
        modes or experiment.task.max_modes or max(member.modes.shape[1] for member in members.take(slice(1)).forecasts)
    )
    if weights is None:
        return BlendOptions(experiment.task.metric, modes, length_scale=experiment.model_params.scales.length)
    if not kind.takes_weights:
        raise WayfanError("--weights goes with --method paired, gmm, kmeans, mean or reduce.")
    if len(weights) != len(members.forecasts) or not any(weights) or min(weights) < 0:
        raise WayfanError(
            f"--weights needs {len(members.forecasts)} numbers from 0, one for each member, and not all 0."
        )
    return BlendOptions(experiment.task.metric, modes, tuple(float(weight / sum(weights)) for weight in weights))


def _fit(
    kind: type[Blender], options: BlendOptions, members: Sequence[Forecaster], held_out: HeldOut, no_labels: bool
) -> tuple[Blender, Iterator[Forecast]]:
    """Fit the blender to predict with, and blend each held-out sample with one that did not see its scene."""
    forecasts, labels, rows_in_folds = held_out
    if kind.needs_embedding:
        if None not in rows_in_folds:
            raise WayfanError("stack cannot use these runs: their folds' embeddings are not comparable. Use gmm.")
        trained_on, truth = gather(members, "train", options.metric, True, MAX_ROWS_TO_STACK)
        blender = kind.fit(trained_on, truth.take(slice(None)), options)
        return blender, blender.blend_chunks(gather(members, "val", options.metric, True)[0])
    has_nothing_to_fit = options.weights and not kind.needs_labels
    if has_nothing_to_fit or np.all(labels.ids.scene_id == labels.ids.scene_id[0]):
        if not has_nothing_to_fit:
            log.warning("One held-out scene is too few to both fit and measure, so the blend uses no labels.")
        blender = kind.fit(forecasts.take(forecasts.some_rows(MAX_ROWS_TO_FIT)), None, options)
        return blender, blender.blend_chunks(forecasts)

    def fitter_without_labels(*_: object) -> Fit:
        return lambda part, _: kind.fit(part, None, options)

    log.info(f"Fitting the blend on {len(labels):,} held-out samples.")
    return cross_fit(fitter_without_labels if no_labels else partial(kind.fitter, options=options), forecasts, labels)


def score_blend(
    kept: Forecaster, blend: Spilled[Forecast], held_out: HeldOut, modes: int | None, seconds: float
) -> tuple[Gain, Scores]:
    """Write the ensemble's OOF files and scores, and measure its gain over its best member."""
    task = kept.experiment.task
    members, labels, rows_in_folds = held_out

    def rivals(rows: slice) -> Iterator[Forecast]:
        return (likeliest(one, modes) if modes else task.finish(one) for one in members.take(rows).forecasts)

    # Any joint member is reduced by whole worlds.
    has_worlds = any(member.world is not None for member in members.take(slice(1)).forecasts)
    slices = whole_slices(labels.ids.moments(), ROWS_AT_ONCE) if has_worlds else members.slices()
    chunks = ((task.finish(blend.take(rows)), rivals(rows), labels.take(rows)) for rows in slices)
    gain = measure_gain(chunks, task.metric)
    if gain.gain <= 1e-6 * abs(gain.blend):
        log.warning(f"The blend is no better than its best member, '{kept.members()[gain.best_member].name}'.")
    provenance = kept.provenance(open_held_out(kept.experiment, next(iter(rows_in_folds))).store)
    start = 0
    for fold, count in rows_in_folds.items():
        slices = members.take(slice(start, start + count)).slices()
        in_fold = [slice(start + rows.start, start + rows.stop) for rows in slices]
        kept.oof.write(fold, ((blend.take(rows), labels.take(rows)) for rows in in_fold), provenance, task)
        start += count
    return gain, kept.score_oof(list(rows_in_folds), {"train_seconds": round(seconds, 1), "ensemble": asdict(gain)})
