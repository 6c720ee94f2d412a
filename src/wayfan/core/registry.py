"""Find a component by name among the modules of a package, importing only the one asked for."""

import pkgutil
from importlib import import_module
from types import ModuleType

from wayfan.core.errors import WayfanError, suggest


def module_names(package: str) -> list[str]:
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def find_module(package: str, name: str, noun: str) -> ModuleType:
    known = module_names(package)
    if name not in known:
        raise WayfanError(f"Unknown {noun} '{name}'. {suggest(name, known)}")
    return import_module(f"{package}.{name}")


def subclasses_defined_in(module: ModuleType, base: type) -> list[type]:
    classes = (value for value in vars(module).values() if isinstance(value, type))
    return [cls for cls in classes if issubclass(cls, base) and cls.__module__ == module.__name__]
