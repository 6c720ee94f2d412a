"""The public names, the commands' flags and the experiments' values. More may be added; none may go or change."""

import inspect
import subprocess
import sys
from dataclasses import fields
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

import wayfan
from wayfan import analysis
from wayfan.cli import main
from wayfan.models import Layout, ModelParams

REPOSITORY = Path(__file__).parents[2]
NAMES = {
    "wayfan": "load_experiment open_split open_run load_predictor WayfanError",
    "wayfan.models": "Layout Model ModelParams Tensors TrajectoryHead",
    "wayfan.analysis": """Evaluation describe_samples scores by_horizon by_slice worst_cases typical_cases compare
        calibration mode_usage plot_scene plot_gallery animate_scene plot_raster plot_vectors plot_occupancy
        plot_attention plot_learning plot_horizon plot_slices plot_calibration plot_pairs plot_samples""",
}
CALLABLES = [
    *(f"wayfan:{name}" for name in NAMES["wayfan"].split()[:-1]),
    *(f"wayfan.analysis:{name}" for name in NAMES["wayfan.analysis"].split()[1:]),
    *(f"wayfan.models:{name}" for name in ("Layout", "Model", "TrajectoryHead", "TrajectoryHead.forward")),
    *(f"wayfan.models:Model.{name}" for name in ("inputs_for", "loss", "predict", "rate_multipliers", "group_scores")),
    "wayfan.models:Model.load_pretrained",
    "wayfan.cli:main",
]

LAUNCH = "--master_addr h --master-addr h --master_port 1 --master-port 1 --world_size 2 --world-size 2 --rank 0"
LAUNCH += " --local_rank 0 --local-rank 0"
COMMANDS = [
    f"train e --data d --name n --set a=1 --set b=2 --fold 0 --fresh --max-steps 1 --max-duration 0.5 {LAUNCH}",
    "train e --fold all --continue-epoch 1 --enable_gavel_iterator --checkpoint_dir d --total_steps 9",
    "train e --enable-gavel-iterator --checkpoint-dir d --total-steps 9",
    f"predict r --split val --split test --epoch 8,9 --epoch best --epoch last --data d --out f --tta {LAUNCH}",
    "ensemble a b c --name n --data d --out f --weights 1,0.5,0 --no-labels",
    "ensemble a b --method paired --method gmm --method kmeans --method set_transformer --method stack",
    f"search e --data d --name n --set a=1 --fresh --max-steps 1 --max-duration 1 {LAUNCH}",
    f"adapt r --method finetune --method matching --fold 0 --data d --set a=1 --fresh --max-duration 1 {LAUNCH}",
    "adapt r --json --shots 1 --episodes 2 --split val --split test --tracks t --name n",
    "check s --data d",
    "demo d --scenes 3 --seed 1",
    "export r --fold 0 --data d --out f",
    "init a b --name n --set a=1",
    "leaderboard --json",
    "report a b --data d --out f",
    "score s t --json --units m --units cm --units mm --units km --units ft --units yd --units degrees",
]

BUNDLED = """av2_raster av2_vector constant_velocity demo demo_vector ethucy ethucy_adapt ethucy_matching ethucy_search
    ethucy_small lyft_contrastive_raster lyft_efficientnet_b5 lyft_finetune lyft_small_attention lyft_small_aux_out
    lyft_small_constant_velocity lyft_small_contrastive lyft_small_emb lyft_small_i4x lyft_small_other_agents
    lyft_small_raster lyft_small_segmentation lyft_small_segmentation_and_regression lyft_small_social_mlp
    lyft_small_vector lyft_small_with_masks lyft_xception41 lyft_xception41_16_modes lyft_xception65 lyft_xception71"""


@pytest.mark.parametrize("module", NAMES)
def test_names(module):
    names, package = NAMES[module].split(), import_module(module)
    assert set(names) <= set(package.__all__)
    assert not [name for name in names if inspect.ismodule(getattr(package, name))]


def test_other_names(release):
    from wayfan.simulation.town import JUNCTIONS

    release.check("junctions", [[junction.centre.real, junction.centre.imag] for junction in JUNCTIONS])
    assert isinstance(wayfan.__version__, str)
    with pytest.raises(wayfan.WayfanError):
        wayfan.load_experiment("no_such_experiment")


def assert_takes_the_same_calls(release, label, function):
    """Old parameters keep their names, places and defaults. New ones are optional."""
    new = [[own.name, own.kind.name, repr(own.default)] for own in inspect.signature(function).parameters.values()]
    old = release.recall(label, new)
    by_place = [entry for entry in old if entry[1] != "KEYWORD_ONLY"]
    assert new[: len(by_place)] == by_place
    assert all(entry in new for entry in old)
    added = [entry for entry in new if entry not in old and not entry[1].startswith("VAR_")]
    assert repr(inspect.Parameter.empty) not in [default for _, _, default in added]


@pytest.mark.parametrize("place", CALLABLES)
def test_signatures(release, place):
    module, name = place.split(":")
    assert_takes_the_same_calls(release, "parameters", reduce(getattr, name.split("."), import_module(module)))


def test_what_a_users_model_builds_on(release):
    release.check("keys, as a subclass may use any other name", sorted(ModelParams.model_fields))
    assert [field.name for field in fields(Layout)][:4] == ["window", "raster", "vector", "step_seconds"]


def test_what_the_functions_return(release, stored):
    run, other = wayfan.open_run("first"), wayfan.open_run("second")
    assert isinstance(run, analysis.Evaluation)
    samples = wayfan.open_split(wayfan.load_experiment("table"), "val")
    assert_takes_the_same_calls(release, "batch", samples.batch)
    assert_takes_the_same_calls(release, "predict", wayfan.load_predictor("first").predict)
    arrays = [run.forecast.modes, run.forecast.confidence, run.truth.target, run.truth.valid]
    release.check("arrays", [array[0] for array in [*arrays, run.baseline.forecast.modes]], 1e-3)
    frames = {name: getattr(run, name) for name in ("cases", "errors", "curves")}
    for name in ("scores", "by_horizon", "worst_cases", "typical_cases", "calibration", "mode_usage"):
        frames[name] = getattr(analysis, name)(run)
    frames["by_slice"] = analysis.by_slice(run, "turning")
    frames["compare"] = analysis.compare(run, other)
    frames["describe_samples"] = analysis.describe_samples(samples)
    release.check("columns", {name: dict.fromkeys(frame.columns, True) for name, frame in frames.items()})


@pytest.mark.parametrize("line", COMMANDS, ids=[line[:32] for line in COMMANDS])
def test_flags(capsys, line):
    """Nothing runs: argparse reads the whole line, and then lists all that it does not know."""
    with pytest.raises(SystemExit):
        main([*line.split(), "--no-such-flag"])
    assert capsys.readouterr().err.strip().endswith(": --no-such-flag")


@pytest.mark.parametrize(
    ("start", "flag"),
    [
        ("-m wayfan", "--version"),
        ("train.py", "--continue-epoch"),
        ("predict.py", "--tta"),
        ("ensemble.py", "--method"),
    ],
)
def test_ways_to_start(start, flag):
    command = [sys.executable, *start.split(), "--help"]
    assert flag in subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", BUNDLED.split())
def test_bundled_experiments(release, name):
    release.check("values", wayfan.load_experiment(name).model_dump(mode="json"))


@pytest.mark.parametrize("data_format", ["lyft", "av2", "ethucy", "table"])
def test_defaults(release, data_format):
    Path("bare.yaml").write_text(f"data_params: {{format: {data_format}}}")
    release.check("values", wayfan.load_experiment("bare.yaml").model_dump(mode="json"))
