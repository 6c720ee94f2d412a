"""Metrics of worlds: one future for every agent of a moment. docs/scoring.md defines them.

Moments weigh equally in the distances, so each moment's value stands on one of its rows, that of the least track id,
and the others are NaN. Means, intervals and paired gains then need no weights.
"""

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Rows, Truth
from wayfan.metrics.base import Metric
from wayfan.metrics.collisions import CollisionRule, collided
from wayfan.metrics.distances import MISS_METRES, ROWS_AT_ONCE, mode_distances

MOMENT_LABELS = {
    "joint_min_ade": "joint minADE",
    "joint_min_fde": "joint minFDE",
    "joint_ade_at_min_fde": "joint ADE at minFDE",
    "joint_brier_min_fde": "joint brier-minFDE",
}
JOINT_LABELS = MOMENT_LABELS | {"joint_miss_rate": "joint miss rate", "collision_rate": "collision rate"}


class Worlds:
    """The errors of the worlds of whole moments, whose rows may be in any order. Agents with no future take no part.

    World k is each agent's k-th likeliest mode, with the mean of their confidences. That keeps a joint forecast's
    worlds, and gives some to any other. An agent that has fewer modes than others stays on its likeliest.
    """

    def __init__(self, forecast: Forecast, truth: Truth) -> None:
        self.rows = np.flatnonzero(truth.valid.any(1))  # [A], which the arrays of agents below are about
        self.moment = pd.factorize(truth.moments()[self.rows])[0]  # [A], from 0
        order = np.argsort(-forecast.log_confidence[self.rows], axis=1, kind="stable")
        confidence = np.take_along_axis(forecast.confidence[self.rows], order, 1)
        self.mode = np.where(confidence > 0, order, order[:, :1])  # [A, K]: each agent's, in each world
        parts = [slice(start, start + ROWS_AT_ONCE) for start in range(0, len(truth), ROWS_AT_ONCE)]
        distances = [mode_distances(forecast.take(part).turned_to(truth.yaw[part]), truth.take(part)) for part in parts]
        self.agent_fde = np.concatenate([part.fde for part in distances])[self.rows[:, None], self.mode]
        self.ade = self._means(np.concatenate([part.ade for part in distances])[self.rows[:, None], self.mode])
        self.fde = self._means(self.agent_fde)  # [moments, K], likeliest first
        self.confidence = self._means(confidence)
        self.best = self.fde.argmin(1)  # ties go to the likelier

    def _means(self, values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(self.moment, own) for own in values.T], 1) / np.bincount(self.moment)[:, None]


def joint_errors(forecast: Forecast, truth: Truth, rule: CollisionRule | None) -> dict[str, np.ndarray]:
    """Each metric of `JOINT_LABELS` as float64 [N]. Collisions are NaN without a rule, or where places are unknown."""
    errors = {name: np.full(len(truth), np.nan) for name in JOINT_LABELS}
    worlds = Worlds(forecast, truth)
    rows = worlds.rows
    if not len(rows):
        return errors
    by_track = np.argsort(truth.track_id[rows], kind="stable")
    leads = rows[by_track[np.unique(worlds.moment[by_track], return_index=True)[1]]]
    best = (np.arange(len(leads)), worlds.best)
    errors["joint_min_ade"][leads] = worlds.ade.min(1)
    errors["joint_min_fde"][leads] = worlds.fde[best]
    errors["joint_ade_at_min_fde"][leads] = worlds.ade[best]
    errors["joint_brier_min_fde"][leads] = worlds.fde[best] + (1 - worlds.confidence[best]) ** 2
    in_best = (np.arange(len(rows)), worlds.best[worlds.moment])
    errors["joint_miss_rate"][rows] = worlds.agent_fde[in_best] > MISS_METRES
    if rule is not None and truth.knows_places:
        frames = Rows(**truth.identity() | {"yaw": forecast.yaw}).take(rows)
        paths = frames.in_world(forecast.modes[rows, worlds.mode[in_best]])
        errors["collision_rate"][rows] = collided(paths, truth.valid[rows], worlds.moment, rule)
    return errors


class JointError(Metric):
    """One of `JOINT_LABELS`."""

    is_joint = True
    floor = 0

    def per_sample(self, forecast: Forecast, truth: Truth) -> np.ndarray:
        self.require_places(truth)
        return joint_errors(forecast, truth, self.collision_rule if self.name == "collision_rate" else None)[self.name]

    def require_places(self, truth: Truth) -> None:
        if truth.knows_places:
            return
        if self.name == "collision_rate" or truth.timestamp[:1].tolist() == [Rows.NO_TIME]:
            raise WayfanError(
                f"{self.name} needs to know each agent's scene and place, which these labels do not say. Score "
                "against a run's file in oof/, or choose another metric."
            )
