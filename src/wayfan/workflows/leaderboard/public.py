"""Scores from the organiser's leaderboard, noted beside submissions, and how well validation tracks them."""

import math
import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from wayfan.core.errors import WayfanError, suggest
from wayfan.core.files import locked, read_stored, write_stored
from wayfan.runs.run import Workspace
from wayfan.runs.submitting import why_submission_is_stale


class PublicScore(BaseModel):
    submission: str  # its name, without a folder or an ending
    run: str
    public: float
    validation: float | None  # when it was noted, as the run may be trained further


class Tracking(NamedTuple):
    pairs: int  # of submissions, without ties
    pairs_in_order: int  # in which both scores prefer the same one
    offset: float  # the mean of the public score less validation's
    spread: float  # that difference's standard deviation


def read_public_scores(workspace: Workspace) -> list[PublicScore]:
    if not (path := _path(workspace)).exists():
        return []
    stored = read_stored("public scores", path)
    try:
        return [PublicScore.model_validate(entry) for entry in stored["scores"]]
    except (ValidationError, KeyError, TypeError):
        raise WayfanError(f"{path} should list scores, each with submission, run, public and validation.") from None


def note_public_score(workspace: Workspace, submission: str, score: str) -> None:
    """Record the public score of a run, or of a file that is named as wayfan names them, in place of any former one."""
    try:
        public = float(score)
    except ValueError:
        public = math.nan
    if not math.isfinite(public):
        raise WayfanError(f"The public score '{score}' is not a number. Write it as in 12.345.")
    name = re.sub(r"(\.csv|\.parquet|\.tar|\.zip)?(\.gz)?$", "", Path(submission).name, count=1)
    folders = {}
    for run in workspace.runs():
        if name == f"{run.name}-tta" or name.startswith(f"{run.name}-epoch-"):
            folders[name] = (run, run.oof.variant(name.removeprefix(f"{run.name}-")))
        folders[run.name] = (run, run.oof)
    if name not in folders:
        raise WayfanError(f"'{submission}' matches the name of no run. Give the run's name. {suggest(name, folders)}")
    run, oof = folders[name]
    is_stale = Path(submission).is_file() and why_submission_is_stale(Path(submission), workspace)
    metrics = {} if is_stale else oof.read_metrics()  # the run's score is then not this file's
    note = PublicScore(
        submission=name, run=run.name, public=public, validation=metrics.get(metrics.get("metric", "nll"))
    )
    with locked(workspace.checkpoints / ".locks" / "public_scores.lock"):
        notes = {entry.submission: entry for entry in [*read_public_scores(workspace), note]}
        scores = [entry.model_dump() for entry in notes.values()]
        write_stored("public scores", _path(workspace), {"scores": scores})


def tracking(notes: Sequence[dict[str, Any]]) -> Tracking | None:
    """Compare the entries that have both scores. Give None with fewer than two."""
    scores = np.array([(note["validation"], note["public"]) for note in notes if note["validation"] is not None])
    if len(scores) < 2:
        return None
    agreements = np.sign([np.prod(first - second) for first, second in combinations(scores, 2)])
    offsets = scores[:, 1] - scores[:, 0]
    return Tracking(int((agreements != 0).sum()), int((agreements > 0).sum()), offsets.mean(), offsets.std(ddof=1))


def _path(workspace: Workspace) -> Path:
    return workspace.folder / "submissions" / "public_scores.json"
