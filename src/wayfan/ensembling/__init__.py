"""Ways to blend forecasts. The names in `__all__` are public: they are what a blender outside the package builds on."""

from wayfan.ensembling.blender import Blender, BlendOptions, MemberForecasts

__all__ = ["BlendOptions", "Blender", "MemberForecasts"]
