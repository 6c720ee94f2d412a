"""Which of a model's weights and batch-norm statistics training may move."""

from fnmatch import fnmatchcase

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from wayfan.core.errors import WayfanError, suggest
from wayfan.training.params import TrainParams


def freeze(model: nn.Module, params: TrainParams) -> list[nn.Module]:
    """Fix the weights that `train_only` leaves out. Returns the batch norms whose statistics must stay as they are."""
    check_parts(model, params.train_only or (), "train_params.train_only")
    for name, weight in model.named_parameters():
        if not _is_trained(name, params):
            weight.requires_grad_(False)
    return [
        module
        for name, module in model.named_modules()
        if isinstance(module, _BatchNorm) and (params.batch_norm == "frozen" or not _is_trained(name, params))
    ]


def check_parts(model: nn.Module, parts: tuple[str, ...], key: str) -> None:
    """Refuse a part that has no weight to train. `key` is the setting that named it."""
    weights = dict(model.named_parameters())
    for part in parts:
        if not any(weight.requires_grad and is_in_part(name, part) for name, weight in weights.items()):
            hint = suggest(part, {name.partition(".")[0] for name in weights})
            raise WayfanError(f"{key} names '{part}', which is not a part of this model. {hint}")


def _is_trained(name: str, params: TrainParams) -> bool:
    return params.train_only is None or any(is_in_part(name, part) for part in params.train_only)


def is_in_part(name: str, part: str) -> bool:
    return fnmatchcase(name, part) or fnmatchcase(name, f"{part}.*")
