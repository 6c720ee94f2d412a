"""The blending methods by name: how each is fitted, and how a fitted one is read back."""

from dataclasses import dataclass
from typing import Any, cast

from wayfan.core.forecast import Truth
from wayfan.ensembling.blender import Blender, MemberForecasts
from wayfan.ensembling.learned import BlendNetwork, LearnedBlender
from wayfan.ensembling.set_transformer import SetTransformer
from wayfan.ensembling.stack import Stack
from wayfan.ensembling.weighted import WeightedBlender
from wayfan.forecasts.mixture import Reducer, reducer_for

NETWORKS: dict[str, type[BlendNetwork]] = {"set_transformer": SetTransformer, "stack": Stack}


def default_method(metric: str, can_be_checked: bool) -> str:
    """Pairing assumes that members foresee the same outcomes, so it is the default only if that can be checked."""
    return "paired" if metric == "nll" and can_be_checked else reducer_for(metric)


@dataclass(frozen=True)
class Method:
    name: str
    modes: int | None  # of the blend; as many as the richest member has, if not given
    metric: str
    weights: tuple[float, ...] | None = None  # given, in place of fitted ones
    uses_labels: bool = True

    def fit(self, members: MemberForecasts, truth: Truth | None) -> Blender:
        """Without `truth`, members get equal weights."""
        labels = truth if self.uses_labels else None
        if self.name in NETWORKS:
            return LearnedBlender.fit(NETWORKS[self.name], self._network_settings(members, labels), members, labels)
        return self._weighted(self.name, members, labels)

    def _modes(self, members: MemberForecasts) -> int:
        return self.modes or max(forecast.modes.shape[1] for forecast in members.forecasts)

    def _weighted(self, name: str, members: MemberForecasts, labels: Truth | None) -> WeightedBlender:
        equal = (1 / len(members.forecasts),) * len(members.forecasts)
        reducer = reducer_for(self.metric) if name == "paired" else cast(Reducer, name)
        blender = WeightedBlender(reducer, self._modes(members), self.weights or equal, is_paired=name == "paired")
        return blender if self.weights or labels is None else blender.fitted(members, labels, self.metric)

    def _network_settings(self, members: MemberForecasts, labels: Truth | None) -> dict[str, Any]:
        start = default_method(self.metric, can_be_checked=labels is not None)
        return {
            "modes": self._modes(members),
            "steps": members.forecasts[0].modes.shape[2],
            "member_modes": [forecast.modes.shape[1] for forecast in members.forecasts],
            "start": None if self.name == "stack" else self._weighted(start, members, labels).state(),
            "features": 0 if members.embedding is None else members.embedding.shape[1],
            "loss": None if labels is None else "nll" if self.metric == "nll" else "wta",
        }


def restore_blender(method: str, state: dict[str, Any]) -> Blender:
    if method not in NETWORKS:
        return WeightedBlender(**state)
    network = NETWORKS[method](**state["settings"])
    network.load_state_dict(state["state_dict"])
    return LearnedBlender(network)
