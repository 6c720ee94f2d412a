"""A backbone for CPUs: four stages of plain convolutions."""

from itertools import pairwise

from torch import Tensor, nn

WIDTHS = {"light_cnn": (16, 32, 64, 96), "light_cnn_wide": (32, 64, 96, 128)}


def conv_block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class LightCnn(nn.Module):
    def __init__(self, name: str, channels: int) -> None:
        super().__init__()
        stages = [conv_block(inputs, outputs, stride=2) for inputs, outputs in pairwise((channels, *WIDTHS[name]))]
        stages[-1].extend(conv_block(WIDTHS[name][-1], WIDTHS[name][-1]))
        self.stages = nn.ModuleList(stages)

    def forward(self, image: Tensor) -> list[Tensor]:
        """Features at strides 2, 4, 8 and 16."""
        levels = [image]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]
