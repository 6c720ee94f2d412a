"""From `model_params.model_type` to a class: a built-in name, `file.py`, `file.py:Class` or `module:Class`."""

import importlib.util
import sys
import traceback
import zlib
from importlib import import_module
from pathlib import Path
from types import ModuleType

from wayfan.core.errors import WayfanError
from wayfan.core.registry import find_module, module_names, subclasses_defined_in
from wayfan.data.inputs import LABELS
from wayfan.models.base import Model, ModelParams

_PACKAGE = "wayfan.models.types"
ALIASES = {"reg_other_inputs": "regression_multi_mode_with_other_agents_inputs"}


def built_in_types() -> list[str]:
    return module_names(_PACKAGE)


def split_model_type(model_type: str) -> tuple[str, str]:
    """Where the type lives, and its class's name if one is given."""
    place, colon, name = model_type.rpartition(":")
    return (place, name) if colon and name.isidentifier() else (model_type, "")


def short_name(model_type: str) -> str:
    """A name for folders and tables."""
    place, name = split_model_type(model_type)
    return name or Path(place).stem


def find_model_type(model_type: str) -> type[Model]:
    place, name = split_model_type(model_type)
    if name or place.endswith(".py"):
        module = _import_users(place)
    else:
        module = find_module(_PACKAGE, ALIASES.get(place, place), "model_type")
    classes = subclasses_defined_in(module, Model)
    chosen = [cls for cls in classes if cls.__name__ == name or not name]
    if len(chosen) != 1:
        found = ", ".join(cls.__name__ for cls in classes) or "none"
        raise WayfanError(
            f"Name one subclass of wayfan.models.Model in {place}, as in {place}:MyModel. It has {found}."
        )
    return chosen[0]


def inputs_of(model_type: type[Model], params: ModelParams) -> tuple[str, ...]:
    inputs = tuple(model_type.inputs_for(params))
    for name in set(inputs) & set(LABELS):
        raise WayfanError(f"{params.model_type} asks for '{name}', which shows the future. Declare it in `labels`.")
    return inputs


def _import_users(place: str) -> ModuleType:
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise WayfanError(f"model_params.model_type names the file {place}, which does not exist.")
    try:
        return _import_file(Path(place).resolve()) if is_file else import_module(place)
    except Exception as error:  # the user's code may raise anything
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == place]
        where = f"{place}, line {lines[-1]}" if lines else place
        raise WayfanError(f"Cannot import the model type in {where}: {type(error).__name__}: {error}") from error


def _import_file(path: Path) -> ModuleType:
    name = f"wayfan_user_model_{zlib.crc32(bytes(path) + path.read_bytes()):x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.path.append(str(path.parent))  # so that it can import its neighbours
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
