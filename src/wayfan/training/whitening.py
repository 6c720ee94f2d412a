"""An optimiser for small models, whose step costs more in the number of its operations than in their size.

Like Muon, it steps equally far in every direction of a weight matrix. Muon finds those directions anew at each step,
for one matrix at a time. Here all matrices are cut into tiles of one size and treated at once, and each tile keeps two
symmetric factors that are corrected a little at each step, so that `left @ momentum @ right` stays white. That is the
idea of Li's preconditioned SGD (arXiv:1512.04202). Vectors, such as biases, take NAdam's step.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

TILE = 64
STEP_SIZE = 0.2  # a step's root mean square at a rate of 1. Adam's is about as large, so one rate suits both
DAMPING = 0.03  # a direction that has no gradient is stretched by at most its inverse
CORRECTION = 0.01  # the share of its error by which a factor moves. With more, a tile of low rank oscillates
EPS = 1e-7


class Tiles:
    """Moves matrices to tiles [count, TILE, TILE], which are padded with zeros, and back."""

    def __init__(self, matrices: Sequence[Tensor]) -> None:
        sizes = [matrix.numel() for matrix in matrices]
        zero = sum(sizes)  # the place of a 0 that follows all the numbers
        tiles = []
        for matrix, places in zip(matrices, torch.arange(zero).split(sizes), strict=True):
            grid = places.view(len(matrix), -1)
            grid = F.pad(grid, (0, -grid.shape[1] % TILE, 0, -len(grid) % TILE), value=zero)
            tiles.append(grid.unfold(0, TILE, TILE).unfold(1, TILE, TILE).flatten(0, 1))
        index = torch.cat(tiles)
        device = matrices[0].device
        is_real = index < zero
        self._sources = index.flatten().int().to(device)
        self._places = index.flatten().argsort()[:zero].int().to(device)
        self.shape = index.shape
        # [2, count, 1, 1]: each tile's columns and rows, without the padding
        self.lengths = torch.stack([is_real[:, 0].sum(1), is_real[:, :, 0].sum(1)]).float()[..., None, None].to(device)
        self._roots = self.lengths.prod(0).sqrt()

    def cut(self, flat: Tensor) -> Tensor:
        return F.pad(flat, (0, 1)).index_select(0, self._sources).view(self.shape)

    def joined(self, tiles: Tensor) -> Tensor:
        return tiles.flatten().index_select(0, self._places)

    def gains(self, tiles: Tensor) -> Tensor:
        """Give the numbers [count, 1, 1] that bring each tile to a root mean square of 1."""
        return self._roots / _norms(tiles)


class Whitening:
    """It never waits for the device. Like a fused optimiser, it moves nothing in a step whose `found_inf` is 1.

    It has the methods of PyTorch's optimisers but not their base class, which takes seconds to import a compiler.
    """

    found_inf: Tensor | None = None

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float, betas: Sequence[float] = (0.9, 0.97)) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError("betas must be two numbers from 0 to 1")
        self.defaults: dict[str, Any] = {"lr": lr, "betas": tuple(betas), "weight_decay": 0.0, "fused": True}
        self.param_groups = [self.defaults | group for group in groups]
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        # A group's matrices are one part and its vectors another. The first weight of a part holds its state.
        self._parts: list[tuple[int, list[Tensor], Tiles | None]] = []
        for number, group in enumerate(self.param_groups):
            first = group["params"][0]
            self._identity = torch.eye(TILE).to(first.device)
            if matrices := [weight for weight in group["params"] if weight.ndim > 1]:
                tiles = Tiles(matrices)
                factors = self._identity.repeat(2, tiles.shape[0], 1, 1)  # the left ones, and the right ones
                self.state[matrices[0]] = {"momentum": first.new_zeros(tiles.shape), "factors": factors}
                self._parts.append((number, matrices, tiles))
            if vectors := [weight for weight in group["params"] if weight.ndim <= 1]:
                size = sum(vector.numel() for vector in vectors)
                self.state[vectors[0]] = {"momentum": first.new_zeros(size), "square": first.new_zeros(size)}
                self._parts.append((number, vectors, None))
        for state in self.state.values():
            state["step"] = state["momentum"].new_zeros(())

    @torch.no_grad()
    def step(self) -> None:
        moves = self._identity[0, 0] if self.found_inf is None else 1 - self.found_inf  # 1, or 0 to skip the step
        is_sound = moves > 0
        for number, weights, tiles in self._parts:
            group = self.param_groups[number]
            state = self.state[weights[0]]
            gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
            gradient = torch.cat([part.reshape(-1) for part in gradients]).where(is_sound, 0)
            count = state["step"].add_(moves).clamp(min=1)
            rate = group["lr"] * moves
            if tiles is None:
                change = _adam_direction(gradient, state, group["betas"], moves, count) * rate
            else:
                white = self._whitened(tiles.cut(gradient), tiles, state, group["betas"][0], moves, count)
                change = tiles.joined(white * (tiles.gains(white) * (STEP_SIZE * rate)))
            if group["weight_decay"]:
                torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
            changes = change.split([weight.numel() for weight in weights])
            torch._foreach_sub_(
                weights, [part.view(weight.shape) for part, weight in zip(changes, weights, strict=True)]
            )

    def zero_grad(self) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                weight.grad = None

    def state_dict(self) -> dict[str, Any]:
        groups = [{key: group[key] for key in group if key != "params"} for group in self.param_groups]
        return {"state": dict(enumerate(self.state.values())), "param_groups": groups}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        for state, stored_state in zip(self.state.values(), stored["state"].values(), strict=True):
            for name, tensor in state.items():
                tensor.copy_(stored_state[name])

    def _whitened(
        self, gradient: Tensor, tiles: Tiles, state: dict[str, Tensor], beta: float, moves: Tensor, count: Tensor
    ) -> Tensor:
        """Whiten the momentum, and correct the left factors or the right ones, which take turns."""
        ahead = gradient.lerp_(state["momentum"].lerp_(gradient, (1 - beta) * moves), beta)  # Nesterov's momentum
        side = (count % 2).long()[None]

        def turned(tiles: Tensor) -> Tensor:  # so that this step's side is the left one
            return torch.stack([tiles, tiles.mT]).index_select(0, side)[0]

        factors = state["factors"]
        factor, other = factors.index_select(0, torch.cat([side, 1 - side]))
        half_white = turned(ahead) @ other
        white = factor @ half_white.mul_(tiles.gains(half_white))
        error = (white @ white.mT).div_(tiles.lengths.index_select(0, side)[0])
        error.add_(factor, alpha=DAMPING).sub_(self._identity)
        # The first steps correct more, but none so much that a factor could lose a direction.
        share = (0.5 / _norms(error)).minimum((4 / count).clamp(min=CORRECTION) * moves)
        correction = torch.addcmul(self._identity, error, share, value=-1)
        factors.index_copy_(0, side, (correction @ factor @ correction.mT)[None])
        return turned(white)


def _adam_direction(
    gradient: Tensor, state: dict[str, Tensor], betas: Sequence[float], moves: Tensor, count: Tensor
) -> Tensor:
    first, second = betas
    momentum = state["momentum"].lerp_(gradient, (1 - first) * moves)
    square = state["square"].lerp_(gradient.square(), (1 - second) * moves)
    return gradient.lerp(momentum / (1 - first**count), first) / (square / (1 - second**count)).sqrt_().add_(EPS)


def _norms(tiles: Tensor) -> Tensor:
    return torch.linalg.vector_norm(tiles, dim=(1, 2), keepdim=True).clamp_(min=EPS)
