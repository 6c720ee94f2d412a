"""Put scenes' rows on evenly spaced frames, without looking ahead.

A frame takes each track's last row within half a step of it, and carries the latest time among those rows. So a sample
reads nothing later than its own timestamp. Positions move to the frame's exact time along the velocity up to then, and
`Scene.lags` lets a sample move them back to its timestamp, where it sees its own row just as it was recorded.
Channels, such as a height, move to the frame's time in the same way.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wayfan.core.frames import wrap_angle
from wayfan.core.ids import renumbered
from wayfan.core.scene import Kind, Observations, Role, side_records
from wayfan.core.scene_batch import SceneBatch
from wayfan.datasets import motion
from wayfan.datasets.table.frame_rows import FRAME_ORDER, FrameRows
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.runs import ends_of, numbered, spread, starts_of

ALWAYS_BRIDGED = 1.9  # steps: two rows nearer than this are neighbours, even if a frame falls between them
LONGEST_ABSENCE = 25  # steps after which a track counts as new


@dataclass(frozen=True)
class TrackRows:
    """The rows of one or more scenes, sorted by scene, track and time. Lengths are in metres."""

    scene: np.ndarray  # int [N]
    number: np.ndarray  # int [N], which rises from each track to the next
    row: np.ndarray  # int [N], in `texts`
    seconds: np.ndarray  # [N]
    time: np.ndarray  # [N], in the time column's unit
    position: np.ndarray  # [N, 2]
    heading: np.ndarray  # [N], or NaN
    velocity: np.ndarray  # [N, 2], or NaN
    size: np.ndarray  # [N, 2], or NaN
    kind: np.ndarray
    is_target: np.ndarray
    side: np.ndarray  # records [N], as in `Observations`
    texts: pa.Table  # with `track`, dictionary-encoded, and `label`; it is shared, as text is slow to move

    @property
    def track(self) -> np.ndarray:
        """str [N]."""
        return self.text("track").cast(pa.string()).to_numpy()

    @property
    def label(self) -> np.ndarray:
        """str [N], the data's own time value."""
        return self.text("label").to_numpy()

    def text(self, column: str) -> pa.ChunkedArray:
        return self.texts[column].take(self.row)

    def take(self, rows: np.ndarray | slice) -> "TrackRows":
        *arrays, texts = vars(self).values()
        if isinstance(rows, slice):
            return TrackRows(*(values[rows] for values in arrays), texts)  # type: ignore[call-arg]
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return TrackRows(*(values.take(rows, 0) for values in arrays), texts)  # type: ignore[call-arg]


@dataclass(frozen=True)
class Grid:
    """The frames of some scenes, which `TrackRows.scene` counts."""

    names: np.ndarray  # str [S]
    start: np.ndarray  # [S], the seconds at frame 0
    max_gap: np.ndarray  # [S], as in `data_params`
    step: float
    role: Role  # of a target's rows


def with_motion(seen: TrackRows, params: TableParams, step: float, max_gap: np.ndarray | None = None) -> TrackRows:
    """Fill in every heading, velocity and size that the data leaves out. `max_gap` [N] overrules that of `params`."""
    is_first = _starts_after_absence(seen, params.max_gap if max_gap is None else max_gap[1:], step)
    if params.history_limit is None:
        heading = motion.travel_heading(seen.position, is_first, params.min_move)
    else:
        reach = (params.history_limit + 0.5) * step
        heading = motion.recent_heading(seen.position, seen.seconds, is_first, params.min_move, reach)
    # The usual sizes are in metres, and would not go with others that are in an unknown unit.
    usual_size = params.min_move if params.has_sizes and not params.has_metres else motion.USUAL_SIZE.take(seen.kind, 0)
    velocity = motion.backward_velocity(seen.position, seen.seconds, is_first, step / 2)
    return replace(
        seen,
        heading=wrap_angle(np.where(np.isnan(seen.heading), heading, seen.heading)),
        velocity=np.where(np.isnan(seen.velocity), velocity, seen.velocity),
        size=np.where(seen.size > 0, seen.size, usual_size),
    )


