"""Write the report on some runs."""

from collections.abc import Sequence
from pathlib import Path

from wayfan.analysis.report.page import render
from wayfan.core.errors import WayfanError
from wayfan.core.files import write_bytes
from wayfan.runs.run import Run
from wayfan.workflows.open_run import open_run

REPORTS = Path("reports")
MAX_RUNS = 16
_MAX_STEM = 100


def write_report(names: Sequence[str], data: Path | None, out: Path | None) -> Path:
    runs = list(dict.fromkeys(Run.existing(name).name for name in names))
    if len(runs) > MAX_RUNS:
        raise WayfanError(f"A report holds up to {MAX_RUNS} runs, not {len(runs)}. wayfan leaderboard lists them all.")
    stem = "+".join(runs)
    path = out or REPORTS / f"{stem if len(stem) <= _MAX_STEM else f'{runs[0]}+{len(runs) - 1}-more'}.html"
    if path.is_dir():
        raise WayfanError(f"{path} is a folder. Give --out a file's name, as in {path / 'report.html'}.")
    write_bytes(path, render([open_run(run, data) for run in runs]).encode(errors="replace"))
    return path
