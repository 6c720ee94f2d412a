"""The steps of a fit: read the data, train members side by side, and blend them."""

import json
import logging
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from wayfan.core.cores import usable_cores
from wayfan.core.errors import WayfanError, first_few
from wayfan.core.files import locked
from wayfan.core.progress import Countdown
from wayfan.core.staleness import stale_sources
from wayfan.core.terminal import duration
from wayfan.experiment.loading import load_experiment
from wayfan.experiment.splits import fingerprints_of, open_source, open_split, open_training
from wayfan.metrics.scores import Scores
from wayfan.metrics.wording import Gauge
from wayfan.runs.ensemble import read_blend
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import SET_ASIDE, Run, folds_of
from wayfan.runs.submitting import is_current_submission, refuse_to_overwrite_inputs, submission_path
from wayfan.submissions.writing import refuse_unwritable
from wayfan.training.checkpoints import set_aside
from wayfan.training.stopping import Stopper
from wayfan.training.threads import using_threads
from wayfan.workflows.fit.blending import blend
from wayfan.workflows.fit.member import PREDICTING, SIZED_KEYS, measure_pace
from wayfan.workflows.fit.recipes import recipes_for
from wayfan.workflows.fit.record import Record, read_record, write_record
from wayfan.workflows.fit.schedule import SEARCHING, Budget, Schedule, base_name, refuse_taken_names
from wayfan.workflows.init import init
from wayfan.workflows.jobs import Job, Outcome, places_for_small, run_jobs
from wayfan.workflows.report import page_path
from wayfan.workflows.serving import TrackPredictor, load_predictor

log = logging.getLogger(__name__)

MAX_MINUTES = 100_000
_MEMBERS_TOLD = 16  # as they end; many cores would fill the screen
_LEAST_TO_BLEND = 5.0  # seconds


@dataclass(frozen=True)
class FitResult:
    """What `wayfan.fit` returns.

    Attributes:
        name: The name of the blend's run.
        metrics: The scores in its `metrics.json`.
        submission: The submission's file, or None if the data has no test split.
        report: The report's HTML file.
        leaderboard: The baseline, each member and the blend, with `run`, `score`, `weight`, `seconds` and `error`.
        folder: The workspace.
    """

    name: str
    metrics: Scores
    submission: Path | None
    report: Path
    leaderboard: pd.DataFrame
    folder: Path

    def predict(self, frame: pd.DataFrame, *arguments: Any, **keywords: Any) -> pd.DataFrame:
        """Forecast a data frame of tracks with the blend, as `wayfan.load_predictor(name).predict` does.

        Args:
            frame: The tracks.
            arguments: Any `road_map` and `lights`.
            keywords: The same, by name.
        """
        return self._predictor.predict(frame, *arguments, **keywords)

    @cached_property
    def _predictor(self) -> TrackPredictor:
        return load_predictor(self.name, folder=self.folder)


def fit(
    paths: Sequence[Path], run: Run, minutes: float, overrides: Mapping[str, Any], out: Path | None, began: float
) -> FitResult:
    """Fit, or go on with the fit of this name. `began` is when the user asked, by `time.monotonic`."""
    if not 0 < minutes <= MAX_MINUTES:
        raise WayfanError(f"--minutes is a number above 0, up to {MAX_MINUTES:,}, not {minutes}.")
    if sized := [key for key in SIZED_KEYS if key in overrides]:
        raise WayfanError(f"fit sets {sized[0]} itself, by --minutes. To choose it, use init and train.")
    home = run.workspace.checkpoints / ".fits"
    with locked(home / f"{run.name}.lock", f"Another process is already fitting '{run.name}'."):
        return _Fit(paths, run, overrides, out, Budget(60 * minutes, began), home / f"{run.name}.json").finish()


