"""The blending methods by name."""

from wayfan.core.registry import Registry
from wayfan.ensembling.blender import Blender
from wayfan.ensembling.for_metric import HillClimb, Mean, Reduce
from wayfan.ensembling.set_transformer import SetTransformerBlender
from wayfan.ensembling.stack import StackBlender
from wayfan.ensembling.weighted import WEIGHTED

_FOR_METRIC = {"mean": Mean, "reduce": Reduce, "hill_climb": HillClimb}
BLENDERS: Registry[type[Blender]] = Registry(
    "blender", {**WEIGHTED, **_FOR_METRIC, "set_transformer": SetTransformerBlender, "stack": StackBlender}, Blender
)
