"""A forecaster of any type that also reads a support set: it corrects itself by its errors on the samples that match.

In shapes, E counts episodes, Q their queries and S their support samples.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wayfan.core.errors import WayfanError
from wayfan.data.inputs import with_features
from wayfan.data.layout import Layout
from wayfan.experiment.adapt_params import MatchingParams
from wayfan.models.base import Model, Tensors
from wayfan.models.parts.heads import mlp
from wayfan.models.parts.tracks import HistoryEncoder
from wayfan.research.adaptation.episodic import SUPPORT, SUPPORT_SHARE, episodic_feed

MATCHER = "matcher"

_HORIZONS = 4
_READINGS = 3  # by likeness of history, by nearness of place, and of the whole site
_FINE = 0.1  # metres: the least error that is worth telling apart


class Matcher(nn.Module):
    """It also learns to do without support, so a gain over that is due to the support alone.

    The support that it predicts with is kept in buffers, so it is saved.
    """

    horizons: Tensor
    ego_center: Tensor

    def __init__(self, layout: Layout, settings: MatchingParams) -> None:
        super().__init__()
        width = settings.width
        steps = len(layout.future_leads)
        self.history = HistoryEncoder(layout, width)
        self.describe = mlp(width + 4 * _HORIZONS, width, width)
        self.lesson = mlp(width + 7 * _HORIZONS, width, width)
        self.decide = mlp((1 + _READINGS) * width + _READINGS, 2 * width, 3 + _READINGS)
        for weight in self.decide[-1].parameters():  # so that it starts by changing next to nothing
            nn.init.normal_(weight, std=1e-3)
        self.log_sharpness = nn.Parameter(torch.tensor([2.0, 1.0, 1.0]))  # of likeness, distance and heading
        self.no_match = nn.Parameter(torch.tensor([-1.0, -1.0, 1.0]))  # one logit for each reading
        horizons = torch.arange(1, _HORIZONS + 1) * steps // _HORIZONS - 1
        self.register_buffer("horizons", horizons.clamp(min=0), persistent=False)
        self.register_buffer("ego_center", torch.tensor(layout.raster.ego_center), persistent=False)
        self.memory = nn.Module()
        shapes = {"key": (width,), "lesson": (width,), "miss": (steps, 2), "pose": (4,), "share": ()}
        for name, shape in shapes.items():
            dtype = torch.float64 if name == "pose" else torch.float32
            self.memory.register_buffer(name, torch.zeros(1, settings.support_size, *shape, dtype=dtype))

    def study(self, output: Tensors, support: Tensors) -> Tensors:
        """What each support sample [E, S] is like, and how the forecaster erred on it."""
        centre, spread = _centre_and_spread(output)
        key = self._key(support, centre, spread)
        valid = support["target_valid"][..., None]
        miss = (support["target"] - centre) * valid
        errors = (support["target"][:, :, None] - output["modes"]) * valid[:, :, None]
        nearest = errors.take_along_dim(errors.square().sum((3, 4), keepdim=True).argmin(2, keepdim=True), 2)[:, :, 0]
        signs = [torch.asinh(miss), torch.asinh(nearest.abs() / _FINE), torch.asinh(miss.abs() / spread), valid.float()]
        lesson = self.lesson(torch.cat([key, torch.cat(signs, -1)[:, :, self.horizons].flatten(2)], -1))
        return {"key": key, "lesson": lesson, "miss": miss, "pose": self._pose(support), "share": support["share"]}

    def forward(self, output: Tensors, query: Tensors, memory: Tensors) -> Tensor:
        """The corrected modes [E, Q, K, T, 2]: their centre is moved, and their spread about it is stretched."""
        centre, spread = _centre_and_spread(output)
        key = self._key(query, centre, spread)
        weights = self._match(key, self._pose(query), centre, memory)
        lessons = torch.einsum("eqrs,esd->eqrd", weights, memory["lesson"])
        trust = weights.sum(-1)
        decision = self.decide(torch.cat([key, lessons.flatten(2), trust], -1))
        stretch, haste, gains = decision.split([2, 1, _READINGS], -1)
        move = haste[..., None] * centre + torch.einsum("eqr,eqrs,estc->eqtc", gains, weights, memory["miss"])
        around = output["modes"] - centre[:, :, None]
        return output["modes"] + move[:, :, None] + around * torch.expm1(stretch.clamp(max=3))[:, :, None, None]

    def _match(self, key: Tensor, pose: Tensor, centre: Tensor, memory: Tensors) -> Tensor:
        """[E, Q, readings, S]. Weights sum to less than 1, and to more the more tracks match."""
        sharpness = self.log_sharpness.exp()
        likeness = F.normalize(key, dim=-1) @ F.normalize(memory["key"], dim=-1).transpose(1, 2)
        apart = (pose[:, :, None] - memory["pose"][:, None]).float()
        distance = apart[..., :2].square().sum(-1).sqrt() / (1 + centre[:, :, -1:].square().sum(-1).sqrt().detach())
        place = -sharpness[1] * distance.clamp(max=20) - sharpness[2] * apart[..., 2:].square().sum(-1)
        logits = torch.stack([sharpness[0] * (likeness - 1), place, torch.zeros_like(place)], 2)
        odds = logits.exp() * memory["share"][:, None, None]
        return odds / (odds.sum(-1, keepdim=True) + self.no_match.exp()[:, None])

    def _key(self, samples: Tensors, centre: Tensor, spread: Tensor) -> Tensor:
        forecast = torch.cat([torch.asinh(centre), spread.log()], -1)[:, :, self.horizons].flatten(2)
        return self.describe(torch.cat([self.history(samples["agent_state"]), forecast], -1))

    def _pose(self, samples: Tensors) -> Tensor:
        """float64 [..., 4]: the agent's place in the world, and a unit vector along its heading."""
        corner = samples["corners"][..., 0, :]
        along = samples["corners"][..., 1, :] - corner
        across = samples["corners"][..., 3, :] - corner
        place = corner + along * self.ego_center[0] + across * (1 - self.ego_center[1])
        return torch.cat([place, F.normalize(along, dim=-1)], -1)


