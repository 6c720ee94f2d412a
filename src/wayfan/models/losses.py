"""Trajectory losses, over available steps. Targets are [B, T, 2] with a mask [B, T]; the result is named terms."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from wayfan.core.registry import Registry

NEEDS_SCALE = ("gaussian", "laplace")
SOFT_WINNERS_CONFIDENCE = 0.03  # a small weight, as minADE and minFDE ignore confidences


def nll(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> dict[str, Tensor]:
    """The Lyft competition's score: a mixture of unit Gaussians."""
    return {"nll": _mixture(output, _offsets(output, target, valid).square() / 2, valid)}


def gaussian(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> dict[str, Tensor]:
    scale = output["scale"]
    cost = (_offsets(output, target, valid) / scale).square() / 2 + scale.log() + math.log(2 * math.pi) / 2
    return {"gaussian_nll": _mixture(output, cost, valid)}


def laplace(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> dict[str, Tensor]:
    scale = output["scale"]
    cost = _offsets(output, target, valid).abs() / scale + (2 * scale).log()
    return {"laplace_nll": _mixture(output, cost, valid)}


def winner_takes_all(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> dict[str, Tensor]:
    """The mean distance of the nearest mode, and the cross-entropy of having backed it."""
    distance = torch.linalg.vector_norm(_offsets(output, target, valid), dim=-1)
    least, winner = (distance.sum(-1) / valid.sum(-1, keepdim=True).clamp(min=1)).min(1)
    confidence = F.nll_loss(output["log_confidence"], winner, reduction="none") * valid.any(1)
    return {"wta_distance": least.mean(), "wta_confidence": confidence.mean()}


def soft_winners(output: Mapping[str, Tensor], target: Tensor, valid: Tensor, temperature: Tensor) -> dict[str, Tensor]:
    """minADE and half of minFDE, each with its own winner. A `temperature` [B], in metres, shares the win among near
    modes; cooling it to 0 spreads the modes better than winning outright does from the start.
    """
    distance = torch.linalg.vector_norm(_offsets(output, target, valid), dim=-1)
    is_last = valid & (valid.cumsum(1) == valid.sum(1, keepdim=True))
    mean = distance.sum(-1) / valid.sum(-1, keepdim=True).clamp(min=1)
    final = (distance * is_last[:, None]).sum(-1)

    def shared(errors: Tensor, width: Tensor) -> Tensor:
        return (errors * (-errors.detach() / width.clamp(min=1e-6)[..., None]).softmax(1)).sum(1).mean()

    confidence = F.nll_loss(output["log_confidence"], mean.argmin(1), reduction="none") * valid.any(1)
    return {
        "wta_distance": shared(mean, temperature),
        "wta_final_distance": shared(final, 2 * temperature) / 2,
        "wta_confidence": confidence.mean() * SOFT_WINNERS_CONFIDENCE,
    }


def _offsets(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> Tensor:
    """[B, K, T, 2], zero at unavailable steps."""
    return (output["modes"] - target[:, None]) * valid[:, None, :, None]


def _mixture(output: Mapping[str, Tensor], cost: Tensor, valid: Tensor) -> Tensor:
    """The mean negative log-likelihood, given each mode's own for each coordinate [B, K, T, 2]."""
    mode_cost = (cost * valid[:, None, :, None]).sum((2, 3))
    return -torch.logsumexp(output["log_confidence"] - mode_cost, dim=1).mean()


LOSSES: Registry[Callable[[Mapping[str, Tensor], Tensor, Tensor], dict[str, Tensor]]] = Registry(
    "loss", {"nll": nll, "wta": winner_takes_all, "gaussian": gaussian, "laplace": laplace}
)
