"""benchmarks/gpu.py, on a CPU."""

import os

from helpers import finish, start


def rows_of(*flags):
    """With no compiler, and as on a CPU with no half precision, so that it is quick."""
    environment = {**os.environ, "CXX": "no-such-compiler", "ATEN_CPU_CAPABILITY": "default"}
    outcome = finish(start("benchmarks/gpu.py", "--device", "cpu", *flags, env=environment))
    assert outcome.code == 0, outcome.err
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in outcome.out.splitlines() if "lyft_" in line]
    return {(recipe, mode): cells for recipe, mode, *cells in rows}


def test_it_measures_both_recipes_and_says_what_it_skips():
    rows = rows_of()
    for recipe in ("lyft_xception41", "lyft_small_vector"):
        trainer, bare, share, waiting, memory = (
            float(cell.rstrip("% MiB").replace(",", "")) for cell in rows[recipe, "fp32"][:-1]
        )
        assert min(trainer, bare, share, memory) > 0
        assert 0 <= waiting <= 100
        assert rows[recipe, "bf16"][-1] == "skipped: the device only emulates it"
        assert rows[recipe, "compiled"][-1] == "skipped: there is no compiler (no-such-compiler)"


def test_it_gives_up_on_what_its_time_does_not_allow():
    assert rows_of("--minutes", 0)["lyft_xception41", "fp32"][-1] == "skipped: out of time after 0 s"
