import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import metrics, sets

from wayfan.cli import main
from wayfan.cli.blend_report import fit_report
from wayfan.cli.parser import GROUPS
from wayfan.core.progress import Countdown, Progress, reporting, say
from wayfan.core.registry import modules_in
from wayfan.core.terminal import table
from wayfan.metrics.scores import figure
from wayfan.metrics.wording import Gauge
from wayfan.workflows.fit.fit import FitResult

ODD = "[red]:smile:[/x]\x1b[2J"


@pytest.fixture(autouse=True)
def _usual_width(monkeypatch):
    monkeypatch.delenv("WAYFAN_COLUMNS")
    monkeypatch.setattr("os.get_terminal_size", lambda *_: os.terminal_size((180, 50)))
    monkeypatch.setenv("FORCE_COLOR", "1")


def assert_plain(text):
    assert max(map(len, text.splitlines())) <= 100
    assert not re.search("[\x1b\r]", text)


def test_commands_fit_the_width_keep_names_as_text_and_score_in_the_datas_unit(cli):
    scene, track, time = np.indices((10, 2, 40)).reshape(3, -1)
    rows = {"scene": scene, "track": track, "time_s": time / 2, "x_ft": (scene + 1) * time**2 / 20, "y_ft": 30 * track}
    pd.DataFrame(rows | {"type": ODD}).to_csv("tracks.csv", index=False)
    found = cli("init", "tracks.csv", "--name", "own", *sets(data={"split_by": "scene"}))
    assert r"[red]:smile:[/x]\x1b[2" in found.out
    trained = cli("train", "own", *sets(model={"model_type": "constant_velocity"}))
    predicted = cli("predict", "own", "--out", "val.csv")
    scored = cli("score", "val.csv", "oof/own/val.parquet")
    ranked = cli("leaderboard")
    feet = figure(metrics("own")["min_ade"] / 0.3048, "min_ade")
    assert re.search(rf"\nEpoch 1: .*minADE +{feet} ft +baseline {feet} ft +after", trained.err)
    assert f"minADE {feet} ft" in predicted.out
    assert f"minADE {feet} ft" in scored.out
    assert re.search(rf"minADE \(ft\).*\nown +constant_velocity +{feet}", ranked.out)
    in_metres = json.loads(cli("score", "val.csv", "oof/own/val.parquet", "--json").out)["min_ade"]
    assert in_metres == pytest.approx(metrics("own")["min_ade"], rel=1e-4)
    for outcome in (found, trained, predicted, scored, ranked, cli("leaderboard", "--verbose")):
        assert_plain(outcome.out + outcome.err)
    assert_plain(cli.fails("train", "own", "--set", f"train_params.optimizer={'a word ' * 30}"))
    assert "minFDE" not in trained.err
    assert (
        "minFDE" in cli("train", "own", "--fresh", "--verbose", "--set=model_params.model_type=constant_velocity").err
    )


def test_init_shows_what_asks_nothing_of_the_user_only_if_asked(cli):
    scene, time = np.indices((10, 40)).reshape(2, -1)
    pd.DataFrame({"scene": scene, "track": 0, "time": time, "x": time, "y": scene}).to_csv("tracks.csv", index=False)
    detail = "The unit of time is not in the data"
    assert detail not in cli("init", "tracks.csv", "--name", "own").out
    assert detail in cli("init", "tracks.csv", "--name", "own", "--verbose").out
    assert detail in Path("experiments/own.yaml").read_text()


def test_a_wide_table_wraps_its_widest_cells_and_loses_nothing():
    text = table([("run", "score"), ("n" * 150, "12.345"), (ODD, "1")])
    assert_plain(text)
    assert text.count("n") == 151
    assert "12.345" in text
    assert r"[red]:smile:[/x]\x1b[2J" in text


def test_a_fit_with_many_members_lists_those_of_most_weight():
    members = [{"run": f"fit_{number}", "score": 2, "weight": number / 496, "seconds": 9} for number in range(32)]
    board = pd.DataFrame([{"run": "constant velocity", "score": 3}, *members, {"run": "fit", "score": 1}])
    scores = {"metric": "ade", "samples": 5, "simulated": True}
    lines = fit_report(FitResult("fit", scores, None, Path("fit.html"), board, Path()))[0].splitlines()
    assert [line.split()[0] for line in lines[2:-2]] == [f"fit_{number}" for number in range(20, 32)]
    assert [line.split() for line in lines[-2:]] == [["20", "more", "members", "0.38"], ["fit", "(blend)", "1.000"]]


def test_bars_are_drawn_on_a_terminal_only(monkeypatch, capsys):
    def work():
        with reporting(), Countdown("Waiting", 60, 0), Progress(ODD, 4, "steps") as bar:
            bar.advance()
            say("a result")

    monkeypatch.setenv("TERM", "xterm")
    work()
    assert capsys.readouterr() == ("a result\n", "")
    monkeypatch.setattr("sys.stderr", terminal := type("Terminal", (io.StringIO,), {"isatty": lambda _: True})())
    work()
    assert capsys.readouterr().out == "a result\n"
    assert all(words in terminal.getvalue() for words in ("Waiting", r"[red]:smile:[/x]\x1b[2J", "1/4 steps"))
    assert terminal.getvalue().endswith("\x1b[2K")  # the last bar is erased


def test_help_groups_every_command_with_the_main_ones_first(capsys):
    commands = [name for names in GROUPS.values() for name in names]
    assert sorted(commands) == sorted(modules_in("wayfan.cli.commands"))
    for command in ([], *([name] for name in commands)):
        with pytest.raises(SystemExit):
            main([*command, "--help"])
    text = capsys.readouterr().out
    assert_plain(text)
    assert re.findall(r"^  (\w+)  ", text, re.MULTILINE)[:4] == ["fit", "train", "predict", "ensemble"]


@pytest.mark.parametrize(
    ("scores", "value", "written"),
    [
        ({"metric": "nll"}, 74358436347.12, "NLL 7.44e+10"),
        ({"metric": "mse"}, 2345.678, "MSE 2,346"),
        ({"metric": "min_ade"}, 1.23456, "minADE 1.235 m"),
        ({"metric": "min_ade_5", "scored_samples": {"unit": 1000}}, 12.34, "minADE@5 0.0123 km"),
        ({"metric": "rmse", "scored_samples": {"unit": 0.9144}}, 0.5, "RMSE 0.500 yd"),  # which is stored in yards
        ({"metric": "ade", "scored_samples": {"unit": 0.05}}, 1, "ADE 20.00 data units"),
        ({"metric": "fde", "distance_unit": "px"}, 31.823, "FDE 31.82 px"),
        ({"metric": "miss_rate", "scored_samples": {"unit": 1000}}, 0.25, "miss rate 0.250"),
    ],
)
def test_scores_have_their_unit_and_a_few_digits(scores, value, written):
    assert Gauge.of(scores).labelled(value) == written
