"""Join `image_4x` to a backbone part of the way through."""

from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.inputs.planes import IMAGE_4X_CHANNELS, SHRINK
from wayfan.models.parts.backbone import Backbone


class LightPlanes(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        level = backbone.level_at(SHRINK)
        channels, *self._size = backbone.shapes[level]
        self._producer = backbone.producer_of(level)
        self.project = nn.Conv2d(IMAGE_4X_CHANNELS, channels, 1, bias=False)

    def forward(self, backbone: Backbone, image: Tensor, planes: Tensor) -> list[Tensor]:
        """The backbone's levels, with the planes added to the one at stride 4."""
        extra = self.project(planes.float() / 255)
        if list(extra.shape[2:]) != self._size:  # backbones round sizes in different ways
            extra = F.interpolate(extra, self._size, mode="bilinear")
        with backbone.adding_to(self._producer, extra):
            return backbone(image)