def on_frames(seen: TrackRows, grid: Grid, params: TableParams) -> FrameRows:
    """Keep a row for each track and frame, and bridge short gaps. Each track needs only its own rows for this."""
    step = grid.step
    max_gap = grid.max_gap[seen.scene]
    frame = frames_from(grid.start[seen.scene], seen.seconds, step)
    is_short_gap = (np.diff(seen.number) == 0) & (
        np.diff(seen.seconds) <= np.maximum(max_gap[1:], ALWAYS_BRIDGED * step)
    )
    side = seen.side
    if params.channel_columns:
        side = _with_channels_moved(seen, grid.start[seen.scene] + frame * step - seen.seconds, max_gap, step)
    if not (is_last := ends_of(seen.number, frame)).all():
        seen, frame, side, max_gap = seen.take(is_last), frame[is_last], side[is_last], max_gap[is_last]
        is_short_gap = is_short_gap[is_last[:-1]]
    is_first = _starts_after_absence(seen, max_gap[1:], step)
    # A label goes on from its track, however far ahead it lies.
    is_first[1:] &= (seen.kind[1:] != Kind.CLUTTER) | (np.diff(seen.number) != 0)
    past, future = motion.frames_around(frame, is_first)
    columns = {
        "scene": seen.scene.astype(np.int32),
        "frame": frame.astype(np.int32),
        "is_bridge": np.zeros(len(frame), np.uint8),
        "row": seen.row,
        "seconds": seen.seconds,
        "position": seen.position,
        "yaw": seen.heading,
        "velocity": seen.velocity,
        "size": seen.size,
        "kind": seen.kind,
        "role": (seen.is_target & (seen.kind != Kind.CLUTTER)) * np.uint8(grid.role),
        "past": past.astype(np.int32),
        "future": future.astype(np.int32),
    } | {name: side[name] for name in side.dtype.names or ()}
    before, place = spread(np.where(is_short_gap, np.diff(frame) - 1, 0))
    if len(before):
        bridges = {name: values[before] for name, values in columns.items()}
        bridges["frame"] += 1 + place
        earlier = seen.take(before)
        _move_into_gaps(bridges, earlier, seen.take(before + 1), grid.start[earlier.scene] + bridges["frame"] * step)
        columns = {name: np.concatenate([values, bridges[name]]) for name, values in columns.items()}
    return FrameRows(columns, seen.texts)


def batches_of(
    chunks: Iterable[tuple[FrameRows, bool]], grid: Grid, params: TableParams
) -> Iterator[tuple[np.ndarray, SceneBatch]]:
    """Make scenes of sorted rows, whose last scene may go on. Each batch comes with its scenes' numbers."""
    done = 0  # frames of the scene that goes on
    last_label = None
    for rows, goes_on in chunks:
        scenes, batch = _batch(rows, grid, params, done, last_label)
        done, last_label = (done + len(batch.timestamps), batch.timestamps[-1]) if goes_on else (0, None)
        yield scenes, replace(batch, goes_on=goes_on)


def frames_from(start: np.ndarray | float, seconds: np.ndarray, step: float) -> np.ndarray:
    return np.floor((seconds - start) / step + 0.5 + 1e-4).astype(np.int64)  # the nudge keeps ties steady


def targets_of(rows: pd.DataFrame, number: np.ndarray) -> np.ndarray:
    """Mark the rows [N] of each numbered track from its first row as a target on."""
    return np.maximum.accumulate((number + 1) * rows["is_target"].to_numpy()) == number + 1


def track_rows_of(rows: pd.DataFrame, position: np.ndarray, seconds: np.ndarray) -> TrackRows:
    def columns(*names: str) -> np.ndarray:
        if not any(name in rows for name in names):
            return np.broadcast_to(np.nan, (len(rows), len(names)))
        return np.column_stack([rows[name] if name in rows else np.full(len(rows), np.nan) for name in names])

    track = rows["track"].array
    scene = numbered(rows["scene"].array.codes)
    number = numbered(scene, track.codes)
    names = pa.DictionaryArray.from_arrays(track.codes, pa.array(track.categories.to_numpy(object), pa.string()))
    return TrackRows(
        scene=scene,
        number=number,
        row=np.arange(len(rows)),
        seconds=seconds,
        time=rows["time"].to_numpy(),
        position=position,
        heading=columns("heading")[:, 0],
        velocity=columns("vx", "vy"),
        size=columns("length", "width"),
        kind=rows["kind"].to_numpy(),
        is_target=targets_of(rows, number),
        side=side_records(len(rows)),
        texts=pa.table({"track": names, "label": pa.array(rows["label"].array)}),
    )


def _starts_after_absence(seen: TrackRows, max_gap: np.ndarray | float, step: float) -> np.ndarray:
    return motion.starts_of_runs(seen.number, seen.seconds, np.maximum(max_gap, LONGEST_ABSENCE * step))


def _with_channels_moved(seen: TrackRows, lag: np.ndarray, max_gap: np.ndarray, step: float) -> np.ndarray:
    """Copy the side records, with each channel carried on for `lag` [N] seconds at its rate up to then."""
    is_first = _starts_after_absence(seen, max_gap[1:], step)
    rate = motion.backward_velocity(seen.side["channels"], seen.seconds, is_first, step / 2)
    side = seen.side.copy()
    side["channels"] += np.nan_to_num(rate) * lag[:, None]
    return side


