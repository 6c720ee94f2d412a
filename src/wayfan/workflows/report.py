"""Write the report on some runs."""

from collections.abc import Sequence
from pathlib import Path

from wayfan.analysis.report.page import MAX_CASES, render
from wayfan.core.errors import WayfanError
from wayfan.core.files import write_bytes
from wayfan.runs.opening import open_together
from wayfan.runs.run import Workspace
from wayfan.workflows.open_run import evaluate

MAX_RUNS = 16
_MAX_STEM = 100


def write_report(names: Sequence[str], workspace: Workspace, data: Path | None, out: Path | None) -> Path:
    runs = list({run.name: run for run in open_together(names, workspace, data)}.values())
    if len(runs) > MAX_RUNS:
        raise WayfanError(f"A report holds up to {MAX_RUNS} runs, not {len(runs)}. wayfan leaderboard lists them all.")
    stem = "+".join(run.stem for run in runs)
    if len(stem) > _MAX_STEM:
        stem = f"{runs[0].stem}+{len(runs) - 1}-more"
    path = page_path(stem, workspace, out)
    write_bytes(path, render([evaluate(run, MAX_CASES) for run in runs]).encode(errors="replace"))
    return path


def page_path(stem: str, workspace: Workspace, out: Path | None) -> Path:
    path = out or workspace.folder / "reports" / f"{stem}.html"
    if path.is_dir():
        raise WayfanError(f"{path} is a folder. Give --out a file's name, as in {path / 'report.html'}.")
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise WayfanError(f"{path} is not a page, and would be lost. Give --out a name that ends in .html.")
    return path
