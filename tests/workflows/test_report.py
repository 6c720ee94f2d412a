"""Opening runs, and what is made from them: the report and the ONNX file."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import Page, metrics, samples_of, scene, sets, track

import wayfan
from wayfan import analysis
from wayfan.analysis.evaluation import Evaluation, Part
from wayfan.analysis.report.page import render
from wayfan.core.errors import WayfanError
from wayfan.metrics.scores import figure
from wayfan.tasks.baseline import constant_velocity
from wayfan.training.inference import truth_of

BASELINE = sets(model={"model_type": "constant_velocity"}, train={"batch_size": 512})


def test_the_report_is_one_offline_file_with_the_runs_own_scores(cli, tiny, copy_run):
    copy_run(tiny)
    cli("train", tiny, "--name", "other", *BASELINE)
    cli("ensemble", tiny, "other", "--name", "blend", "--weights", "1,1")
    assert "Wrote reports/tiny+blend.html" in cli("report", tiny, "blend", tiny).out
    page = Page(Path("reports/tiny+blend.html").read_text())
    scores = {figure(metrics(run)["nll"], "nll") for run in (tiny, "blend", "other")}  # `other` is the baseline
    assert scores <= set(page.texts)
    assert any("simulated cases" in text for text in page.texts)
    assert page.tags.count("img") == 4 + 2 * 2
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    with pytest.raises(WayfanError, match="no network of its own"):
        analysis.plot_attention(wayfan.open_run("blend"), 0)
    assert "Did you mean 'tiny'" in cli.fails("report", "tinny")
    assert "is a folder" in cli.fails("report", tiny, "--out", "reports")


def test_a_page_of_some_cases_has_the_scores_of_all(cli, tiny, copy_run, monkeypatch):
    copy_run(tiny)
    monkeypatch.setattr("wayfan.workflows.report.MAX_CASES", 20)
    cli("report", tiny)
    text = Path("reports/tiny.html").read_text()
    scores = metrics(tiny)
    assert {figure(found["nll"], "nll") for found in (scores, scores["baseline"])} <= set(Page(text).texts)
    assert "of 20 evenly spaced ones" in text
    assert text.index("<img") < text.index("<h3>Scores")


def test_names_from_the_data_stay_text_and_other_cases_are_kept_apart():
    name, track_id = "</td><script>alert(1)</script> {{ 7 * 7 }}", r'"><img src=x onerror=alert(1)> $\frac$'
    samples = samples_of(scene(track(track_id, range(60), np.outer(np.arange(60.0), (1, 0)) ** 1.1), name=name))
    runs = []
    for numbers in (np.array([0, 5]), np.array([6])):
        forecast, truth = constant_velocity(samples, numbers), truth_of(samples.batch(numbers, []))
        runs.append(
            Evaluation(f"run{len(runs)}", "<b>", "nll", forecast, forecast, truth, [Part(None, samples, numbers)])
        )
    page = Page(render(runs))
    assert {name, track_id, "<b>"} <= set(page.texts)
    assert not {"script", "b"} & set(page.tags)
    assert "x" not in page.addresses
    assert page.tags.count("section") == 2


def test_a_run_with_folds_is_opened_and_exported_fold_by_fold(cli, tiny):
    flags = sets(data={"folds": 2, "min_history": 150, "val_frames": None}, train={"nb_epochs": 1, "batch_size": 80})
    cli("train", tiny, *flags)
    run, oof = wayfan.open_run(tiny), pd.concat(pd.read_parquet(f"oof/tiny/fold{fold}.parquet") for fold in (0, 1))
    columns = ["scene_id", "track_id", "timestamp", "fold"]
    assert run.cases[columns].to_numpy().tolist() == oof[columns].to_numpy().tolist()
    assert run.cases["nll"].mean() == pytest.approx(metrics(tiny)["nll"])
    assert list(analysis.mode_usage(run).index) == [(fold, mode) for fold in (0, 1) for mode in range(3)]
    few = wayfan.open_run(tiny, limit=20)
    assert 18 <= len(few) == len(few.cases.merge(run.cases)) <= 20

    assert "export each with --fold N" in cli.fails("export", tiny)
    cli("export", tiny, "--fold", 1)
    session = onnxruntime.InferenceSession("exports/tiny-fold1.onnx")
    assert [path.name for path in Path("exports").iterdir()] == ["tiny-fold1.onnx"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["wayfan"])["step_seconds"] == 0.1
    modes, log_confidence = session.run(None, dict(run.parts[1].samples.batch(range(5)).inputs))
    theirs = run.forecast.take(len(run.parts[0].numbers) + np.arange(5))
    np.testing.assert_allclose(modes, theirs.modes, atol=1e-4)
    np.testing.assert_allclose(np.exp(log_confidence), theirs.confidence, atol=1e-5)
    assert "has folds 0 to 1" in cli.fails("export", tiny, "--fold", 2)


def test_an_oof_file_of_other_samples_is_never_drawn_on_these(cli, tiny):
    for name, frames in {"a": [50], "b": [50], "elsewhen": [51]}.items():
        cli("train", tiny, "--name", name, *BASELINE, *sets(data={"val_frames": frames}))
    cli("predict", "elsewhen")
    cli("ensemble", "a", "b", "--name", "blend", "--weights", "1,1")
    shutil.copy("oof/elsewhen/val.parquet", "oof/blend/val.parquet")
    assert "oof/blend/val.parquet was replaced" in cli.fails("report", "blend")


def test_occupancy_and_attention_come_from_the_models_that_have_them(cli, tiny):
    short = sets(train={"nb_epochs": 1, "epoch_size": 16}, data={"val_frames": [50]})
    for model_type in ("segmentation", "attention", "scene_transformer"):
        cli("train", tiny, "--name", model_type, *short, *sets(model={"model_type": model_type}))
    maps, attending = wayfan.open_run("segmentation"), wayfan.open_run("attention")
    titles = [ax.get_title() for ax in analysis.plot_occupancy(maps, 0).axes if ax.images]
    assert titles == [f"case 0, in {seconds} s" for seconds in range(1, 6)]
    assert analysis.plot_attention(attending, 0).axes[0].images
    assert "agents" in analysis.plot_attention(wayfan.open_run("scene_transformer"), 0).axes[0].get_title()
    with pytest.raises(WayfanError, match="no attention to show"):
        analysis.plot_attention(maps, 0)
    with pytest.raises(WayfanError, match="draws no occupancy maps"):
        analysis.plot_occupancy(attending, 0)
