"""An experiment: one section for each component, each owned by that component."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, SerializeAsAny, field_validator

from wayfan.core.channels import number_names
from wayfan.core.errors import WayfanError
from wayfan.core.migrations import version_of
from wayfan.core.settings import PART, Settings, validated
from wayfan.core.units import Symbols
from wayfan.data.augmentation import AugmentParams
from wayfan.data.layout import Layout, RasterParams, Scales, VectorParams
from wayfan.datasets import FORMATS, find_format, format_for, format_name
from wayfan.datasets.base import DataParams, Format
from wayfan.datasets.features import FeatureParams
from wayfan.experiment.adapt_params import AdaptParams, MatchingParams
from wayfan.experiment.extra_data import MAX_EXTRA_DATA, ExtraData
from wayfan.experiment.search_params import SearchParams
from wayfan.experiment.sweep_params import SweepParams
from wayfan.models.base import Model, ModelParams
from wayfan.models.losses import LOSSES
from wayfan.models.registry import MODEL_TYPES, default_model_type, find_model_type
from wayfan.tasks.task import Task
from wayfan.training.params import TrainParams

log = logging.getLogger(__name__)


class EnsembleParams(Settings):
    """`ensemble_params`, which an ensemble writes for itself. A blender's code is named here, as text, or nowhere."""

    method: Annotated[str | None, PART] = Field(
        None, description="The blending method. A blender of your own is run only if it is named here."
    )


class Experiment(Settings):
    """What `wayfan.load_experiment` returns. Each section is an attribute, as in `experiment.train_params.nb_epochs`.

    Attributes:
        folder: The workspace that it was loaded in.
    """

    loading_keys = MappingProxyType(
        {
            "base": "The experiment whose other settings this one takes. It is a name, or a path beside this file. "
            "Sections merge key by key, and lists are replaced."
        }
    )

    format_version: int = Field(
        version_of("experiment"),
        description="The version of the file's layout. It may be left out, and older ones are read too.",
    )
    seed: NonNegativeInt = Field(
        0, description="The seed of the first weights, the order of the samples and their augmentation."
    )
    data_params: SerializeAsAny[DataParams] = Field(
        description="Where the data lies, how it is read, and how it is split and scored."
    )
    extra_data: tuple[ExtraData, ...] = Field(
        (), max_length=MAX_EXTRA_DATA, description="Other data sets to train on as well."
    )
    raster_params: RasterParams = Field(RasterParams(), description="The picture that the raster model types see.")
    vector_params: VectorParams = Field(VectorParams(), description="How much of a scene the other inputs hold.")
    augment_params: AugmentParams = Field(AugmentParams(), description="Random changes to the training samples.")
    model_params: SerializeAsAny[ModelParams] = Field(
        description="The model, its loss, and the steps that it sees and forecasts."
    )
    train_params: TrainParams = Field(
        TrainParams(), description="The length of training, the optimiser and the device."
    )
    matching_params: MatchingParams = Field(
        MatchingParams(), description="A matcher that adapts the model to a new site from a few tracks."
    )
    search_params: SearchParams = Field(
        SearchParams(), description="The search for an augmentation policy, by `wayfan search`."
    )
    adapt_params: AdaptParams = Field(AdaptParams(), description="Adaptation to a new site, by `wayfan adapt`.")
    ensemble_params: EnsembleParams = Field(EnsembleParams(), description="What an ensemble writes for itself.")
    sweep_params: SweepParams = Field(
        SweepParams(), exclude=True, description="The search over any keys, by `wayfan sweep`."
    )
    _folder: Path

    @field_validator("extra_data")
    @classmethod
    def _has_distinct_names(cls, entries: tuple[ExtraData, ...]) -> tuple[ExtraData, ...]:
        if len({entry.name for entry in entries}) < len(entries):
            raise ValueError("two entries have one name; give one of them a `name` of its own")
        return entries

    @cached_property
    def format(self) -> Format:
        window = self.model_params
        return format_for(self.data_params, window.history_num_frames * window.history_step_size, window.future_leads)

    @cached_property
    def task(self) -> Task:
        return Task.of(self.format, self.model_params.future_leads)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Copy the settings, but not the format and the task, which follow from them."""
        copy = super().model_copy(update=update, deep=deep)
        for name in ("format", "task"):
            vars(copy).pop(name, None)
        return copy

    @property
    def folder(self) -> Path:
        """The workspace that it was loaded in, which holds its scene stores and the runs that it names."""
        return self._folder

    @property
    def model_type(self) -> type[Model]:
        forecaster = find_model_type(self.model_params.model_type)
        if not self.matching_params.enabled:
            return forecaster
        return import_module("wayfan.research.adaptation.matching").with_matching(forecaster, self.matching_params)

    @property
    def features(self) -> FeatureParams:
        return getattr(self.data_params, "features", FeatureParams())

    @property
    def symbols(self) -> Symbols:
        return getattr(self.data_params, "symbols", Symbols())

    def without_template(self) -> "Experiment":
        """Drop the template, to write forecasts of any split but the test, whose rows alone it lists."""
        if self.task.submission.template_path is None:
            return self
        return self.model_copy(update={"data_params": self.data_params.model_copy(update={"template": None})})

    def layout(self, step_seconds: float) -> Layout:
        has_sizes = self.data_params.has_sizes
        return Layout(
            self.model_params,
            self.raster_params,
            self.vector_params,
            step_seconds,
            self.features,
            sources=tuple(entry.name for entry in self.extra_data),
            channels=number_names(self.data_params.channels),
            has_sizes=has_sizes,
            size_factor=1 if has_sizes or self.symbols.length == "m" else self.model_params.scales.length,
            symbols=self.symbols,
            window_start=getattr(self.data_params, "window_start", None),
            units=self.format.units,
            outputs=self.data_params.channels,
        )

    def with_scales(self, measured: Scales) -> "Experiment":
        """Fill in the scales that were left to be measured, and every length and duration that follows them."""
        length = self.model_params.length_scale or measured.length
        time = self.model_params.time_scale or measured.time
        sections = {name: section for name, section in self if isinstance(section, Settings)}
        sections["model_params"] = self.model_params.model_copy(update={"length_scale": length, "time_scale": time})
        scaled = {name: section.with_defaults_scaled(length, time) for name, section in sections.items()}
        return self.model_copy(update=scaled)

    def on_extra(self, entry: ExtraData) -> "Experiment":
        """Give this experiment with that entry's data as its only data."""
        keys = entry.data_params | {"format": format_name(entry.data_params.get("format"))}
        data = _validated(find_format(keys["format"]).params_type, keys, "data_params")
        other = self.model_copy(update={"data_params": data, "extra_data": ()})
        if other.symbols != self.symbols:
            raise WayfanError(
                f"its speeds are in {other.symbols.speed}, but the main set's are in {self.symbols.speed}. Give both "
                "their data_params.units, and their time_unit or frame_rate."
            )
        return other

    def as_dict(self) -> dict[str, Any]:
        """Give every key, but for the lengths and durations that wait for scales which are yet to be measured."""
        waiting = {
            name: section.scaled_keys() - section.model_fields_set
            for name, section in self
            if isinstance(section, Settings) and not self.model_params.has_scales
        }
        return self.model_dump(mode="json", exclude=waiting)

    def completed(self) -> "Experiment":
        """Write out the defaults of `extra_data` too, so that later ones do not reach a run."""
        entries = []
        for entry in self.extra_data:
            with suppress(WayfanError):  # its format's file may be gone, which matters only to training
                entry = entry.model_copy(update={"data_params": self.on_extra(entry).as_dict()["data_params"]})
            entries.append(entry)
        return self.model_copy(update={"extra_data": tuple(entries)})


