from pathlib import Path

from helpers import metrics, write_examples


def test_the_example_in_the_docs_trains_and_submits(cli, demo, monkeypatch):
    write_examples("mine")
    cli("train", "mine/history_mlp.yaml", "--data", demo)
    cli("train", "constant_velocity", "--data", demo)
    assert metrics("history_mlp")["nll"] < metrics("constant_velocity")["nll"]
    cli("predict", "history_mlp", "--split", "test")
    cli("check", "submissions/history_mlp.csv", "--data", demo)
    assert Path("tensorboard/history_mlp/history_mlp").is_dir()


def test_faults_in_the_file_are_located(cli, tiny):
    flag = "--set=model_params.model_type=own.py"
    assert "own.py, which does not exist" in cli.fails("train", tiny, flag)
    Path("own.py").write_text("import torch\nundefined\n")
    assert "own.py, line 2: NameError" in cli.fails("train", tiny, flag)
    Path("own.py").write_text("from wayfan.models import Model\nclass Cheat(Model):\n    inputs = ('occupancy',)\n")
    assert "shows the future" in cli.fails("train", tiny, flag)
