"""The blending methods by name: how each is fitted, and how a fitted one is read back."""

from dataclasses import dataclass
from typing import Any

from wayfan.core.forecast import Truth
from wayfan.ensembling.blender import Blender, Opinions
from wayfan.ensembling.learned import BlendNetwork, LearnedBlender
from wayfan.ensembling.set_transformer import SetTransformer
from wayfan.ensembling.stack import Stack
from wayfan.ensembling.weighted import WeightedBlender

NETWORKS: dict[str, type[BlendNetwork]] = {"set_transformer": SetTransformer, "stack": Stack}


@dataclass(frozen=True)
class Method:
    name: str
    modes: int  # of the blend
    metric: str
    weights: tuple[float, ...] | None = None  # given, in place of fitted ones
    uses_labels: bool = True

    @property
    def cross_fit_parts(self) -> int:
        return 2 if self.name in NETWORKS else 4

    def fit(self, opinions: Opinions, truth: Truth | None) -> Blender:
        """Without `truth`, members get equal weights."""
        if self.name in NETWORKS:
            labels = truth if self.uses_labels else None
            return LearnedBlender.fit(NETWORKS[self.name], self._network_settings(opinions, labels), opinions, labels)
        equal = (1 / len(opinions.forecasts),) * len(opinions.forecasts)
        blender = WeightedBlender("gmm" if self.name == "gmm" else "kmeans", self.modes, self.weights or equal)
        return blender if self.weights or truth is None else blender.fitted(opinions, truth, self.metric)

    def _network_settings(self, opinions: Opinions, labels: Truth | None) -> dict[str, Any]:
        return {
            "modes": self.modes,
            "steps": opinions.forecasts[0].modes.shape[2],
            "member_modes": [forecast.modes.shape[1] for forecast in opinions.forecasts],
            "features": 0 if opinions.embedding is None else opinions.embedding.shape[1],
            "loss": None if labels is None else "nll" if self.metric == "nll" else "wta",
        }


def restore_blender(method: str, state: dict[str, Any]) -> Blender:
    if method not in NETWORKS:
        return WeightedBlender(**state)
    network = NETWORKS[method](**state["settings"])
    network.load_state_dict(state["state_dict"])
    return LearnedBlender(network)
