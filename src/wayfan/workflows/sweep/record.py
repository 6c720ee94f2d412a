"""A sweep's folder, `sweeps/RUN`: the starting experiment, and a small file for each trial.

Each file is replaced whole, by the one process that runs that trial. So a kill loses nothing.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_stored, write_stored
from wayfan.core.staleness import Fingerprints, stale_sources
from wayfan.experiment.changes import changes_to_result
from wayfan.experiment.kept import KeptSettings, Origin
from wayfan.experiment.schema import Experiment
from wayfan.runs.run import SET_ASIDE, Run, Workspace
from wayfan.training.checkpoints import set_aside

log = logging.getLogger(__name__)


class Trial(BaseModel):
    number: int  # from 1, which is the starting experiment
    settings: dict[str, Any]  # by dotted key
    state: Literal["running", "finished", "pruned", "failed"] = "running"
    curve: dict[int, float] = {}  # validation scores, by the percentage of the training that was done
    score: float | None = None
    error: str | None = None
    starts: int = 0  # since it last finished an epoch or was stopped cleanly


@dataclass(frozen=True)
class SweepRecord:
    name: str
    workspace: Workspace

    @property
    def folder(self) -> Path:
        return self.workspace.folder / "sweeps" / self.name

    @property
    def lock(self) -> Path:
        return self.folder.parent / ".locks" / f"{self.name}.lock"

    @property
    def experiment_path(self) -> Path:
        return self.folder / "experiment.yaml"

    @property
    def stop_file(self) -> Path:
        return self.folder / "STOP"

    def run(self, number: int) -> Run:
        return Run(f"{self.name}_trial{number:03d}", self.workspace)

    @property
    def settings(self) -> KeptSettings:
        return KeptSettings(self.folder, self.workspace.folder)

    def experiment(self, changes: Mapping[str, Any]) -> Experiment:
        return self.settings.load(None, changes)

    def trials(self) -> list[Trial]:
        trials = []
        for path in sorted(self.folder.glob("trial[0-9][0-9][0-9].json")):
            try:
                trials.append(Trial.model_validate(read_stored("trial", path)))
            except ValidationError:
                raise WayfanError(f"{path} is not the record of a trial. Restore it, or delete it.") from None
        return trials

    def save(self, trial: Trial) -> None:
        write_stored("trial", self.folder / f"trial{trial.number:03d}.json", trial.model_dump())

    def begin(self, start: Experiment, origin: Origin, fingerprints: Fingerprints) -> None:
        """Refuse settings under which new trials could not be compared with those that it has."""
        if self.trials():
            kept = self.experiment({})
            differences = changes_to_result(kept, start) or changes_to_result(start, kept)
            if kept.sweep_params.space != start.sweep_params.space:
                differences.append("sweep_params.space")
            if stale_sources(read_stored("sweep", self.folder / "sweep.json")["fingerprints"], fingerprints):
                differences.append("the data")
            if differences:
                raise WayfanError(
                    f"The sweep '{self.name}' was begun with other settings: {'; '.join(differences)}. "
                    "Restore them, choose another --name, or set the old sweep aside with --fresh."
                )
        self.settings.keep(start, origin, sweep_params=start.sweep_params.model_dump(mode="json"))
        write_stored("sweep", self.folder / "sweep.json", {"fingerprints": fingerprints})
        self.stop_file.unlink(missing_ok=True)

    def runs(self) -> list[Run]:
        numbered = ((run, run.name.removeprefix(f"{self.name}_trial")) for run in self.workspace.runs())
        return [run for run, number in numbered if number.isdecimal() and run == self.run(int(number))]

    def set_aside(self) -> None:
        for run in self.runs():
            run.set_aside()
        if self.folder.exists():
            log.info(f"Moved {self.folder} to {set_aside([self.folder], self.folder.parent / SET_ASIDE) / self.name}.")


def sweeps_by_trial(workspace: Workspace) -> dict[str, str]:
    """Name the sweep of each run that is a trial."""
    names = (path.parent.name for path in workspace.folder.glob("sweeps/*/sweep.json"))
    return {run.name: name for name in names for run in SweepRecord(name, workspace).runs()}
