"""What else is known of each stored row, kept apart so that asking for it leaves the data's fingerprint as it is."""

from wayfan.core.progress import Progress
from wayfan.core.scene import Scene
from wayfan.data.store.building import estimating
from wayfan.data.store.columns import ColumnWriter
from wayfan.data.store.scene_tables import stored_rows, write_scene
from wayfan.datasets.base import Source


def write_sides(source: Source, out: ColumnWriter, scenes: ColumnWriter | None = None) -> None:
    """Those that `out` does not hold yet. The `scenes` table is filled in the same pass, as reading is slow."""
    start = out.items if scenes is None else min(out.items, scenes.items)
    read = estimating(source, source.scenes_from(start), out, *([] if scenes is None else [scenes]))
    with Progress(f"Reading {source.path.name}", source.scene_count, "scenes", start) as bar:
        for number, scene in enumerate(read, start):
            if scenes is not None and number >= scenes.items:
                write_scene(scene, source, scenes)
            if number >= out.items:
                write_side(scene, out)
            bar.advance()
    out.facts["scenes"] = out.items


def write_side(scene: Scene, out: ColumnWriter) -> None:
    seen = scene.observations
    if seen.side.dtype.names:
        out.append_records(seen.side[stored_rows(seen)])
    out.end_item()
