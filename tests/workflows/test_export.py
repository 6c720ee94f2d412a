"""`wayfan export` for what is more than one network with a trajectory head."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import sets
from plays import write_competition

import wayfan
from wayfan.ensembling.stack import Stack
from wayfan.forecasts.mixture import reduce_modes
from wayfan.models.parts.occupancy_paths import BANDS, SECTORS

SHORT = sets(data={"val_frames": [50]}, train={"total_steps": 2}, model={"future_num_frames": 10})
ONE_STEP = {"total_steps": 1, "batch_size": 8, "optimizer": "sgd"}
STEADY = sets(model={"model_type": "constant_velocity"})
MLP = sets(model={"model_type": "social_mlp"})


def in_onnx(name):
    """The graph's modes and confidences for the held-out samples, with inputs built as its metadata says."""
    session = onnxruntime.InferenceSession(f"exports/{name}.onnx")
    facts = json.loads(session.get_modelmeta().custom_metadata_map["wayfan"])
    feed = {}
    for run, own in facts.get("members", {name: facts}).items():
        samples = wayfan.open_split(wayfan.load_experiment(f"checkpoints/{run}/experiment.yaml"), "val")
        inputs = samples.batch(range(len(samples))).inputs
        feed |= {theirs: inputs[key] for key, theirs in own["inputs"].items()}
    modes, log_confidence = session.run(None, feed)
    return modes, np.exp(log_confidence), set(feed)


def test_a_segmentation_run_gives_the_paths_that_predict_reduces(cli, tiny):
    cli("train", tiny, *SHORT, *sets(model={"model_type": "segmentation"}))
    outcome = cli("export", tiny)
    assert "not reduced" in outcome.err
    assert "median sample" in outcome.out
    modes, confidence, _ = in_onnx(tiny)
    assert modes.shape[1] == BANDS * SECTORS
    gaps = np.abs(reduce_modes(modes, confidence, 3, "gmm")[0] - wayfan.open_run(tiny).forecast.modes)
    assert np.median(gaps.max((1, 2, 3))) < 1e-3


def test_nested_ensembles_of_members_that_differ_in_inputs_and_modes(cli, tiny):
    members = {
        "steady": STEADY,
        "near": [*MLP, *sets(model={"num_modes": 2}, vector={"radius": 5})],
        "far": MLP,  # its inputs have the shapes of near's, and other contents
    }
    for name, flags in members.items():
        cli("train", tiny, "--name", name, *SHORT, *flags)
    cli("ensemble", "steady", "near", "--name", "inner", "--method", "gmm", "--weights", "1,3")
    cli("ensemble", "inner", "far", "--name", "outer", "--method", "gmm", "--weights", "4,1")
    assert "pooled (inner 0.8, far 0.2)" in cli("export", "outer").err
    modes, confidence, inputs = in_onnx("outer")
    assert {"agent_state", "all_agents_state", "far/all_agents_state"} <= inputs
    assert "near/agent_state" not in inputs
    own = [wayfan.open_run(name).forecast for name in members]
    np.testing.assert_allclose(modes, np.concatenate([part.modes for part in own], 1), atol=1e-4)
    shares = [part.confidence * share for part, share in zip(own, (0.2, 0.6, 0.2), strict=True)]
    np.testing.assert_allclose(confidence, np.concatenate(shares, 1), atol=1e-5)
    assert "--fold does not apply" in cli.fails("export", "outer", "--fold", 0)


@pytest.mark.parametrize("method", ["stack", "gmm"])
def test_a_stack_and_a_blend_to_one_mode_are_reproduced(cli, tiny, monkeypatch, method):
    monkeypatch.setattr(Stack, "training_plan", Stack.training_plan.model_copy(update={"epoch_size": 512}))
    monkeypatch.setattr("wayfan.workflows.ensemble.MAX_ROWS_TO_STACK", 512)
    one_mode = sets(data={"metric": "rmse"}) if method == "gmm" else []
    for seed in (0, 1):
        cli("train", tiny, "--name", seed, f"--set=seed={seed}", *SHORT, *MLP, *one_mode)
    cli("ensemble", 0, 1, "--name", "blend", "--method", method, *(["--weights", "1,3"] if one_mode else []))
    assert "pooled" not in cli("export", "blend").err
    modes, confidence, _ = in_onnx("blend")
    wanted = wayfan.open_run("blend").forecast
    torch.testing.assert_close(
        (modes, confidence), (wanted.modes, wanted.confidence), atol=1e-4, rtol=0, check_dtype=False
    )


def test_a_table_s_features_are_inputs_too(cli):
    write_competition()
    cli("train", "nfl", "--data", "data", "--fold", 0, *MLP, *sets(data={"folds": 2}, train=ONE_STEP))
    assert "all_agents_categories" in cli("export", "nfl").out


def test_a_file_among_the_members_is_refused(cli, tiny):
    cli("train", tiny, *SHORT, *STEADY)
    cli("predict", tiny, "--split", "test", "--out", "theirs.csv")
    cli("ensemble", tiny, "theirs.csv", "--name", "blend", "--weights", "1,1")
    assert "'theirs.csv' is a file of forecasts, with no network" in cli.fails("export", "blend")
