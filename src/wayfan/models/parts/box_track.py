"""Read the target's history back off its own raster channels.

Boxes are drawn to sub-pixel coverage, so their drawn pixels give the agent's position to about a centimetre.
Convolutions take many epochs to learn as much. Nothing here is learned, and nothing but the image is read.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.inputs.agents import KIND, STATE_FEATURES
from wayfan.data.layout import Layout

VELOCITY_BOXES = 2  # a velocity is the mean since the box this many places earlier
HALF_LENGTH = 4.0  # metres of a box, either way, that its heading is read from


class BoxTrack(nn.Module):
    """An image to states [B, box frames, STATE_FEATURES], as in `agent_state`, at `lags` and with no kind."""

    xs: Tensor  # [W]: the columns' centres, in metres
    ys: Tensor  # [H]
    seconds_ago: Tensor
    # Indices are buffers too, as a Python list would be copied to a GPU, and waited for, at every step.
    channels: Tensor  # the target's, now first
    earlier: Tensor  # [2, boxes]: for each box, the one VELOCITY_BOXES before it and the one just before it
    neighbourhood: Tensor  # offsets of the columns that a heading is read from

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.lags, first = np.unique(layout.box_lags, return_index=True)
        self._pixel = layout.raster.pixel_size
        centres = layout.raster.cell_centres()
        reach = int(HALF_LENGTH / self._pixel[0]) + 1
        buffers = {
            "xs": centres[0, :, 0],
            "ys": centres[:, 0, 1],
            "seconds_ago": (self.lags * layout.step_seconds).astype(np.float32),
            "channels": len(layout.box_lags) + first,
            "earlier": np.add.outer((VELOCITY_BOXES, 1), np.arange(len(first))).clip(max=len(first) - 1),
            "neighbourhood": np.arange(-reach, reach + 1),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        with torch.autocast(image.device.type, enabled=False):
            drawn = image[:, self.channels].float()
            columns = drawn.sum(2)
            rows = drawn.sum(3)
            # A box that touches the edge may be cut off, which would shift its centre.
            valid = (columns.sum(2) > 0) & (columns[..., 0] + columns[..., -1] + rows[..., 0] + rows[..., -1] == 0)
            x = self.xs[0] + _median(columns) * self._pixel[0]
            y = self.ys[0] - _median(rows) * self._pixel[1]
            position = torch.stack([x, y], 2)
            motion = [position, self._heading(drawn, columns), self._velocity(position, valid)]
            state = torch.cat([*motion, self._size(columns, rows), valid[..., None]], 2)
            return F.pad(state, (0, STATE_FEATURES - KIND.start)) * valid[..., None]

    def _velocity(self, position: Tensor, valid: Tensor) -> Tensor:
        """From the box VELOCITY_BOXES earlier if it is there, or else from the one before."""

        def since(earlier: Tensor) -> tuple[Tensor, Tensor]:
            seconds = (self.seconds_ago[earlier] - self.seconds_ago).clamp(min=1e-3)
            return (position - position[:, earlier]) / seconds[:, None], valid[:, earlier, None]

        far, has_far = since(self.earlier[0])
        near, has_near = since(self.earlier[1])
        return torch.where(has_far, far, near * has_near)

    def _heading(self, drawn: Tensor, columns: Tensor) -> Tensor:
        """The slope of the box's middle from column to column. A box has no front, so it points to +x."""
        # Only the few columns around the fullest one matter.
        near = (columns.argmax(2, keepdim=True) + self.neighbourhood).clamp(0, columns.shape[2] - 1)
        middles = -self._pixel[1] * _median(drawn.gather(3, near[:, :, None].expand(-1, -1, drawn.shape[2], -1)).mT)
        weights = (columns.gather(2, near) / 255).square()
        dx = self.xs[near] - (weights * self.xs[near]).sum(2, keepdim=True) / (weights.sum(2, keepdim=True) + 1e-9)
        yaw = torch.atan((weights * dx * middles).sum(2) / ((weights * dx * dx).sum(2) + 0.01))
        return torch.stack([yaw.cos(), yaw.sin()], 2)

    def _size(self, columns: Tensor, rows: Tensor) -> Tensor:
        """Along each axis, a profile's sum over its peak is the box's extent. Its area corrects boxes under a pixel."""
        length, width = (
            side.sum(2) / side.amax(2).clamp(min=1) * size
            for side, size in zip((columns, rows), self._pixel, strict=True)
        )
        area = columns.sum(2) / 255 * self._pixel[0] * self._pixel[1]
        return torch.stack([length, width], 2) * (area / (length * width).clamp(min=1e-6)).sqrt()[..., None]


def _median(profile: Tensor) -> Tensor:
    """Where half the sum of [..., N] lies before, in pixels. For a box it is exact, which the mean is not."""
    reached = profile.cumsum(-1)
    return ((reached[..., -1:] / 2 - reached + profile + 1e-3) / (profile + 1e-6)).clamp(0, 1).sum(-1) - 0.5
