"""benchmarks/gpu.py, on a CPU."""

import runpy

import pytest
from helpers import REPOSITORY


@pytest.fixture
def rows_of(monkeypatch, capsys):
    """With no compiler, and as on a CPU with no half precision, so that it is quick."""
    monkeypatch.delenv("WAYFAN_CACHE")  # it sets its own, which must not outlast the test
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr("wayfan.training.devices.native_precisions", lambda device: ("fp32",))
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")

    def run(*flags):
        monkeypatch.setattr("sys.argv", ["gpu.py", "--device", "cpu", *map(str, flags)])
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(REPOSITORY / "benchmarks/gpu.py"), run_name="__main__")
        out, err = capsys.readouterr()
        assert ended.value.code == 0, err
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in out.splitlines() if line.startswith("| ")]
        return {(recipe, mode): cells for recipe, mode, *cells in rows}

    return run


def test_it_measures_each_recipe_and_says_what_it_skips(rows_of):
    rows = rows_of()
    for recipe in ("init", "lyft_xception41", "lyft_small_vector"):
        trainer, bare, share, waiting, memory = (
            float(cell.rstrip("% MiB").replace(",", "")) for cell in rows[recipe, "fp32"][:-1]
        )
        assert min(trainer, bare, share, memory) > 0
        assert 0 <= waiting <= 100
        assert rows[recipe, "bf16"][-1] == "skipped: the device only emulates it"
        assert rows[recipe, "compiled"][-1] == "skipped: there is no compiler (no-such-compiler)"


def test_it_gives_up_on_what_its_time_does_not_allow(rows_of):
    assert rows_of("--minutes", 0)["lyft_xception41", "fp32"][-1] == "skipped: out of time after 0 s"
