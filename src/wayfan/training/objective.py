"""A model and its loss as one module, so that a wrapper sees every use of the weights, and a compiler one graph."""

import logging
from collections.abc import Callable

import torch
from torch import nn

from wayfan.models.base import Tensors, Trainable
from wayfan.training.devices import Placement
from wayfan.training.params import TrainParams

log = logging.getLogger(__name__)

_LABEL_KEYS = ("target", "target_valid", "target_channels")


class Objective(nn.Module):
    def __init__(self, model: Trainable, placement: Placement, params: TrainParams) -> None:
        super().__init__()
        self.model = model
        self._placement = placement
        self._labels = {*_LABEL_KEYS, *getattr(model, "labels", ())}
        self.takes_padding = model.ignores_padding and placement.device.type != "cpu"  # a CPU would only do more work
        self._compiled: Callable[[Tensors], Tensors] | None = None
        if params.compile:
            # A replayed graph writes over its last gradients, so it cannot add up several passes.
            may_replay = placement.device.type == "cuda" and params.accumulation_steps == 1
            self._compiled = torch.compile(
                self._terms,
                mode="reduce-overhead" if may_replay else None,
                dynamic=False if self.takes_padding else None,
            )

    def forward(self, batch: Tensors) -> Tensors:
        """Give the terms of the loss and their `total`, in float32. The network is shown no label."""
        if self._compiled:
            try:
                torch.compiler.cudagraph_mark_step_begin()
                return self._compiled(batch)
            except torch._dynamo.exc.TorchDynamoException as error:
                log.warning(f"The step cannot be compiled here, so it runs as it is: {str(error).splitlines()[0]}")
                self._compiled = None
        return self._terms(batch)

    def _terms(self, batch: Tensors) -> Tensors:
        batch = self.model.scaled(batch)
        with self._placement.autocast():
            output = self.model({name: tensor for name, tensor in batch.items() if name not in self._labels})
        terms = self.model.all_losses({name: tensor.float() for name, tensor in output.items()}, batch)
        if "loss_weight" in batch:
            terms = {name: term * batch["loss_weight"] for name, term in terms.items()}
        return {**terms, "total": torch.stack(list(terms.values())).sum()}
