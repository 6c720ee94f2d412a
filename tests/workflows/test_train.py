import json
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from helpers import checkpoint, files_in, finish, metrics, sets, start
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from wayfan.cli import main
from wayfan.datasets.lyft.demo import write_competition
from wayfan.models.parts import heads


def board(folder="tensorboard/regression_multi_mode/tiny"):
    return EventAccumulator(folder).Reload()


def test_the_three_scripts_go_from_data_to_a_scored_submission(cli, tiny, demo):
    cli("train", "constant_velocity", *sets(data={"root": str(demo), "val_frames": [20, 50, 80, 99, 140]}))
    for command in (
        ["train.py", tiny],
        ["predict.py", tiny, "--split", "test"],
        ["ensemble.py", tiny, "constant_velocity"],
    ):
        outcome = finish(start(*command))
        assert outcome.code == 0, outcome.err
        assert "\r" not in outcome.err  # no progress bars off a terminal
    assert "is valid" in cli("check", "submissions/tiny.csv", "--data", demo).out
    assert "simulated samples" in cli("score", "submissions/tiny.csv", demo / "gt.csv").out
    scores = json.loads(cli("score", "submissions/tiny.csv", demo / "gt.csv", "--json").out)
    assert {"nll", "min_ade", "min_fde", "miss_rate", "samples"} <= scores.keys() <= metrics(tiny).keys()
    assert checkpoint(tiny, "002").keys() >= {"epoch", "model_state_dict", "optimizer_state_dict", "format_version"}


def test_help_imports_nothing_heavy():
    code = "import sys, wayfan.cli; print({'torch', 'numpy', 'numba', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_tensorboard_has_curves_and_pictures(cli, tiny, copy_run):
    copy_run(tiny)
    expected = {"loss/nll", "train/rate", "train/gradient_norm", "train/samples_per_second", "train/data_wait_share"}
    assert set(board().Tags()["scalars"]) >= expected
    assert board().Scalars("val/nll")[-1].value == pytest.approx(checkpoint(tiny)["history"][-1]["nll"])
    assert [picture.step for picture in board().Images("val/predictions")] == [10, 20]


@pytest.mark.parametrize(
    ("loss", "terms"),
    [("wta", {"wta_distance", "wta_confidence"}), ("gaussian", {"gaussian_nll"}), ("laplace", {"laplace_nll"})],
)
def test_each_term_of_each_loss_is_logged(cli, tiny, loss, terms):
    cli("train", tiny, "--max-steps", 4, *sets(model={"loss": loss}))
    assert {tag for tag in board().Tags()["scalars"] if tag.startswith("loss/")} == {
        f"loss/{t}" for t in {*terms, "total"}
    }


def test_validation_keeps_its_period_and_its_size(cli, tiny):
    cli("train", tiny, *sets(train={"nb_epochs": 3, "val_period": 2, "val_epoch_size": 9}))
    history = checkpoint(tiny)["history"]
    assert [entry.get("samples") for entry in history] == [None, 9, 9]
    assert metrics(tiny)["nll"] == min(entry["nll"] for entry in history[1:])


def test_a_finished_run_says_so_and_may_be_given_more_epochs(cli, tiny, copy_run):
    copy_run(tiny)
    before = files_in("checkpoints")
    assert "tiny is finished" in cli("train", tiny).err
    assert files_in("checkpoints") == before
    assert "resuming at step 20" in cli("train", tiny, *sets(train={"nb_epochs": 3})).err
    assert checkpoint(tiny)["epoch"] == 3


def test_other_settings_are_refused_by_name_until_fresh(cli, tiny):
    cli("train", tiny, "--max-steps", 12)
    before, flags = files_in("checkpoints"), [*sets(train={"initial_lr": 0.5}), "--set", "seed=3"]
    assert "seed (was 0, now 3); train_params.initial_lr (was 0.001, now 0.5)" in cli.fails("train", tiny, *flags)
    assert files_in("checkpoints") == before
    cli("train", tiny, *flags, "--fresh", "--max-steps", 1)
    assert checkpoint(tiny)["step"] == 1
    assert set(before.values()) <= set(files_in("checkpoints").values())
    assert not Path("oof/tiny").exists()


def test_data_may_move_but_not_change(cli, tiny, demo):
    cli("train", tiny, "--max-steps", 3)
    cli("train", tiny, "--max-steps", 3, "--data", shutil.copytree(demo, "moved"))
    write_competition(Path("other"), scenes=3, seed=1)
    assert "is not what it trained on" in cli.fails("train", tiny, "--data", "other")
    assert checkpoint(tiny)["step"] == 6


