"""Labels in files of their own. They join the rows as clutter, so that no sample sees another agent's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wayfan.core.errors import WayfanError
from wayfan.core.scene import Kind
from wayfan.datasets.features import NO_CATEGORY, feature_key
from wayfan.datasets.table.params import TableParams
from wayfan.datasets.table.resampling import TrackRows, frames_from
from wayfan.datasets.table.runs import starts_of
from wayfan.datasets.table.workers import warn
from wayfan.io.cells import Table
from wayfan.io.times import number_labels

# The keys that say how a file of labels is read, which is as its inputs are
_SHARED = {"scene", "track", "time", "x", "y", "units", "time_unit", "time_format", "frame_rate", "encoding"}
_SHARED |= {"date", "time_zone", "wraps_at_midnight", "box_size", "box_end", "box_point", "compose_accents", "wide"}
_SHARED |= {"leave_out", "lists", "z", "z_units", "outputs"}


def label_params(params: TableParams) -> TableParams:
    return TableParams.model_validate(params.model_dump(include=_SHARED))


def label_file(path: Path, params: TableParams) -> Path | None:
    """Locate a file's labels, by replacing the last place in its path at which a key of `labels` stands."""
    for old, new in params.labels.items():
        before, found, after = path.as_posix().rpartition(old)
        if found:
            return Path(before + new + after)
    return None


def without_label_files(files: Sequence[Path], params: TableParams) -> list[Path]:
    labels = {label_file(path, params) for path in files}
    return [path for path in files if path not in labels]


def require_label_file(path: Path, params: TableParams) -> Path:
    labels = label_file(path, params)
    if labels is None or not labels.is_file():
        fault = f"{labels} does not exist" if labels else f"its path has none of {', '.join(params.labels)}"
        raise WayfanError(f"{path} has no file of labels: {fault}. Check data_params.labels.")
    return labels


def with_labels(rows: pd.DataFrame, labels: pd.DataFrame, params: TableParams, tables: Sequence[Table]) -> pd.DataFrame:
    """Join the labels to the rows of the same tracks. Both are in order, and have the same categories."""
    keys = ["scene", "track"]
    labels = labels.assign(kind=np.uint8(Kind.CLUTTER), is_target=False)
    ends = rows.groupby(keys, observed=True)["time"].max()
    end = ends.reindex(pd.MultiIndex.from_frame(labels[keys])).to_numpy()
    if params.label_time_origin is not None:
        labels["time"] += end - params.label_time_origin
    if (is_faulty := ~(labels["time"] > end)).any():
        row = labels[is_faulty].iloc[0]
        table = tables[row["file"]]
        fault = (
            "has labels, but no rows in the inputs"
            if np.isnan(end[is_faulty][0])
            else f"has a label at {row['label']}, which is not after its last input. If the labels' clock starts "
            "again, set data_params.label_time_origin to its reading at the last input"
        )
        where = f"{table.path}, {table.line_word} {row['line']}"
        raise WayfanError(f"{where}: track {row['track']} of scene {row['scene']} {fault}.")
    if params.label_time_origin is not None:
        _warn_of_early_ends(labels.assign(end=end), tables)
        labels["label"] = pd.arrays.ArrowExtensionArray(number_labels(labels["time"].round(9).to_numpy()))
    labels = labels.assign(**dict.fromkeys(map(feature_key, params.features.categories), NO_CATEGORY))
    joined = pd.concat([rows, labels], ignore_index=True)
    if params.site:
        joined["site"] = joined["site"].astype(float)  # NaN in a label, and the same type where there is none
    return joined.sort_values([*keys, "time"], ignore_index=True)


def _warn_of_early_ends(labels: pd.DataFrame, tables: Sequence[Table]) -> None:
    """Warn if a few tracks end early. A restarted clock counts from there, so a lost row moves their labels."""
    tracks = labels.drop_duplicates(["scene", "track"])
    early = tracks[tracks["end"] < tracks.groupby("scene", observed=True)["end"].transform("max")]
    if 0 < len(early) < len(tracks) / 4:  # where many do, tracks are cut at times of their own
        row = early.iloc[0]
        path = tables[row["file"]].path
        warn(
            "early ends",
            len(early),
            lambda count: (
                f"{path}: the inputs of {count:,} tracks end before the others of their scene, such as track "
                f"{row['track']} of scene {row['scene']}. Their labels count from their own last row, which is wrong "
                "if rows were lost."
            ),
        )


def counted_from_last_inputs(seen: TrackRows, params: TableParams, step: float) -> TrackRows:
    """Give each row its `shift`, the steps to its track's last input, and a `horizon` that is longer by as many."""
    is_label = seen.kind == Kind.CLUTTER
    track = seen.number
    last_inputs = np.searchsorted(seen.scene, seen.scene[starts_of(track)])
    np.maximum.at(last_inputs, track[~is_label], np.flatnonzero(~is_label))
    frame = frames_from(0, seen.seconds, step)
    side = seen.side.copy()
    side["shift"] = frame[last_inputs[track]] - frame
    if params.horizon:
        side["horizon"] = side["horizon"][last_inputs[track]] + side["shift"]
    if params.horizon in params.features.numbers:
        side["features"][:, params.features.numbers.index(params.horizon)] = side["horizon"]
    # In data that is faster than the model, a label would take the place of the last input in its frame.
    return replace(seen, side=side).take(~is_label | (side["shift"] < 0))
