"""Any timm model, or a light CNN, behind one interface: a uint8 raster in, feature maps out."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from wayfan.core.errors import WayfanError, suggest
from wayfan.data.layout import Layout
from wayfan.models.parts import light_cnn


class Backbone(nn.Module):
    """`shapes` holds (C, H, W) for each level of features, finest first."""

    def __init__(self, architecture: str, layout: Layout) -> None:
        super().__init__()
        self.architecture = architecture
        self.image_shape = (layout.image_channels, *layout.raster.shape())
        self.net = self._create(pretrained=False)
        try:
            self.shapes = self._probe()
        except (RuntimeError, AssertionError, ValueError) as error:
            size = "x".join(map(str, layout.raster.raster_size))
            raise WayfanError(f"{architecture} cannot take a raster_size of {size}: {error}") from error

    def forward(self, image: Tensor) -> list[Tensor]:
        pixels = image.to(torch.float32, memory_format=torch.channels_last, copy=True).div_(255)
        levels = self.net(pixels) if self._gives_levels else [self.net.forward_features(pixels)]  # type: ignore[operator]
        return [self._channels_first(level, index) for index, level in enumerate(levels)]

    def load_pretrained(self) -> None:
        if self.architecture in light_cnn.WIDTHS:
            raise WayfanError(f"{self.architecture} has no published weights. Set model_params.pretrained to false.")
        try:
            self.net.load_state_dict(self._create(pretrained=True).state_dict())
        except Exception as error:  # the hub's client has error types of its own
            raise WayfanError(
                f"Cannot get pretrained weights for {self.architecture}: {str(error).splitlines()[0]} "
                "Check the network, or set model_params.pretrained to false."
            ) from error

    def level_at(self, stride: int) -> int:
        """The level whose stride is nearest to this one."""
        strides = [self.image_shape[2] / width for _, _, width in self.shapes]
        return min(range(len(strides)), key=lambda level: abs(math.log(strides[level] / stride)))

    def producer_of(self, level: int) -> str:
        """The name of the module whose output is this level, for `adding_to`."""
        calls: list[tuple[str, Any]] = []
        hooks = [
            module.register_forward_hook(lambda _module, _inputs, output, name=name: calls.append((name, output)))
            for name, module in self.net.named_modules()
        ]
        with torch.no_grad():
            features = self._run_blank()[level]
        for hook in hooks:
            hook.remove()
        counts = Counter(name for name, _ in calls)
        for name, output in reversed(calls):
            if output is features and counts[name] == 1:
                return name
        raise WayfanError(f"This model type needs a convolutional backbone, and {self.architecture} is not one.")

    @contextmanager
    def adding_to(self, producer: str, extra: Tensor) -> Iterator[None]:
        """Within this, `extra` is added to that module's output, and flows on through the later stages."""
        with self.net.get_submodule(producer).register_forward_hook(lambda _module, _inputs, output: output + extra):
            yield

    def _create(self, pretrained: bool) -> nn.Module:
        channels, *size = self.image_shape
        self._gives_levels = True
        if self.architecture in light_cnn.WIDTHS:
            return light_cnn.LightCnn(self.architecture, channels)
        import timm  # takes seconds, and the light CNN does without it

        if ":" not in self.architecture and not timm.is_model(self.architecture):
            hint = suggest(self.architecture, [*timm.list_models(), *light_cnn.WIDTHS])
            raise WayfanError(f"Unknown model_params.model_architecture '{self.architecture}'. {hint}")

        def create(**options: Any) -> nn.Module:
            with suppress(TypeError):  # only the models that are tied to a size take one
                return timm.create_model(self.architecture, pretrained, in_chans=channels, img_size=size, **options)
            return timm.create_model(self.architecture, pretrained, in_chans=channels, **options)

        try:
            return create(features_only=True)
        except RuntimeError:
            self._gives_levels = False
        try:
            return create(num_classes=0)
        except (RuntimeError, AssertionError) as error:
            raise WayfanError(f"timm cannot build {self.architecture}: {error}") from error

    def _channels_first(self, level: Tensor, index: int) -> Tensor:
        net: Any = self.net
        if level.ndim == 3:  # tokens [B, N, C], of which the last are the patches
            height, width = self.image_shape[1:]
            rows = int(math.sqrt(level.shape[1] * height / width))
            columns = rows * width // height
            return level[:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns))
        if isinstance(net, light_cnn.LightCnn):
            return level
        channels = net.feature_info.channels()[index] if self._gives_levels else net.num_features
        return level.permute(0, 3, 1, 2) if level.shape[1] != channels == level.shape[3] else level

    def _run_blank(self) -> list[Tensor]:
        self.eval()
        levels = self(torch.zeros(1, *self.image_shape, dtype=torch.uint8))
        self.train()
        return levels

    def _probe(self) -> list[tuple[int, ...]]:
        """Measure the levels, and freeze the parameters that the last does not use, such as a classifier's."""
        with torch.enable_grad():
            levels = self._run_blank()
            levels[-1].sum().backward()
        for parameter in self.net.parameters():
            parameter.requires_grad_(parameter.grad is not None)
            parameter.grad = None
        return [tuple(level.shape[1:]) for level in levels]