def test_scenes_shared_by_training_and_validation_stop_the_run(cli, tiny):
    message = cli.fails("train", tiny, *sets(data={"val": "scenes/train.zarr"}))
    assert "share 6 scenes" in message
    assert "simulated-0_1600000000123456789" in message


def test_a_filter_unlike_the_test_sets_is_warned_of(cli, tiny):
    assert "warning" not in cli("train", tiny, "--max-steps", 0).err
    outcome = cli("train", tiny, "--name", "other", "--max-steps", 0, *sets(data={"min_history": 10, "min_future": 1}))
    assert "min_future 1, but the test takes those with 0 and 10" in outcome.err


def test_non_finite_losses_are_logged_and_never_saved(cli, tiny, monkeypatch):
    cli("train", tiny, "--max-steps", 3, *sets(train={"epoch_size": 8000}))
    before, forward = files_in("checkpoints"), heads.TrajectoryHead.forward
    monkeypatch.setattr(heads.TrajectoryHead, "forward", lambda self, features, step: forward(self, features / 0, step))
    assert (
        "Skipped 1 of 1 steps" in cli("train", "checkpoints/tiny/experiment.yaml", "--name", "b", "--max-steps", 1).err
    )
    assert all(tensor.isfinite().all() for tensor in checkpoint("b")["model_state_dict"].values())
    assert "Training diverged" in cli.fails("train", tiny, *sets(train={"epoch_size": 8000}))
    assert files_in("checkpoints/tiny").items() <= before.items()


def test_init_from_starts_a_new_run_at_another_raster_size(cli, tiny, copy_run):
    copy_run(tiny)
    flags = sets(train={"init_from": tiny}, raster={"raster_size": [64, 48]})
    taken, total = re.search(
        r"Took (\d+) of (\d+)", cli("train", tiny, "--name", "big", "--max-steps", 0, *flags).err
    ).groups()
    assert taken == total
    source, started = checkpoint(tiny, "best")["ema_state_dict"], checkpoint("big")
    assert (started["step"], started["optimizer_state_dict"]["state"]) == (0, {})
    for name in source.keys() - {"pooling.weights"}:
        assert torch.equal(started["model_state_dict"][name], source[name])
    torch.testing.assert_close(
        started["model_state_dict"]["pooling.weights"].sum((1, 2)), source["pooling.weights"].sum((1, 2))
    )
    shutil.rmtree("checkpoints/tiny")
    cli("train", "big")  # resuming no longer needs the source


def test_compiled_training_saves_plain_checkpoints(cli, tiny, monkeypatch):
    compile_with, graphs = torch.compile, []

    def tracing_only(graph, inputs):  # the real backend needs a C++ compiler, and minutes
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda step, **options: compile_with(step, backend=tracing_only, **options))
    cli("train", tiny, *sets(train={"compile": True}))
    assert len(graphs) == 1
    cli("predict", tiny)


def test_without_a_compiler_it_trains_the_same(cli, tiny, monkeypatch):
    def no_compiler(graph, inputs):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=no_compiler))
    assert "cannot be compiled here" in cli("train", tiny, "--max-steps", 2, *sets(train={"compile": True})).err
    cli("train", tiny, "--max-steps", 2, "--name", "plain")
    torch.testing.assert_close(*(checkpoint(run)["model_state_dict"] for run in (tiny, "plain")), rtol=0, atol=0)


@pytest.mark.parametrize("key", ["decoder_layers", "encoder_layers", "width", "num_heads"])
def test_a_network_too_large_to_build_is_refused(cli, tiny, key):
    message = cli.fails("train", tiny, *sets(model={"model_type": "scene_transformer", key: 1_000_000}))
    assert f"model_params.{key}" in message


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "set-aside"])
def test_a_run_name_stays_inside_its_folder(cli, tiny, name):
    assert "cannot name a run" in cli.fails("train", tiny, "--name", name)


def test_bad_flags_are_usage_errors(tiny):
    with pytest.raises(SystemExit, match="2"):
        main(["train", tiny, "--max-steps", "-1"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer_params": {"betas": [0.9]}}, "Cannot make the optimizer adamw"),
        ({"optimizer_params": {"lr": 1}}, "Set train_params.initial_lr"),
        ({"optimizer": "adamww"}, "Did you mean 'adamw'"),
        ({"batch_size": 1}, "Batch norm needs two samples"),
        ({"device": "cuda:99"}, "PyTorch sees"),
        ({"device": "mps"}, "Choose auto"),
        ({"optimizer": "whitening", "optimizer_params": {"betas": [2, 0.9]}}, "betas must be"),
    ],
)
def test_settings_that_cannot_work_are_messages(cli, tiny, settings, message):
    assert message in cli.fails("train", tiny, *sets(train=settings, raster={"raster_size": 16}))
