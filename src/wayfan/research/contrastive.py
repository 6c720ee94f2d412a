"""Pretraining: match each sample's context to its own future, among all the futures of a batch."""

from typing import Any, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.data.layout import Layout
from wayfan.models.base import Model, ModelParams, Tensors
from wayfan.models.parts.heads import mlp
from wayfan.models.parts.raster_model import RasterModelParams
from wayfan.models.parts.tracks import METRES
from wayfan.models.types.regression_multi_mode import RegressionMultiMode
from wayfan.models.types.vector_transformer import VectorTransformer, VectorTransformerParams

FORECASTERS: dict[str, type[Model]] = {"vector": VectorTransformer, "raster": RegressionMultiMode}
RECALL_AT = (1, 5)
_RASTER_KEYS = RasterModelParams.model_fields.keys() - VectorTransformerParams.model_fields.keys()
_HIDDEN = 256


class ContrastiveParams(RasterModelParams, VectorTransformerParams):
    encoder: Literal["vector", "raster"] = Field(
        "vector",
        description="Whose encoder is pretrained, with that type's keys. `vector` is `vector_transformer`'s and "
        "`raster` is `regression_multi_mode`'s. It is `raster` by default if a raster key is set. `width` then has "
        "that type's default.",
    )
    embedding_size: PositiveInt = Field(
        64, description="The length of the vectors by which a context and a future are compared."
    )
    temperature: PositiveFloat = Field(0.05, description="Their cosines are divided by this in the loss.")

    @model_validator(mode="before")
    @classmethod
    def _follow_the_forecaster(cls, keys: Any) -> Any:
        """So that setting `model_type` alone, on a forecaster's experiment, pretrains that forecaster's encoder."""
        encoder = keys.get("encoder", "raster" if _RASTER_KEYS & keys.keys() else "vector")
        defaults: type[ModelParams] = RasterModelParams if encoder == "raster" else VectorTransformerParams
        return {"encoder": encoder, "width": defaults.model_fields["width"].default, **keys}


class ContextHead(nn.Module):
    """Stands in for a forecaster's head, which stays on as a probe: it reads the encoder, and teaches it nothing."""

    def __init__(self, head: nn.Module, size: int) -> None:
        super().__init__()
        features = next(layer for layer in head.modules() if isinstance(layer, nn.Linear)).in_features
        self.probe = head
        self.projection = mlp(features, _HIDDEN, size)

    def forward(self, features: Tensor, base_step: Tensor | None = None) -> Tensors:
        """`features` is [B, D], or [B, K, D] with one row for each mode."""
        context = self.projection(features if features.ndim == 2 else features.mean(1))
        probed = self.probe(features.detach(), None if base_step is None else base_step.detach())
        return {**probed, "context": context}


class Contrastive(Model):
    params_type = ContrastiveParams
    works_in_scales = True
    no_channels_because = "it only pretrains an encoder"

    def __init__(self, params: ContrastiveParams, layout: Layout) -> None:
        super().__init__(params, layout)
        self.forecaster = FORECASTERS[params.encoder](params, layout)
        self.forecaster.head = ContextHead(self.forecaster.get_submodule("head"), params.embedding_size)
        self.future = mlp(5 * params.future_num_frames, _HIDDEN, _HIDDEN, params.embedding_size)

    @classmethod
    def inputs_for(cls, params: ContrastiveParams) -> tuple[str, ...]:
        return FORECASTERS[params.encoder].inputs_for(params)

    def load_pretrained(self) -> None:
        self.forecaster.load_pretrained()

    def forward(self, batch: Tensors) -> Tensors:
        return self.forecaster(batch)

    def loss(self, output: Tensors, batch: Tensors) -> Tensors:
        embeddings = self._embeddings(output, batch)
        every, first = self._over_ranks(embeddings)
        diagonal = torch.arange(first, first + len(embeddings), device=embeddings.device)
        rows, columns = (embeddings[:, side] @ every[:, 1 - side].T / self.params.temperature for side in (0, 1))
        error = torch.stack(list(super().loss(output, batch).values())).sum()
        # Compressed, so that the probe's large early errors do not set how far the encoder's gradient is clipped.
        probe = torch.asinh(self._over_ranks(error.expand(len(embeddings)))[0].mean())
        return {"rows": F.cross_entropy(rows, diagonal), "columns": F.cross_entropy(columns, diagonal), "probe": probe}

    def group_scores(self, output: Tensors, batch: Tensors) -> Tensors:
        context, future = self._embeddings(output, batch).unbind(1)
        return recalls(context @ future.T)

    def _over_ranks(self, rows: Tensor) -> tuple[Tensor, int]:
        """Every rank's rows, and where this rank's begin."""
        return (rows, 0) if self.ranks is None else self.ranks.concatenate(rows)

    def _embeddings(self, output: Tensors, batch: Tensors) -> Tensor:
        """[B, 2, embedding_size]: unit vectors for each context and its future."""
        path = batch["target"]
        valid = batch["target_valid"]
        future = self.future(torch.cat([path / METRES, torch.asinh(path), valid[..., None].float()], -1).flatten(1))
        return F.normalize(torch.stack([output["context"].float(), future], 1), dim=-1)


def recalls(similarity: Tensor) -> Tensors:
    """How often a row of [B, B] has its diagonal entry among its k highest. Ties, and NaN, count against it."""
    rivals = (~(similarity < similarity.diagonal()[:, None])).sum(1) - 1
    return {f"recall_at_{k}": (rivals < k).float().mean() for k in RECALL_AT}