def _centre_and_spread(output: Tensors) -> tuple[Tensor, Tensor]:
    """[E, Q, T, 2] twice: the mean and the standard deviation of the modes, weighted by their confidences."""
    confidence = output["log_confidence"].exp()[..., None, None]
    centre = (output["modes"] * confidence).sum(2)
    variance = ((output["modes"] - centre[:, :, None]).square() * confidence).sum(2)
    return centre, (variance + _FINE**2).sqrt()


def with_matching(forecaster: Any, settings: MatchingParams) -> type[Model]:
    """A subclass, so that the forecaster's weights keep their names and `init_from` finds them."""
    # A type that decodes its modes in `predict` has a loss on something else.
    loss_of_modes = forecaster.loss if forecaster.predict is Model.predict else Model.loss

    class Matching(forecaster):
        no_channels_because = "matching corrects only x and y"
        ignores_padding = False
        feed = partial(episodic_feed, settings)

        def __init__(self, params: Any, layout: Layout) -> None:
            super().__init__(params, layout)
            self.matcher = Matcher(layout, settings)

        @classmethod
        def inputs_for(cls, params: Any) -> tuple[str, ...]:
            if "token" in (inputs := super().inputs_for(params)):
                raise WayfanError(f"{params.model_type} reads whole scenes, so it cannot match. Use --method finetune.")
            return tuple(dict.fromkeys([*inputs, "agent_state", "corners"]))

        def forward(self, batch: Tensors) -> Tensors:
            """A batch of episodes gives corrected forecasts. A plain batch gives the forecaster's own output."""
            if SUPPORT_SHARE not in batch:
                return super().forward(batch)
            support = {name.removeprefix(SUPPORT): value for name, value in batch.items() if name.startswith(SUPPORT)}
            output = self._unaided(batch)
            corrected = self._corrected(output, batch, self._study(support))
            return {name: value.flatten(0, 1) for name, value in {**output, "corrected": corrected}.items()}

        def loss(self, output: Tensors, batch: Tensors) -> Tensors:
            if "corrected" not in output:
                return super().loss(output, batch)
            queries = {name: value.flatten(0, 1) for name, value in batch.items() if not name.startswith(SUPPORT)}
            aided = loss_of_modes(self, {**output, "modes": output["corrected"]}, queries)
            return aided | {f"{name}_unaided": term for name, term in loss_of_modes(self, output, queries).items()}

        def predict(self, batch: Tensors) -> Tensors:
            output = super().predict(batch)
            modes, query = ({name: value[None] for name, value in tensors.items()} for tensors in (output, batch))
            return {**output, "modes": self._corrected(modes, query, dict(self.matcher.memory.named_buffers()))[0]}

        @torch.no_grad()
        def remember(self, support: Tensors) -> None:
            """Predict with this support from now on: `support_size` samples' inputs, labels and `share`."""
            studied = self.eval()._study({name: value[None] for name, value in support.items()})
            for name, buffer in self.matcher.memory.named_buffers():
                buffer.copy_(studied[name])

        def _unaided(self, episodes: Tensors) -> Tensors:
            names = with_features(self.inputs_for(self.params), self.layout)
            output = super().predict({name: episodes[name].flatten(0, 1) for name in names})
            return {name: value.float().unflatten(0, episodes["corners"].shape[:2]) for name, value in output.items()}

        def _study(self, support: Tensors) -> Tensors:
            with torch.no_grad():
                output = self._unaided(support)
            with torch.autocast(output["modes"].device.type, enabled=False):
                return self.matcher.study(output, support)

        def _corrected(self, output: Tensors, query: Tensors, memory: Tensors) -> Tensor:
            with torch.autocast(output["modes"].device.type, enabled=False):  # paths need all of float32
                return self.matcher(output, query, memory)

    return Matching