def validate_experiment(tree: dict[str, Any], folder: Path) -> Experiment:
    empty_sections = [key for key in Experiment.model_fields if tree.get(key) is None]
    tree = {key: value for key, value in tree.items() if key not in empty_sections}
    data, model = (_section(tree, name) for name in ("data_params", "model_params"))
    data = data | {"format": format_name(data.get("format"))}
    data_format = find_format(data["format"])
    if "model_type" not in model:
        model = model | {"model_type": default_model_type(model, "raster_params" in tree)}
    model_name = str(model["model_type"])
    model_type = find_model_type(model_name).params_type
    if data.get("metric") == "nll":  # its Gaussians are one unit wide, so the loss must count in that unit
        model = {"length_scale": 1.0} | model
    data_params = _validated(data_format.params_type, data, "data_params")
    defaults = {"use_picture": data_params.has_pictures, **data_format.model_defaults}
    model = {key: value for key, value in defaults.items() if key in model_type.model_fields} | model
    sections = {
        "data_params": data_params,
        "model_params": _validated(
            model_type, _without_other_types_keys(model, model_type, model_name), "model_params"
        ),
    }
    experiment = _validated(Experiment, tree | sections)
    experiment._folder = folder.absolute()
    _ = LOSSES[experiment.model_params.loss], experiment.task  # unknown ones are refused now, not in training
    if "step_seconds" in experiment.task.metric.needs and experiment.symbols.time != "s":
        raise WayfanError(
            f"{experiment.task.metric.name} needs seconds. Set data_params.time_unit, and for frames, frame_rate."
        )
    if experiment.data_params.channels and experiment.extra_data:
        raise WayfanError(
            "extra_data does not go with data_params.z or outputs, as other data sets lack those columns."
        )
    if experiment.train_params.refit_on and experiment.matching_params.enabled:
        raise WayfanError("A refit does not go with matching_params.enabled, whose episodes come from one split.")
    window = experiment.model_params
    return experiment.with_scales(window.scales) if window.has_scales and window.scales != Scales() else experiment


def _section(tree: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(section := tree.get(name, {}), dict):
        raise WayfanError(f"{name} should hold keys and values, not {section!r:.60}.")
    return section


def _without_other_types_keys(section: dict[str, Any], params_type: type[ModelParams], name: str) -> dict[str, Any]:
    """Drop the keys of other model types, with a notice, so that `model_type` alone switches the model."""
    if not (unknown := section.keys() - params_type.model_fields.keys()):
        return section
    elsewhere = {key for other in MODEL_TYPES for key in find_model_type(other).params_type.model_fields}
    if unused := sorted(unknown & elsewhere):
        log.info(f"These model_params have no effect on {name}: {', '.join(unused)}.")
    return {key: value for key, value in section.items() if key not in unused}


def _validated(settings_type: Any, values: dict[str, Any], *section: str) -> Any:
    fields = reversed(Experiment.model_fields.items())  # of two homes, the earlier is named
    homes = {key: name for name, entry in fields for key in getattr(entry.annotation, "model_fields", ())}
    for name, other in FORMATS.items():
        homes = dict.fromkeys(other.params_type.model_fields, f"data_params, with format: {name}") | homes
    return validated(
        settings_type, values, *section, homes=homes, extra_keys=() if section else [*Experiment.loading_keys]
    )
