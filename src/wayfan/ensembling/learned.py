"""Blenders that are small networks. They are fitted by the one trainer, on arrays in memory."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch

from wayfan.core.forecast import Forecast, Truth
from wayfan.data.order import shuffled
from wayfan.ensembling.blender import Blender, MemberForecasts
from wayfan.models.base import Tensors, Trainable
from wayfan.models.losses import LOSSES
from wayfan.training.params import TrainParams
from wayfan.training.trainer import Trainer

SEED = 0


class BlendNetwork(Trainable):
    """`settings` are the constructor's keyword arguments, which are stored with the weights."""

    training_plan: ClassVar[TrainParams]  # lengthened, if need be, to one pass over the samples

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    def arrays(self, members: MemberForecasts) -> dict[str, np.ndarray]:
        """The inputs of `forward`."""
        raise NotImplementedError

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        return LOSSES[self.settings["loss"]](output, batch["target"], batch["target_valid"])


class LearnedBlender(Blender):
    def __init__(self, network: BlendNetwork) -> None:
        self.network = network.cpu().eval()

    @classmethod
    def fit(
        cls, kind: type[BlendNetwork], settings: dict[str, Any], members: MemberForecasts, truth: Truth | None
    ) -> Blender:
        """Without `truth`, the network's loss sees no labels at all."""
        torch.manual_seed(SEED)
        network = kind(**settings)
        arrays = network.arrays(members)
        if truth is not None:
            arrays |= {"target": truth.target.astype(np.float32), "target_valid": truth.valid}

        def batch_at(positions: np.ndarray) -> dict[str, np.ndarray]:
            rows = shuffled(positions, len(members), SEED)
            return {name: array[rows] for name, array in arrays.items()}

        plan = kind.training_plan.model_copy(
            update={"epoch_size": max(kind.training_plan.epoch_size or 0, len(members))}
        )
        trainer = Trainer(network, plan, SEED, batch_at, len(members))
        trainer.fit()
        return cls(trainer.backend.model_to_validate)

    def blend_chunks(self, members: MemberForecasts) -> Iterator[Forecast]:
        for chunk in members.chunks():
            with torch.no_grad():
                output = self.network(
                    {name: torch.from_numpy(array) for name, array in self.network.arrays(chunk).items()}
                )
            modes = output["modes"].numpy()
            log_confidence = output["log_confidence"].numpy()
            yield Forecast(**chunk.forecasts[0].identity(), modes=modes, log_confidence=log_confidence)

    def state(self) -> dict[str, Any]:
        return {"settings": self.network.settings, "state_dict": self.network.state_dict()}