class _Fit:
    def __init__(
        self,
        paths: Sequence[Path],
        run: Run,
        overrides: Mapping[str, Any],
        out: Path | None,
        budget: Budget,
        record_path: Path,
    ) -> None:
        self._run = run
        self._overrides = overrides
        self._out = out
        self._budget = budget
        self._record_path = record_path
        self._record = self._open_record(paths)
        self._base = load_experiment(base_name(run), folder=run.workspace.folder)
        self._submission: Path | None = out or submission_path(run.name, self._base, run.workspace)
        refuse_to_overwrite_inputs(self._submission, [self._base], run.workspace)
        self._stopgaps: set[str] = set()  # recipes
        budget.began -= self._record.seconds

    def finish(self) -> FitResult:
        schedule, places = self._plan()
        stopper = Stopper()
        countdown = Countdown("Fitting", self._budget.seconds, self._budget.spent)
        if not self._record.members:
            log.info(f"Training models, {len(places)} at once, for about {duration(self._budget.left)}.")
        with countdown, closing(run_jobs(map(self._saved, schedule), places, stopper)) as outcomes:
            for outcome in outcomes:
                self._note(outcome, time.monotonic() - schedule.starts[outcome.job.name], stopper)
                if self._record.names("finished") and not self._record.first_blend_seconds and not stopper.signal:
                    self._blend_first()
        if stopper.signal is not None:
            log.info("Stopped. Run the command again to carry on.")
            signal.raise_signal(stopper.signal)
        if not self._record.names("finished"):
            errors = [f"{member.name}: {member.error}" for member in self._record.members if member.error]
            raise WayfanError(f"No member was finished. {errors[0] if errors else 'Give it more --minutes.'}")
        if not self._is_blended():
            self._blend(min(SEARCHING * self._budget.seconds, self._budget.left / 2))
        return self._result()

    def _open_record(self, paths: Sequence[Path]) -> Record:
        run = self._run
        request = json.loads(json.dumps({"data": [path.absolute() for path in paths], **self._overrides}, default=str))
        base = run.workspace.folder / "experiments" / f"{base_name(run)}.yaml"
        if self._record_path.exists() and base.exists():
            record = read_record(self._record_path)
            changed = [key for key in request | record.request if request.get(key) != record.request.get(key)]
            if changed and record.members:
                raise WayfanError(f"'{run.name}' was fitted with other {first_few(changed)}. Choose another --name.")
            for member in record.members:
                if member.state == "finished" and not run.workspace.run(member.name).has_checkpoints():
                    member.state, member.cost = "begun", None  # the user has removed it
            if not changed:
                return record
            set_aside([base], base.parent / SET_ASIDE)  # its fit was refused, and is now asked for in another way
        refuse_taken_names(run)
        path, found = init(paths, base_name(run), run.workspace, self._overrides)
        log.info(found.summary(path))
        write_record(self._record_path, record := Record(request))
        return record

    def _plan(self) -> tuple[Schedule, list[str]]:
        """Build the stores, which the jobs then share, and refuse at once if not even one member fits."""
        base, record, budget = self._base, self._record, self._budget
        (training, *_), held_out = open_training(base, folds_of(base)[0])
        fingerprints = fingerprints_of(base, training, held_out or training)
        if record.members and stale_sources(record.fingerprints, fingerprints):
            raise WayfanError(f"The data has changed since '{self._run.name}' was fitted. Choose another --name.")
        record.fingerprints = fingerprints
        asked = self._count_asked()
        recipes = recipes_for(base, training)
        self._stopgaps = {recipe.name for recipe in recipes if recipe.stopgap}
        first = load_experiment(
            base_name(self._run), overrides=recipes[0].keys | dict(self._overrides), folder=base.folder
        )
        with using_threads(1):
            pace = measure_pace(first, 0.2)
        needed = (
            budget.spent + pace.least_seconds + _LEAST_TO_BLEND + PREDICTING * pace.sample_seconds * pace.folds * asked
        )
        if not record.members and needed > budget.seconds:
            raise WayfanError(
                f"{budget.seconds / 60:g} minutes are too short: reading this data, the briefest training and "
                f"predicting take about {needed / 60:.1f}. Give --minutes {2 * needed / 60:.2g} or more."
            )
        places = places_for_small(base.train_params.device, usable_cores(), 1)
        return Schedule(
            self._run, base, recipes, self._overrides, record, budget, len(places), pace.least_seconds
        ), places

    def _count_asked(self) -> int:
        """Count the test's samples. A test that is there must be readable, and `--out` must be a file to write."""
        base = self._base
        try:
            open_source(base, "test")
        except WayfanError as error:
            if self._out:
                raise
            log.warning(f"There will be no submission: {error}")
            self._submission = None
            return 0
        if self._out and base.task.submission.suffix in (".csv", ".parquet"):
            refuse_unwritable(self._out)
        return len(open_split(base, "test"))

    def _note(self, outcome: Outcome, seconds: float, stopper: Stopper) -> None:
        record = self._record
        member = next(member for member in record.members if member.name == outcome.job.name)
        if outcome.result is not None:
            if not record.names("finished"):  # later, longer members would add the error of their pace
                record.overhead = max(outcome.result, 0)
            member.state, member.seconds, member.error = "finished", round(seconds, 1), None
            scores = self._run.workspace.run(member.name).oof.read_metrics()
            gauge = Gauge.of(scores)
            member.cost = self._base.task.metric.sign * scores[gauge.name]
            level = logging.INFO if len(record.names("finished")) <= _MEMBERS_TOLD else logging.DEBUG
            log.log(level, f"{member.name}: {gauge.labelled(scores[gauge.name])}, in {duration(seconds)}.")
        elif outcome.error and stopper.signal is None:
            member.state, member.error = "failed", str(outcome.error) or repr(outcome.error)
            log.warning(f"{member.name} failed, and is left out: {member.error}")
        elif stopper.signal is None:
            log.warning(f"{member.name} ran out of time, and is left out. With more --minutes it goes on.")
        self._save()

    def _blend_first(self) -> None:
        """Make a submission early, and learn how long that takes."""
        began = time.monotonic()
        with using_threads(1):  # the other cores are training
            self._blend(0)
        self._record.first_blend_seconds = time.monotonic() - began
        self._save()
        if self._submission:
            log.info(f"Wrote a first submission, {self._submission}.")

    def _blend(self, search_seconds: float) -> None:
        self._submission = blend(self._run, self._to_blend(), self._out, search_seconds)
        self._save()

    def _to_blend(self) -> list[str]:
        """Name the finished members, less a stopgap that is beaten: few scenes cannot show that it harms a blend."""
        record = self._record
        beaten = {one.name for one in record.members if one.recipe in self._stopgaps and one.cost != record.best()}
        return [name for name in record.names("finished") if name not in beaten]

    def _is_blended(self) -> bool:
        """Say whether the blend, its submission and its report were made from today's members."""
        run, path = self._run, self._submission
        if not (run.is_ensemble and page_path(run.name, run.workspace, None).exists()):
            return False
        members = [(name, run.workspace.run(name).fingerprint()) for name in self._to_blend()]
        if read_blend(run)["members"] != members:
            return False
        return path is None or is_current_submission(path, open_forecaster(run.name, run.workspace), run.workspace)

    def _saved(self, job: Job) -> Job:
        self._save()  # so that the next call knows of this member, whenever this one is killed
        return job

    def _save(self) -> None:
        self._record.seconds = self._budget.spent
        write_record(self._record_path, self._record)

    def _result(self) -> FitResult:
        run = self._run
        metrics = run.oof.read_metrics()
        metric = self._base.task.metric.name
        scores = {name: run.workspace.run(name).oof.read_metrics()[metric] for name in self._record.names("finished")}
        weights = dict.fromkeys(scores, 0.0)
        weights |= zip(self._to_blend(), read_blend(run)["blender"]["weights"], strict=True)
        rows = [{"run": "constant velocity", "score": metrics["baseline"][metric]}]
        for member in self._record.members:
            error = member.error or (None if member.name in scores else "not finished")
            figures = {
                "score": scores.get(member.name),
                "weight": weights.get(member.name),
                "seconds": member.seconds or None,
            }
            rows.append({"run": member.name, **figures, "error": error})
        rows.append({"run": run.name, "score": metrics[metric], "seconds": round(self._record.seconds, 1)})
        report = page_path(run.name, run.workspace, None)
        return FitResult(
            run.name, metrics, self._submission, report, pd.DataFrame(rows), run.workspace.folder.absolute()
        )
