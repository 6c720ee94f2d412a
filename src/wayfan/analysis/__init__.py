"""Looking at what a model does. docs/analysis.md describes the names in `__all__`.

They are imported on first use, so that training does not wait for matplotlib.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "evaluation": ("Evaluation",),
    "traits": ("describe_samples",),
    "errors": ("scores", "by_horizon", "by_slice", "worst_cases", "typical_cases", "compare"),
    "modes": ("calibration", "mode_usage"),
    "plots.scene": ("plot_scene", "plot_gallery"),
    "plots.worlds": ("plot_worlds",),
    "plots.animation": ("animate_scene",),
    "plots.inputs": ("plot_raster", "plot_vectors"),
    "plots.internals": ("plot_occupancy", "plot_attention"),
    "plots.charts": ("plot_learning", "plot_horizon", "plot_slices", "plot_calibration", "plot_pairs"),
    "plots.splits": ("plot_samples",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wayfan.analysis' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
