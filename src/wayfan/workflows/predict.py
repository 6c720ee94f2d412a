"""What predict.py writes, for a trained run and an ensemble alike."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json, write_json
from wayfan.core.forecast import Forecast
from wayfan.experiment.schema import Experiment
from wayfan.experiment.splits import open_split
from wayfan.forecasts.joining import match_rows
from wayfan.forecasts.oof import read_oof, read_provenance
from wayfan.runs.members import EnsembleMember
from wayfan.runs.oof import BEST, predict_test, refresh_oof, trained_folds, write_submission
from wayfan.runs.predictor import CheckpointChoice
from wayfan.runs.run import METRICS_VERSION, TEST_METRICS, Run
from wayfan.training.distributed.ranks import SOLO, Ranks
from wayfan.training.inference import truth_of
from wayfan.workflows.submissions import score_with_subsets


def validate(
    run: Run, data: Path | None, choice: CheckpointChoice, out: Path | None, ranks: Ranks = SOLO
) -> dict[str, Any]:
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


def submit(
    run: Run, data: Path | None, choice: CheckpointChoice, out: Path | None, ranks: Ranks = SOLO
) -> tuple[Path, dict[str, Any] | None]:
    """The submission; and, on the first rank, its scores if the test split has labels."""
    experiment = run.experiment(data)
    path = out or run.submission(experiment, choice.variant)
    write = partial(_write_and_score, run, experiment, choice, path)
    if _is_ensemble(run, choice):
        return path, ranks.on_first(lambda: write(EnsembleMember(run, data).test_chunks()))
    forecasts = (batch.forecast for batch in predict_test(run, experiment, choice, ranks))
    return path, ranks.consume_on_first(forecasts, write)


def _write_and_score(
    run: Run, experiment: Experiment, choice: CheckpointChoice, path: Path, forecasts: Iterable[Forecast]
) -> dict[str, Any] | None:
    samples = open_split(experiment, "test")
    truth = truth_of(samples.batch(samples.evenly_spaced(), inputs=()))
    if not truth.valid.any():
        write_submission(path, experiment, forecasts)
        return None
    parts = list(map(experiment.format.as_submitted, forecasts))
    write_submission(path, experiment, parts)
    forecast = Forecast.concatenate(parts)
    forecast = forecast.take(match_rows(forecast, truth, str(path), "the test split"))
    scores = score_with_subsets(forecast, truth, experiment.format)
    scores |= {"data": samples.store.fingerprint, "simulated": samples.store.simulated}
    write_json(run.oof / choice.variant / TEST_METRICS, {**scores, "format_version": METRICS_VERSION})
    return scores


def _ensemble_scores(run: Run, data: Path | None) -> dict[str, Any]:
    experiment = run.experiment(data)
    EnsembleMember(run, data).members()
    if not run.oof_files():
        raise WayfanError(f"The ensemble '{run.name}' has no held-out forecasts, as one of its members has none.")
    split = open_split(experiment, "train" if experiment.data_params.folds else "val")
    if read_provenance(run.oof_files()[0]).data != split.store.fingerprint:
        raise WayfanError(f"The ensemble '{run.name}' was fitted on other data. Run ensemble.py with this --data.")
    return read_json(run.metrics_path())


def _is_ensemble(run: Run, choice: CheckpointChoice) -> bool:
    if run.blend_path.exists() and choice != BEST:
        raise WayfanError(
            f"'{run.name}' is an ensemble of its members' best checkpoints: --epoch and --tta do not apply."
        )
    return run.blend_path.exists()
