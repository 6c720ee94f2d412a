"""A map's picture, as `picture_rays` samples it around an agent, to features."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.inputs.pictures import CROWDING, RAYS, RING_POWER, RINGS, ray_directions, ray_reach
from wayfan.data.layout import Layout
from wayfan.models.parts.turning import turned

PLANES = 16
WAYPOINTS = 6


class PictureEncoder(nn.Module):
    """A small CNN over rings and rays: uint8 [B, 3, RINGS, RAYS] to [B, width]."""

    directions: Tensor
    even_directions: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("directions", torch.tensor(ray_directions()).float(), persistent=False)
        self.register_buffer("even_directions", torch.tensor(ray_directions(0)).float(), persistent=False)
        self.net = nn.Sequential(
            nn.Conv2d(3, PLANES, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(PLANES, 32, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 48, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Flatten(),
            nn.Linear(48 * (RINGS // 8) * (RAYS // 8), width),
        )

    def forward(self, rays: Tensor, axis: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Give the features, and the first layer's planes [B, PLANES, RINGS / 2, RAYS / 2] for a `GroundReader`."""
        colours = rays.float() / 127.5 - 1
        if axis is not None:
            colours = self.on_axes(colours, axis)
        planes = self.net[:2](colours.contiguous(memory_format=torch.channels_last))  # far quicker on a CPU
        return self.net[2:](planes), planes

    def on_axes(self, colours: Tensor, axis: Tensor) -> Tensor:
        """Interpolate between the rays of colours [B, 3, RINGS, RAYS], so that they face along `axis` [B, 2]."""
        with torch.autocast(colours.device.type, enabled=False):
            back = torch.stack([axis[:, 0], -axis[:, 1]], 1).float()
            x, y = turned(self.directions[None], back).unbind(-1)
            uncrowded = F.normalize(torch.stack([x - CROWDING, math.sqrt(1 - CROWDING**2) * y], -1), dim=-1)
            gaps = (uncrowded[:, None] - self.even_directions[:, None]).norm(dim=-1)
            weights = (2 * math.sin(math.pi / RAYS) - gaps).relu()
            return colours @ (weights / weights.sum(1, keepdim=True))[:, None]


class GroundReader(nn.Module):
    """Reads a `PictureEncoder`'s planes at a few points of each mode, so that it sees where it leaves the road."""

    waypoints: Tensor  # the steps that it reads

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        last = len(layout.future_leads) - 1
        waypoints = torch.linspace(0, last, WAYPOINTS + 1)[1:].round().long().unique()
        self.register_buffer("waypoints", waypoints, persistent=False)
        self._reach = ray_reach(layout)
        self.out = nn.Linear(PLANES * len(waypoints), width)

    def forward(self, planes: Tensor, modes: Tensor) -> Tensor:
        """Give [B, K, width] for modes [B, K, T, 2], which are on the same axes as the planes."""
        places = places_among_rays(modes.index_select(2, self.waypoints) / self._reach)
        read = F.grid_sample(planes.float(), places, padding_mode="border", align_corners=False)
        return self.out(read.transpose(1, 2).flatten(2))


def places_among_rays(points: Tensor) -> Tensor:
    """Turn points [..., 2], in units of the rays' reach, into their ray and their ring, each from -1 to 1."""
    distance = torch.linalg.vector_norm(points, dim=-1)
    x, y = points.unbind(-1)
    ray = torch.atan2(math.sqrt(1 - CROWDING**2) * y, x - CROWDING * distance + 1e-9) / math.pi
    return torch.stack([ray, 2 * distance ** (1 / RING_POWER) - 1 / RINGS - 1], -1)
