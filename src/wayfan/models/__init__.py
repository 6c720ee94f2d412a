"""Model types, one file each under `types`, and the `parts` that they share.

The names in `__all__` are public: they are what a model type outside the package builds on.
"""

from wayfan.data.inputs import InputContext
from wayfan.data.layout import Layout
from wayfan.models.base import Model, ModelParams, Tensors
from wayfan.models.parts.features import FeatureEncoder
from wayfan.models.parts.heads import TrajectoryHead

__all__ = ["FeatureEncoder", "InputContext", "Layout", "Model", "ModelParams", "Tensors", "TrajectoryHead"]
