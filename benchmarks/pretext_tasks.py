"""The scene transformer under other losses than forecasting, for study_pretraining.py. Its weights keep their names."""

import torch
from torch.nn import functional as F

from wayfan.data.inputs.agents import POSITION, VALID
from wayfan.models.parts.heads import mlp
from wayfan.models.parts.tracks import METRES
from wayfan.models.types.scene_transformer import SceneTransformer

SHOWN_STEPS = 2  # scene_relations shows these anyway
HIDDEN_SHARE = 0.7
TEMPERATURE = 0.05


class Masked(SceneTransformer):
    """Hide most of each agent's history, and say where it was."""

    def __init__(self, params, layout):
        super().__init__(params, layout)
        self.decoder_of_past = mlp(self.head.out.in_features, 128, 2 * len(layout.history_lags))

    def forward(self, batch):
        if not self.training:
            return super().forward(batch)
        state = batch["scene_state"]
        is_hidden = torch.rand_like(state[..., VALID]) < HIDDEN_SHARE
        is_hidden[:, :SHOWN_STEPS] = False
        output = super().forward(batch | {"scene_state": state * ~is_hidden[..., None]})
        own = state[batch["token"]]
        past = self.decoder_of_past(output["embedding"]).unflatten(1, (-1, 2)).cumsum(1)
        asked = own[..., VALID] * is_hidden[batch["token"]]
        return output | {"masked": ((past - own[..., POSITION]).norm(dim=-1) * asked).sum() / asked.sum().clamp(min=1)}

    def loss(self, output, batch):
        return {"masked": output["masked"]}


class MaskedAndForecast(Masked):
    """Both the hidden past and the future."""

    def loss(self, output, batch):
        return super().loss(output, batch) | SceneTransformer.loss(self, output, batch)


class Contrastive(SceneTransformer):
    """The loss of `model_type: contrastive`: pick each sample's future among those of its batch."""

    def __init__(self, params, layout):
        super().__init__(params, layout)
        self.context = mlp(self.head.out.in_features, 256, 64)
        self.future = mlp(5 * params.future_num_frames, 256, 256, 64)

    def loss(self, output, batch):
        path = batch["target"]
        future = torch.cat([path / METRES, torch.asinh(path), batch["target_valid"][..., None]], -1).flatten(1)
        logits = F.normalize(self.context(output["embedding"])) @ F.normalize(self.future(future)).T / TEMPERATURE
        own = torch.arange(len(logits))
        return {"rows": F.cross_entropy(logits, own), "columns": F.cross_entropy(logits.T, own)}
