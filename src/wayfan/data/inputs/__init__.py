"""Everything that a model type can ask for, by name. docs/models.md gives the shapes."""

from collections.abc import Callable, Sequence

import numpy as np

from wayfan.core.errors import WayfanError, suggest
from wayfan.data.inputs import agents, image, map_pieces, planes, targets
from wayfan.data.layout import Layout
from wayfan.data.store import SceneStore

BUILDERS: dict[str, Callable[[SceneStore, np.ndarray, Layout], np.ndarray]] = {
    "image": image.image,
    "image_4x": planes.image_4x,
    "other_agents_masks": planes.other_agents_masks,
    "corners": planes.corners,
    "agent_state": agents.agent_state,
    "all_agents_state": agents.all_agents_state,
    "map_pieces": map_pieces.map_pieces,
    "occupancy": targets.occupancy,
}
LABELS = ("occupancy",)  # these show the future, so only a loss may read them


def build_inputs(names: Sequence[str], store: SceneStore, views: np.ndarray, layout: Layout) -> dict[str, np.ndarray]:
    for name in names:
        if name not in BUILDERS:
            raise WayfanError(f"Unknown model input '{name}'. {suggest(name, BUILDERS)}")
    return {name: BUILDERS[name](store, views, layout) for name in names}
