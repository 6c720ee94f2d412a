"""Fit a blend of members on what they did not train on, and measure its gain."""

import logging
from collections.abc import Sequence

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast
from wayfan.datasets.base import Format
from wayfan.ensembling import stack
from wayfan.ensembling.aligning import align
from wayfan.ensembling.blender import Blender, MemberForecasts, cross_fit
from wayfan.ensembling.gain import Gain, measure_gain
from wayfan.ensembling.methods import NETWORKS, Method
from wayfan.runs.members import (
    HeldOut,
    Member,
    RunMember,
    opinions_with_embeddings,
)

log = logging.getLogger(__name__)


def held_out_opinions(members: Sequence[Member]) -> tuple[MemberForecasts, HeldOut] | None:
    """The members' forecasts of samples that they did not train on, if all have them, and the first member's file."""
    parts = []
    for member in members if all(isinstance(member, RunMember) for member in members) else ():
        if (part := member.held_out()) is None:
            return None
        parts.append(part)
        _require_comparable(part, parts[0], member.name, members[0].name)
    if not parts:
        return None
    return MemberForecasts(align([part.forecast for part in parts], [member.name for member in members])), parts[0]


def _require_comparable(own: HeldOut, first: HeldOut, name: str, first_name: str) -> None:
    faults = []
    if own.provenance.data != first.provenance.data:
        faults.append(
            f"they were validated on different data (fingerprints {own.provenance.data} and {first.provenance.data})"
        )
    if own.provenance.folds != first.provenance.folds:
        faults.append("they have " + " and ".join(part.provenance.folds or "no folds" for part in (own, first)))
    if faults:
        raise WayfanError(
            f"'{name}' cannot be blended with '{first_name}': {'; '.join(faults)}. Give them the same data_params."
        )


def fit_without_labels(method: Method, test: MemberForecasts) -> Blender:
    why = "a member has no held-out forecasts, as a submission file never has"
    if method.name == "stack" or (method.name in NETWORKS and method.uses_labels):
        instead = "gmm" if method.name == "stack" else "gmm, or --no-labels"
        raise WayfanError(f"{method.name} cannot be fitted: {why}. Use {instead}.")
    log.warning(f"The gain cannot be measured, nor weights fitted: {why}.")
    return method.fit(test, None)


def fit_on_held_out(
    method: Method, members: Sequence[Member], member_forecasts: MemberForecasts, first: HeldOut
) -> tuple[Blender, Forecast]:
    """The blender to predict with; and a blend of the held-out samples, none by a blender fitted on its scene."""
    truth = first.truth
    if method.name == "stack":
        blender = method.fit(*opinions_with_embeddings(members, "train", stack.MAX_ROWS_TO_FIT))
        blend = blender.blend(opinions_with_embeddings(members, "val")[0])
    elif method.weights or len(set(truth.scene_id)) < 2:
        if not method.weights:
            log.warning("One held-out scene is too few to both fit and measure, so the blend uses no labels.")
        blender = method.fit(member_forecasts, None)
        blend = blender.blend(member_forecasts)
    else:
        log.info(f"Fitting {method.name} on {len(truth):,} held-out samples.")
        blender = method.fit(member_forecasts, truth)
        blend = cross_fit(method.fit, member_forecasts, truth)
    return blender, blend


def measure(
    blend: Forecast, members: Sequence[Member], member_forecasts: MemberForecasts, first: HeldOut, data_format: Format
) -> Gain:
    submitted = [data_format.as_submitted(forecast) for forecast in member_forecasts.forecasts]
    gain = measure_gain(blend, submitted, first.truth, data_format.metric)
    if gain.gain <= 1e-6 * abs(gain.blend):
        log.warning(f"The blend is no better than its best member, '{members[gain.best_member].name}'.")
    return gain
