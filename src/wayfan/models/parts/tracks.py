"""Encoders of agents' histories."""

import torch
from torch import Tensor, nn

from wayfan.data.inputs.agents import HEADING, KIND, POSITION, SIZE, VALID, VELOCITY
from wayfan.data.layout import Layout
from wayfan.models.parts.heads import mlp

# Typical magnitudes, by which inputs are brought near 1
METRES = 20.0
SPEED = 5.0
LENGTH = 4.0


def mean_velocities(position: Tensor, valid: Tensor, seconds_ago: Tensor) -> Tensor:
    """[..., S - 1, 2] in m/s: the mean velocity since each earlier step of positions [..., S, 2], or 0 if unseen."""
    moved = position[..., :1, :] - position[..., 1:, :]
    return moved * (valid[..., 1:] / seconds_ago[1:])[..., None]


def max_over_present(features: Tensor, present: Tensor) -> Tensor:
    """[B, N, D] to [B, D], whatever the order and the padding; zeros when nothing is present."""
    return (features.relu() * present[..., None]).amax(1)


class HistoryEncoder(nn.Module):
    """States [..., steps, STATE_FEATURES] to [..., width]."""

    seconds_ago: Tensor

    def __init__(self, layout: Layout, width: int, hidden: int | None = None) -> None:
        super().__init__()
        seconds_ago = torch.tensor(layout.history_lags * layout.step_seconds, dtype=torch.float32)
        self.register_buffer("seconds_ago", seconds_ago, persistent=False)
        self.net = mlp(7 * len(seconds_ago) + 10, hidden or width, width)

    def forward(self, state: Tensor) -> Tensor:
        now, valid = state[..., 0, :], state[..., VALID]
        velocity = now[..., None, VELOCITY]
        # Departures from the present velocity and heading are small, and say the most: they get a scale of their own.
        earlier = mean_velocities(state[..., POSITION], valid, self.seconds_ago) - velocity
        departures = torch.cat([earlier, state[..., 1:, VELOCITY] - velocity], -1) / 2
        turns = (state[..., 1:, HEADING] - now[..., None, HEADING]) * 10
        changes = torch.asinh(torch.cat([departures, turns], -1)) * valid[..., 1:, None]
        present = [
            now[..., POSITION] / METRES,
            torch.tanh(now[..., POSITION] / LENGTH),
            now[..., HEADING],
            now[..., VELOCITY] / SPEED,
            torch.tanh(now[..., VELOCITY]),
            now[..., SIZE] / LENGTH,
            now[..., KIND],
        ]
        return self.net(torch.cat([changes.flatten(-2), valid, *present], -1))


class BoxTrackEncoder(nn.Module):
    """Reads the target's path off its own raster channels, to [B, width].

    Boxes are drawn to sub-pixel coverage, so the centre of a channel's ink is the agent's position to a few
    centimetres. Convolutions take many epochs to learn as much.
    """

    moments: Tensor  # [H x W, 6]: 1, x, y, xx, xy, yy
    seconds_ago: Tensor

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        x, y = torch.from_numpy(layout.raster.cell_centres()).flatten(0, 1).T
        self.register_buffer("moments", torch.stack([x**0, x, y, x * x, x * y, y * y], 1), persistent=False)
        lags = layout.box_lags
        self.order = (len(lags) + lags.argsort()).tolist()
        seconds_ago = torch.tensor((sorted(lags) - lags.min()) * layout.step_seconds, dtype=torch.float32)
        self.register_buffer("seconds_ago", seconds_ago.clamp(min=1e-3), persistent=False)
        self.net = mlp(9 * len(lags) - 4, width, width)

    def forward(self, image: Tensor) -> Tensor:
        with torch.autocast(image.device.type, enabled=False):
            sums = image[:, self.order].flatten(2).float() @ self.moments
            valid = (sums[..., 0] > 0).float()
            means = sums[..., 1:] / sums[..., :1].clamp(min=1)
            centre = means[..., :2]
            x, y = centre.unbind(-1)
            spread = means[..., 2:] - torch.stack([x * x, x * y, y * y], -1)  # says the box's size and heading
            velocity = mean_velocities(centre, valid, self.seconds_ago)
            changes = torch.asinh(velocity - velocity[:, :1]) * valid[:, 1:, None]
            features = [velocity / SPEED, changes, valid, spread, torch.log1p(sums[..., 0] / 255)]
        return self.net(torch.cat([feature.flatten(1) for feature in features], 1))