def _move_into_gaps(bridges: dict[str, np.ndarray], earlier: TrackRows, later: TrackRows, seconds: np.ndarray) -> None:
    """Move copies of the `earlier` rows to these times in their gaps. Only their track may read them."""
    span = (later.seconds - earlier.seconds)[:, None]
    elapsed = (seconds - earlier.seconds)[:, None]
    bridges["is_bridge"][:] = True
    bridges["seconds"][:] = seconds
    bridges["velocity"][:] = (later.position - earlier.position) / span
    bridges["position"][:] = earlier.position + bridges["velocity"] * elapsed
    bridges["kind"][:] = Kind.CLUTTER
    bridges["role"][:] = Role.CONTEXT
    if "channels" in bridges:
        first, last = earlier.side["channels"], later.side["channels"]
        bridges["channels"][:] = first + (last - first) * elapsed / span


def _batch(
    rows: FrameRows, grid: Grid, params: TableParams, done: int, last_label: str | None
) -> tuple[np.ndarray, SceneBatch]:
    """Make one batch. Its scene may go on from `done` frames, the last of which had `last_label`."""
    fields = dict(rows.columns)
    of_grid, frame, is_bridge, row, seconds = map(fields.pop, (*FRAME_ORDER, "row", "seconds"))
    lag = grid.start[of_grid] + frame * grid.step - seconds
    seconds = np.where(is_bridge, -np.inf, seconds)
    first_rows = np.flatnonzero(starts_of(of_grid))
    scenes = of_grid[first_rows]
    frame_start = np.append(0, np.cumsum(frame[ends_of(of_grid)] + 1 - done, dtype=np.int64))
    frame = frame - done + frame_start[numbered(of_grid)]

    latest = _latest_rows(frame, seconds)
    lags = np.zeros(frame_start[-1])
    lags[frame[latest]] = lag[latest]
    named_by = np.full(frame_start[-1], -1)  # an empty frame takes the timestamp of the one before
    named_by[frame_start[:-1]] = -1 if done else first_rows
    named_by[frame[latest]] = latest
    named_by = np.maximum.accumulate(named_by)
    timestamps = rows.texts["label"].take(row[named_by.clip(0)]).to_numpy()
    timestamps[named_by < 0] = last_label

    named = {
        name: fields.pop(name) for name in ("position", "yaw", "velocity", "size", "kind", "role", "past", "future")
    }
    position = named["position"]
    named["position"] = position + named["velocity"] * lag[:, None]
    track, track_ids = _tracks_of(rows.texts["track"].chunk(0), row)
    seen = Observations(frame, track, side=side_records(len(frame), **fields), **named)
    names = grid.names[scenes]
    signatures = names if done else _signatures(names, rows, first_rows, position, seconds, params)
    return scenes, SceneBatch(
        names, signatures, np.full(len(names), -1), frame_start, timestamps, lags, seen, track_ids
    )


def _tracks_of(tracks: pa.DictionaryArray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the place [N] of these rows' tracks among their sorted ids, and those ids."""
    codes, used = renumbered(tracks.indices.to_numpy().take(rows))
    ids = tracks.dictionary.take(used)
    order = pc.sort_indices(ids).to_numpy()
    return np.argsort(order).take(codes), ids.take(order).to_numpy(zero_copy_only=False)


def _latest_rows(frame: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Find the latest row of each frame that has a recorded one. Bridges have -inf for their `seconds`."""
    latest = np.maximum.reduceat(seconds, np.flatnonzero(starts_of(frame)))
    rows = np.flatnonzero((seconds == latest[numbered(frame)]) & (seconds > -np.inf))
    return rows[ends_of(frame[rows])]


def _signatures(
    names: np.ndarray,
    rows: FrameRows,
    starts: np.ndarray,
    position: np.ndarray,
    seconds: np.ndarray,
    params: TableParams,
) -> np.ndarray:
    """Name each recording by its first rows too, as train/1.csv and val/1.csv may hold different scenes."""
    earliest = np.minimum.reduceat(np.abs(seconds), starts)
    first = np.flatnonzero(seconds == earliest.repeat(np.diff(starts, append=len(seconds))))
    bounds = np.append(np.searchsorted(first, starts), len(first))
    points = position[first].round(3) if params.has_metres else position[first].astype(np.float32)
    hashes = (
        hashlib.sha256(points[start:stop].tobytes()).hexdigest()[:12] for start, stop in pairwise(bounds.tolist())
    )
    labels = rows.texts["label"].take(rows.columns["row"][first[bounds[:-1]]]).to_pylist()
    return np.array(list(map(" ".join, zip(names, labels, hashes, strict=True))), object)
