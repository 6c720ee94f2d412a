"""Templates that are read, filled and written in several parts. The parts are made tiny, so that the files can be."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import wayfan
from tests.datasets.test_templates import BASELINE, COMPOUND, SOLUTIONS, assert_same, submit, write_competition

SHUFFLED = COMPOUND.sample(frac=1, random_state=0)


@pytest.fixture(autouse=True)
def tiny_parts(monkeypatch):
    monkeypatch.setattr("wayfan.io.text.PIECE_LENGTH", 150)
    monkeypatch.setattr("wayfan.submissions.writing.POINTS_IN_CHUNK", 1)


def test_parts_and_chunks_leave_no_trace(cli):
    write_competition(SHUFFLED)
    cli("init", "data", "--name", "own")
    cli("train", "own", BASELINE, "--set=train_params.batch_size=1")
    cli("predict", "own", "--split", "test")
    assert_same("submissions/own.csv", SHUFFLED)
    assert "those of" in cli("check", "submissions/own.csv").out
    COMPOUND.assign(x=COMPOUND.x + 3, y=COMPOUND.y - 4).to_csv("solution.csv", index=False)
    assert wayfan.score("submissions/own.csv", "solution.csv")["min_ade"] == pytest.approx(5, abs=1e-4)


def test_a_fault_in_a_late_part_is_named_by_its_line_and_column(cli):
    rows = SOLUTIONS["long, with modes"].astype({"step": str}).rename(columns={"step": "lead"})
    rows.loc[[60, 70], "lead"] = "soon"
    write_competition(rows)
    assert "line 62, column lead: 'soon'" in cli.fails("init", "data", "--name", "own")


def test_a_parquet_templates_ids_keep_their_types(cli):
    solution = SOLUTIONS["long"].astype({"Scene_ID": str, "Track_ID": "uint8"}).astype({"Scene_ID": "category"})
    write_competition(solution)
    Path("data/sample_submission.csv").unlink()
    solution.assign(X=0.0, Y=0.0).to_parquet("data/sample_submission.parquet")
    submit(cli)
    assert pq.read_schema("submissions/own.parquet") == pq.read_schema("data/sample_submission.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("submissions/own.parquet"), solution, atol=1e-4)


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "parquet"])
def test_a_template_past_the_limit_is_refused(cli, monkeypatch, ending):
    write_competition(COMPOUND)
    Path("data/sample_submission.csv").unlink()
    write = COMPOUND.to_parquet if ending == "parquet" else COMPOUND.to_csv
    write(f"data/sample_submission.{ending}", index=False)
    monkeypatch.setattr("wayfan.submissions.template.cells.MAX_CELLS", COMPOUND.size - 1)
    assert "more than 107 cells" in cli.fails("init", "data", "--name", "own")
