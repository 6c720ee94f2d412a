"""What else is known of each stored row, kept apart so that asking for it leaves the data's fingerprint as it is."""

from wayfan.core.progress import Progress
from wayfan.core.scene import Scene
from wayfan.data.store.columns import ColumnWriter
from wayfan.data.store.scene_tables import stored_rows
from wayfan.datasets.base import Source


def write_sides(source: Source, out: ColumnWriter) -> None:
    """Those of the scenes that `out` does not hold yet."""
    with Progress(f"Reading more columns of {source.path.name}", source.scene_count, "scenes", out.items) as bar:
        for scene in source.scenes_from(out.items):
            write_side(scene, out)
            bar.advance()


def write_side(scene: Scene, out: ColumnWriter) -> None:
    seen = scene.observations
    if seen.side.dtype.names:
        out.append_records(seen.side[stored_rows(seen)])
    out.end_item()
