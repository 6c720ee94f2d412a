"""Submissions and ground truth through `wayfan score` and `wayfan check`."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import random_forecast, samples_of, scene, track, truth_of

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast
from wayfan.datasets.lyft import kaggle_csv
from wayfan.training import inference


@pytest.fixture
def table():
    """sub.csv and gt.csv, and the submission's cells as text."""
    kaggle_csv.KaggleCsv().write(Path("sub.csv"), [random_forecast(6)])
    kaggle_csv.write_truth(Path("gt.csv"), truth_of(random_forecast(6, seed=1).modes[:, 0]))
    return pd.read_csv("sub.csv", dtype=str)


def test_points_are_written_to_five_decimals_and_read_to_the_last_bit():
    forecast = random_forecast(50)
    forecast.modes[:] *= 10.0 ** np.linspace(-7, 5, 50)[:, None]
    kaggle_csv.KaggleCsv().write(Path("sub.csv"), [forecast])
    cells = [line.split(",")[5:] for line in Path("sub.csv").read_text().splitlines()[1:]]
    expected = [[round(value, 5) for value in row] for row in forecast.modes.reshape(50, -1).tolist()]
    assert [list(map(float, row)) for row in cells] == expected
    assert kaggle_csv.KaggleCsv().read(Path("sub.csv")).modes.reshape(50, -1).tolist() == expected


@pytest.mark.parametrize("offset", [(0, 0), (612_345.678, 4_123_456.789)])
def test_an_oracle_on_a_turned_and_shifted_agent_scores_zero(cli, offset):
    path = np.add(offset, np.arange(51)[:, None] ** 1.1 * (0.3, -0.7))
    batch = samples_of(scene(track(7, range(51), path, yaw=2.2))).batch([0], inputs=[])
    identity = inference.truth_of(batch).identity()
    oracle = Forecast(**identity, modes=batch.target[:, None], log_confidence=np.zeros((1, 1)))
    kaggle_csv.KaggleCsv().write(Path("sub.csv"), [oracle])
    np.testing.assert_allclose(kaggle_csv.KaggleCsv().read(Path("sub.csv")).modes[0, 0], path[1:] - path[0], atol=1e-4)
    columns = {
        f"coord_{axis}0{step}": path[step + 1, i] - path[0, i] for step in range(50) for i, axis in enumerate("xy")
    }
    row = {"timestamp": 0, "track_id": 7, **{f"avail_{step}": 1 for step in range(50)}, **columns}
    pd.DataFrame([row]).to_csv("gt.csv", index=False)
    assert json.loads(cli("score", "sub.csv", "gt.csv", "--json").out)["nll"] < 1e-7


VARIANTS = {
    "shuffled": lambda table: table.iloc[::-1, ::-1].to_csv(index=False).encode(),
    "pandas index": lambda table: table.to_csv().encode(),
    "bom": lambda table: table.to_csv(index=False).encode("utf-8-sig"),
    "utf-16 tabs": lambda table: table.to_csv(index=False, sep="\t").encode("utf-16"),
    "decimal commas": lambda table: table.to_csv(index=False, sep=";").replace(".", ",").encode(),
    "title and blank rows": lambda table: (
        "My run\n\n" + table.to_csv(index=False).replace("\n", "\n\n") + ",,\n"
    ).encode(),
    "loose header and spaces": lambda table: (
        table.rename(columns=str.upper).to_csv(index=False).replace(",", ", ").encode()
    ),
    "float track ids": lambda table: table.assign(track_id=table.track_id + ".0").to_csv(index=False).encode(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_files_as_people_save_them_score_the_same(cli, table, name):
    Path("saved.csv").write_bytes(VARIANTS[name](table))
    assert cli("score", "saved.csv", "gt.csv", "--json").out == cli("score", "sub.csv", "gt.csv", "--json").out


def test_a_gzipped_submission_is_read(cli, table):
    Path("sub.csv.gz").write_bytes(gzip.compress(Path("sub.csv").read_bytes()))
    assert "6 rows" in cli("check", "sub.csv.gz").out


def put(column, text):
    return lambda table: table.assign(**{column: table[column].mask(table.index == 2, text)})


FAULTS = {
    "line 4, column conf_1: '-0.1' is a negative confidence": put("conf_1", "-0.1"),
    "line 4: the confidences sum to": put("conf_1", "1.5"),
    "line 4, column coord_x23: 'nan' is not a finite number": put("coord_x23", "nan"),
    "line 4, column coord_y00: an empty cell is not a number": put("coord_y00", ""),
    "line 4, column track_id: '2.5' is not a whole number": put("track_id", "2.5"),
    "'2,000' is not a whole number": put("track_id", "2,000"),
    "has been rounded, as a spreadsheet": put("timestamp", "1.57861E+18"),
    "timestamps look rounded": lambda table: table.assign(timestamp=table.timestamp.str[:15] + "0000"),
    "duplicate rows: track 0 at 1578606007801600134": lambda table: pd.concat([table, table[:1]]),
    "lacks 1 of the 6 rows of gt.csv: track 5 at 1578606007801600135": lambda table: table[:5],
    "1 rows that are not in gt.csv: track 99": put("track_id", "99"),
    "lacks the column coord_y249": lambda table: table.iloc[:, :-1],
    "has a header but no rows": lambda table: table[:0],
    "no header line": lambda table: table.iloc[:, 1:],
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_refused_and_located(cli, table, message):
    FAULTS[message](table).to_csv("bad.csv", index=False)
    assert message in cli.fails("score", "bad.csv", "gt.csv")


def test_rounding_is_not_blamed_where_the_true_timestamps_are_round_too(cli, table):
    labels = pd.read_csv("gt.csv", dtype=str)
    for rows, name in ((table, "sub.csv"), (labels[:5], "gt.csv")):
        rows.assign(timestamp=rows.timestamp.str[:15] + "0000").to_csv(name, index=False)
    message = cli.fails("score", "sub.csv", "gt.csv")
    assert "1 rows that are not in gt.csv" in message
    assert "rounded" not in message


def test_a_file_cut_short_is_refused(cli, table):
    Path("cut.csv").write_bytes(Path("sub.csv").read_bytes()[:-500])
    assert "line 7" in cli.fails("check", "cut.csv")


def test_scoring_without_labels_says_so(cli, table):
    assert "no labels" in cli.fails("score", "sub.csv", "sub.csv")


def test_check_wants_the_competitions_horizon(cli):
    kaggle_csv.KaggleCsv().write(Path("short.csv"), [random_forecast(2, steps=30)])
    assert "30 steps" in cli.fails("check", "short.csv")


def test_a_forecast_that_is_not_finite_leaves_the_old_file(table):
    before, forecast = Path("sub.csv").read_bytes(), random_forecast(6)
    forecast.modes[4, 1, 7] = np.nan
    with pytest.raises(WayfanError, match="not finite for track 4"):
        kaggle_csv.KaggleCsv().write(Path("sub.csv"), [forecast])
    assert Path("sub.csv").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["gt.csv", "sub.csv"]


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("decimal commas", "';' between cells"),
        ("pandas index", "extra columns"),
        ("float track ids", "not plain digits"),
    ],
)
def test_check_warns_of_what_kaggle_may_not_read(cli, table, name, warning):
    Path("saved.csv").write_bytes(VARIANTS[name](table))
    assert warning in cli("check", "saved.csv").err
    assert cli("check", "sub.csv").err == ""
