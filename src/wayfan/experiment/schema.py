"""An experiment: one section for each component, each owned by that component."""

import logging
import re
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, SerializeAsAny, ValidationError

from wayfan.core.errors import WayfanError, suggest
from wayfan.core.settings import Settings
from wayfan.data.augmentation import AugmentParams
from wayfan.data.layout import Layout, RasterParams, VectorParams
from wayfan.formats import find_format
from wayfan.formats.base import DataParams, Format
from wayfan.models.base import Model, ModelParams
from wayfan.models.registry import built_in_types, find_model_type
from wayfan.training.params import TrainParams
from wayfan.transfer.matching import with_matching
from wayfan.transfer.params import AdaptParams, MatchingParams, SearchParams

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class Experiment(Settings):
    format_version: Literal[1] = 1
    seed: NonNegativeInt = 0
    data_params: SerializeAsAny[DataParams]
    raster_params: RasterParams = RasterParams()
    vector_params: VectorParams = VectorParams()
    augment_params: AugmentParams = AugmentParams()
    model_params: SerializeAsAny[ModelParams]
    train_params: TrainParams = TrainParams()
    matching_params: MatchingParams = MatchingParams()
    search_params: SearchParams = SearchParams()
    adapt_params: AdaptParams = AdaptParams()

    @property
    def format(self) -> Format:
        history_frames = self.model_params.history_num_frames * self.model_params.history_step_size
        return find_format(self.data_params.format).configured(self.data_params, history_frames)

    @property
    def model_type(self) -> type[Model]:
        forecaster = find_model_type(self.model_params.model_type)
        return with_matching(forecaster, self.matching_params) if self.matching_params.enabled else forecaster

    def layout(self, step_seconds: float) -> Layout:
        return Layout(self.model_params, self.raster_params, self.vector_params, step_seconds)

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def validate_experiment(tree: dict[str, Any]) -> Experiment:
    empty_sections = [key for key in Experiment.model_fields if tree.get(key) is None]
    tree = {key: value for key, value in tree.items() if key not in empty_sections}
    data, model = (_section(tree, name) for name in ("data_params", "model_params"))
    data_format = find_format(str(data.get("format", "lyft")))
    model_name = str(model.get("model_type", ModelParams.model_fields["model_type"].default))
    model_type = find_model_type(model_name).params_type
    model = {key: value for key, value in data_format.model_defaults.items() if key in model_type.model_fields} | model
    sections = {
        "data_params": _validated(data_format.params_type, data, "data_params"),
        "model_params": _validated(
            model_type, _without_other_types_keys(model, model_type, model_name), "model_params"
        ),
    }
    return _validated(Experiment, tree | sections)


def _section(tree: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(section := tree.get(name, {}), dict):
        raise WayfanError(f"{name} should hold keys and values, not {section!r:.60}.")
    return section


def _without_other_types_keys(section: dict[str, Any], params_type: type[ModelParams], name: str) -> dict[str, Any]:
    """So that `model_type` alone switches the model: what was set for the former type is dropped, with a notice."""
    if not (unknown := section.keys() - params_type.model_fields.keys()):
        return section
    elsewhere = {key for other in built_in_types() for key in find_model_type(other).params_type.model_fields}
    if unused := sorted(unknown & elsewhere):
        log.info(f"These model_params have no effect on {name}: {', '.join(unused)}.")
    return {key: value for key, value in section.items() if key not in unused}


def _validated(settings_type: Any, values: dict[str, Any], *section: str) -> Any:
    try:
        return settings_type.model_validate(values)
    except ValidationError as failure:
        raise WayfanError(" ".join(_explain(error, settings_type, section) for error in failure.errors()[:5])) from None


def _explain(error: Any, settings_type: type[BaseModel], section: tuple[str, ...]) -> str:
    key = ".".join(map(str, (*section, *error["loc"]))).removesuffix(".[key]")
    owner: Any = settings_type
    for name in error["loc"][:-1]:
        owner = owner.model_fields[name].annotation if name in getattr(owner, "model_fields", {}) else None
    if error["type"] == "extra_forbidden":
        return f"Unknown key {key}. {_nearest_key(str(error['loc'][-1]), owner)}"
    if error["type"] == "literal_error":
        choices = re.findall(r"\w+", error["ctx"]["expected"].replace(" or ", ", "))
        return f"{key} cannot be {error['input']!r:.60}. {suggest(str(error['input']), choices)}"
    fault = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key}: {fault}." if isinstance(error["input"], dict) else f"{key} is {error['input']!r:.60}: {fault}."


def _nearest_key(name: str, owner: Any) -> str:
    for section, entry in Experiment.model_fields.items():
        if name in getattr(entry.annotation, "model_fields", {}):
            return f"It belongs in {section}."
    return suggest(name, [*getattr(owner, "model_fields", ()), *(["base"] if owner is Experiment else [])])
