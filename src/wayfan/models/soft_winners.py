"""The `wta` loss of the models that are judged by their best mode, and its keys."""

from collections.abc import Mapping

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from wayfan.models.base import ModelParams
from wayfan.models.losses import contest, mode_offsets

COOLING = 0.7  # the share of the run over which the winners' temperature falls to 0


class SoftWinnersParams(ModelParams):
    winner_temperature: NonNegativeFloat = Field(
        0.3,
        description="How near a mode must be to share a win in the `wta` loss, in length scales. It falls to 0 over "
        "the first 70% of the run.",
    )
    final_weight: NonNegativeFloat = Field(0.5, description="The weight of minFDE in the `wta` loss. minADE's is 1.")
    confidence_weight: NonNegativeFloat = Field(
        0.03,
        description="The weight of the confidences in the `wta` loss. minADE ignores them, but reducing many modes to "
        "a few does not.",
    )


def soft_winners(
    output: Mapping[str, Tensor], batch: Mapping[str, Tensor], params: SoftWinnersParams
) -> dict[str, Tensor]:
    """Score minADE and minFDE, each with its own winner.

    Near modes share a win at first, which spreads the modes better than winning outright does from the start.
    """
    target, valid = batch["target"], batch["target_valid"]
    progress = batch["progress"] if "progress" in batch else target.new_ones(())
    temperature = params.winner_temperature * (1 - progress / COOLING).clamp(min=0)
    distance = torch.linalg.vector_norm(mode_offsets(output, target, valid), dim=-1)
    is_last = valid & (valid.cumsum(1) == valid.sum(1, keepdim=True))
    mean = contest(output, distance.sum(-1) / valid.sum(-1, keepdim=True).clamp(min=1))
    final = contest(output, (distance * is_last[:, None]).sum(-1))

    def shared(errors: Tensor, width: Tensor) -> Tensor:
        return (errors * (-errors.detach() / width.clamp(min=1e-6)[..., None]).softmax(1)).sum(1).mean()

    confidence = F.nll_loss(output["log_confidence"], mean.argmin(1), reduction="none") * valid.any(1)
    return {
        "wta_distance": shared(mean, temperature),
        "wta_final_distance": shared(final, 2 * temperature) * params.final_weight,
        "wta_confidence": confidence.mean() * params.confidence_weight,
    }
