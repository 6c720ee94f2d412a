"""What the trainer and the predictor expect of a model type."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field
from torch import Tensor, nn

from wayfan.core.errors import WayfanError
from wayfan.core.settings import PartName
from wayfan.data.layout import Layout, WindowParams
from wayfan.models.losses import LOSSES
from wayfan.models.parts.channels import ChannelHead
from wayfan.models.parts.scaling import in_scales

Tensors = dict[str, Tensor]
# Sizes of a network. A slip of the keyboard is refused at once, not after it has filled the memory.
Width = Annotated[int, Field(ge=1, le=8192)]
Layers = Annotated[int, Field(ge=1, le=256)]
LayersOrNone = Annotated[int, Field(ge=0, le=256)]


class ModelParams(WindowParams):
    """The keys of `model_params` that every type has. A model type's subclass adds its own keys."""

    model_type: PartName = Field(
        "scene_transformer",
        description="The model: a built-in type, or your own, as `file.py:Class`. An experiment that names none, but "
        "sets `raster_params` or a raster key such as `model_architecture`, gets `regression_multi_mode`. Keys that "
        "only another type reads are dropped with a notice.",
    )
    num_modes: int = Field(
        3,
        ge=1,
        le=256,
        description="Forecasts for each agent. More than a submission takes are reduced when it is written.",
    )
    loss: PartName = Field(
        "nll",
        description="The loss of a trajectory head. Your own is named as `file.py:function`.\n"
        "`nll` is the metric of that name.\n"
        "`wta` is the nearest mode's mean distance, plus a term for the confidences.\n"
        "`gaussian` and `laplace` are mixtures with learned scales. With one mode, `gaussian` fits easy steps "
        "finely.\n"
        "`squared` is each coordinate's squared error. `huber` is squared up to 0.5 and linear beyond, so that a few "
        "wild tracks do not lead. Both count every available step alike, and judge several modes by their weighted "
        "mean.\n"
        "`squared_velocity`, `huber_velocity` and `gaussian_velocity` add the same on velocity. In the first two, an "
        "error in velocity counts as the distance that it covers in ten steps.",
    )


class Trainable(nn.Module):
    """All that the training loop needs: `forward` from a batch to outputs, and a loss."""

    ignores_padding: ClassVar[bool] = False  # whether its loss is the same after `data/padding.py`
    ranks: Any = None  # the trainer's `Ranks`, for a loss that reads every rank's part of the batch

    def scaled(self, batch: Tensors) -> Tensors:
        """Give a batch as `forward` and `loss` read it."""
        return batch

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        """Compute named scalar terms, each a mean over the batch. Each is logged, and their sum is minimised."""
        raise NotImplementedError

    def all_losses(self, output: Tensors, batch: Tensors) -> Tensors:
        """Add to `loss` any terms that a model type need not know of."""
        return self.loss(output, batch)

    def rate_multipliers(self, optimizer: str) -> Mapping[str, float]:
        """Defaults for `train_params.lr_multipliers`."""
        return {}


class Model(Trainable):
    """The base of a model type. `forward` takes the declared inputs, and returns at least:

    - `modes`, [B, K, T, 2]: metres in the agent's frame;
    - `log_confidence`, [B, K]: normalised.

    An `embedding` [B, D] lets the `stack` ensemble use the model.
    """

    params_type: ClassVar[type[ModelParams]] = ModelParams
    inputs: ClassVar[tuple[str, ...]] = ()
    labels: ClassVar[tuple[str, ...]] = ()  # what `loss` reads, beside `target` and `target_valid`
    # Whether a `ChannelHead` forecasts `data_params.z` and `outputs` for it, from the `modes` that `forward` returns
    has_channel_head: ClassVar[bool] = True
    no_channels_because: ClassVar[str] = ""  # if it cannot forecast them at all
    # Whether its layout, inputs, target and modes are in `length_scale` and `time_scale`, not metres and seconds
    works_in_scales: ClassVar[bool] = False
    length_multiple: ClassVar[float] = 1  # of a measured length scale, for a type that suits slower agents than cars
    # For a type that trains on something other than samples: (samples, train_params, augment_params, seed) to a `Feed`
    feed: ClassVar[Callable[..., Any] | None] = None

    def __init__(self, params: Any, layout: Layout) -> None:
        super().__init__()
        self.params = params
        self.layout = layout
        if layout.channels and self.no_channels_because:
            raise WayfanError(
                f"{params.model_type} cannot forecast data_params.z or outputs, as {self.no_channels_because}. Choose "
                "another model_type, such as scene_transformer."
            )
        if layout.channels and self.has_channel_head:
            self.channel_head = ChannelHead(layout)

    @classmethod
    def inputs_for(cls, params: Any) -> tuple[str, ...]:
        """Override this when the inputs depend on the settings."""
        return cls.inputs

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        return LOSSES[self.params.loss](output, batch["target"], batch["target_valid"])

    def predict(self, batch: Tensors) -> Tensors:
        """Override this when the modes must be decoded from what `forward` returns."""
        return self(batch)

    def all_losses(self, output: Tensors, batch: Tensors) -> Tensors:
        terms = self.loss(output, batch)
        if not (self.layout.channels and self.has_channel_head):
            return terms
        return terms | {"channels": self.channel_head.loss(output["modes"], batch)}

    def scaled(self, batch: Tensors) -> Tensors:
        return in_scales(batch, self.layout)

    def forecast(self, batch: Tensors, in_graph: bool = False) -> Tensors:
        """Predict from a batch in metres, and give `modes` in metres, with any `channels` [B, K, T, C]."""
        batch = self.scaled(batch)
        output = self.predict_in_graph(batch) if in_graph else self.predict(batch)
        if self.layout.channels and self.has_channel_head:
            output = output | {"channels": self.channel_head(output["modes"], batch)}
        return output | {"modes": output["modes"] * self.layout.scales.length}

    @property
    def is_joint(self) -> bool:
        """Whether mode k of all the samples of a moment is one world, with one confidence."""
        return False

    def predict_in_graph(self, batch: Tensors) -> Tensors:
        """Predict for `wayfan export`. Override this when `predict` leaves PyTorch, and give the same."""
        return self.predict(batch)

    def group_scores(self, output: Tensors, batch: Tensors) -> Tensors:
        """Validation scores of the type's own: named scalars for one group of samples, drawn at random, with labels."""
        return {}

    def load_pretrained(self) -> None:
        """Set what a run starts from, such as published weights. Never called when a checkpoint is loaded."""
