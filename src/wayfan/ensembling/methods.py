"""The blending methods by name."""

from wayfan.core.registry import Registry
from wayfan.ensembling.blender import Blender
from wayfan.ensembling.set_transformer import SetTransformerBlender
from wayfan.ensembling.stack import StackBlender
from wayfan.ensembling.weighted import WEIGHTED

BLENDERS: Registry[type[Blender]] = Registry(
    "blender", {**WEIGHTED, "set_transformer": SetTransformerBlender, "stack": StackBlender}, Blender
)
