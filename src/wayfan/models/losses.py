"""Trajectory losses, over available steps. Targets are [B, T, 2] with a mask [B, T]; the result is named terms.

A joint model's output has `world` [B], each sample's scene. Modes then compete by their errors over a whole scene.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from wayfan.core.registry import Registry
from wayfan.models.parts.turning import turned

NEEDS_SCALE = ("gaussian", "laplace", "gaussian_velocity")
NEEDS_STEP_SCALE = ("gaussian_velocity",)
HUBER_METRES = 0.5  # where the loss turns from squared to linear
VELOCITY_STEPS = 10  # an error in velocity counts as the distance that it covers in so many steps


def nll(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> dict[str, Tensor]:
    """Compute the Lyft competition's score, under a mixture of unit Gaussians."""
    return {"nll": _mixture(output, mode_offsets(output, target, valid).square() / 2, valid)}


def gaussian(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> dict[str, Tensor]:
    cost = _gaussian_cost(_offsets_along_scales(output, target, valid), output["scale"])
    return {"gaussian_nll": _mixture(output, cost, valid)}


def gaussian_velocity(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> dict[str, Tensor]:
    """Score the positions and the steps between them, each under its own learned scales."""
    offsets = _offsets_along_scales(output, target, valid)
    steps, is_step = _steps(offsets, valid)
    cost = _gaussian_cost(offsets, output["scale"]) + _gaussian_cost(steps, output["step_scale"]) * is_step
    return {"gaussian_nll": _mixture(output, cost, valid)}


def point_loss(
    output: Mapping[str, Tensor], target: Tensor, valid: Tensor, huber: bool = False, velocity: bool = False
) -> dict[str, Tensor]:
    """Score the modes' weighted mean. Every available step counts alike, as in a pooled RMSE."""
    weights = output["log_confidence"].exp()[..., None, None]
    errors = {"position": (mode_offsets(output, target, valid) * weights).sum(1, keepdim=True)}
    if velocity:
        errors["velocity"] = _steps(errors["position"], valid)[0] * VELOCITY_STEPS
    if huber:
        return {
            name: F.huber_loss(error, torch.zeros_like(error), delta=HUBER_METRES) for name, error in errors.items()
        }
    return {name: error.square().mean() for name, error in errors.items()}


def laplace(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> dict[str, Tensor]:
    scale = output["scale"]
    cost = _offsets_along_scales(output, target, valid).abs() / scale + (2 * scale).log()
    return {"laplace_nll": _mixture(output, cost, valid)}


def winner_takes_all(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> dict[str, Tensor]:
    """Score the nearest mode's mean distance, and the cross-entropy of having backed it."""
    distance = torch.linalg.vector_norm(mode_offsets(output, target, valid), dim=-1)
    least, winner = contest(output, distance.sum(-1) / valid.sum(-1, keepdim=True).clamp(min=1)).min(1)
    confidence = F.nll_loss(output["log_confidence"], winner, reduction="none") * valid.any(1)
    return {"wta_distance": least.mean(), "wta_confidence": confidence.mean()}


def world_sums(values: Tensor, world: Tensor) -> Tensor:
    """Sum `values` [B, K] over each sample's scene. `world` [B] numbers the scenes from 0."""
    index = world[:, None].expand_as(values)
    return torch.zeros_like(values).scatter_add(0, index, values).gather(0, index)


def world_means(values: Tensor, world: Tensor) -> Tensor:
    flat = values.flatten(1)
    return (world_sums(flat, world) / world_sums(torch.ones_like(flat[:, :1]), world)).view_as(values)


def contest(output: Mapping[str, Tensor], errors: Tensor) -> Tensor:
    """Give the errors [B, K] by which modes compete: a sample's own, or its scene's mean."""
    return world_means(errors, output["world"]) if "world" in output else errors


def mode_offsets(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> Tensor:
    """Compute the errors [B, K, T, 2], which are zero at unavailable steps."""
    # With time as the last axis in memory, a CPU takes many numbers at once, not two.
    return ((output["modes"].mT - target.mT.contiguous()[:, None]) * valid[:, None, None].to(target.dtype)).mT


def _offsets_along_scales(output: Mapping[str, Tensor], target: Tensor, valid: Tensor) -> Tensor:
    """Turn the offsets onto the axes that the scales were predicted on, where those are not the sample's."""
    offsets = mode_offsets(output, target, valid)
    return turned(offsets, output["scale_axis"]) if "scale_axis" in output else offsets


def _steps(offsets: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """The errors of the moves to each position [B, K, T, 2], and whether both their ends are available [B, 1, T, 1]."""
    is_step = (valid & F.pad(valid[:, :-1], (1, 0), value=True))[:, None, :, None]
    return F.pad(offsets, (0, 0, 1, 0)).diff(dim=2) * is_step, is_step


def _gaussian_cost(errors: Tensor, scale: Tensor) -> Tensor:
    return (errors / scale).square() / 2 + scale.log() + math.log(2 * math.pi) / 2


def _mixture(output: Mapping[str, Tensor], cost: Tensor, valid: Tensor) -> Tensor:
    """Compute the mean negative log-likelihood, from each mode's for each coordinate [B, K, T, 2]."""
    mode_cost = (cost.sum(3) * valid[:, None]).sum(2)
    if "world" not in output:
        return -torch.logsumexp(output["log_confidence"] - mode_cost, dim=1).mean()
    scene_cost = -torch.logsumexp(output["log_confidence"] - world_sums(mode_cost, output["world"]), 1, keepdim=True)
    return (scene_cost / world_sums(torch.ones_like(scene_cost), output["world"])).mean()


LOSSES: Registry[Callable[[Mapping[str, Tensor], Tensor, Tensor], dict[str, Tensor]]] = Registry(
    "loss",
    {
        "nll": nll,
        "wta": winner_takes_all,
        "gaussian": gaussian,
        "laplace": laplace,
        "gaussian_velocity": gaussian_velocity,
        "squared": point_loss,
        "squared_velocity": partial(point_loss, velocity=True),
        "huber": partial(point_loss, huber=True),
        "huber_velocity": partial(point_loss, huber=True, velocity=True),
    },
)
