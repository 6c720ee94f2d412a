"""What predict.py writes, for a trained run and an ensemble alike."""

from functools import partial
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json
from wayfan.formats.oof import read_oof, read_provenance
from wayfan.training.ranks import SOLO, Ranks
from wayfan.workflows.members import EnsembleMember
from wayfan.workflows.predict import BEST, predict_test, refresh_oof, trained_folds, write_submission
from wayfan.workflows.predictor import Choice
from wayfan.workflows.runs import Run
from wayfan.workflows.splits import open_split


def validate(run: Run, data: Path | None, choice: Choice, out: Path | None, ranks: Ranks = SOLO) -> dict[str, Any]:
    """Forecast the held-out samples into oof/, and also to `out` as a submission. Returns their scores."""
    experiment = run.experiment(data)
    if _is_ensemble(run, choice):
        metrics = ranks.on_first(lambda: _ensemble_scores(run, data))
    else:
        metrics = refresh_oof(run, experiment, trained_folds(run, experiment), choice, ranks)
    if out is not None:
        forecasts = (forecast for path in run.oof_files(choice.variant) for forecast, _ in read_oof(path))
        ranks.on_first(lambda: write_submission(out, experiment, forecasts))
    return metrics


def submit(run: Run, data: Path | None, choice: Choice, out: Path | None, ranks: Ranks = SOLO) -> Path:
    experiment = run.experiment(data)
    path = out or run.submission(experiment, choice.variant)
    if _is_ensemble(run, choice):
        ranks.on_first(lambda: write_submission(path, experiment, EnsembleMember(run, data).test_chunks()))
    else:
        forecasts = (batch.forecast for batch in predict_test(run, experiment, choice, ranks))
        ranks.consume_on_first(forecasts, partial(write_submission, path, experiment))
    return path


def _ensemble_scores(run: Run, data: Path | None) -> dict[str, Any]:
    experiment = run.experiment(data)
    EnsembleMember(run, data).members()
    if not run.oof_files():
        raise WayfanError(f"The ensemble '{run.name}' has no held-out forecasts, as one of its members has none.")
    split = open_split(experiment, "train" if experiment.data_params.folds else "val")
    if read_provenance(run.oof_files()[0]).data != split.store.fingerprint:
        raise WayfanError(f"The ensemble '{run.name}' was fitted on other data. Run ensemble.py with this --data.")
    return read_json(run.metrics_path())


def _is_ensemble(run: Run, choice: Choice) -> bool:
    if run.blend_path.exists() and choice != BEST:
        raise WayfanError(
            f"'{run.name}' is an ensemble of its members' best checkpoints: --epoch and --tta do not apply."
        )
    return run.blend_path.exists()
