from pathlib import Path

import numpy as np
import pytest

from wayfan.io import plain_numbers
from wayfan.io.decimals import format_rows
from wayfan.io.delimited import TextTable


def read(body, header="id,a,b\n"):
    Path("table.csv").write_bytes((header + body).encode())
    return plain_numbers.read_plain_numbers(Path("table.csv"), ["id"], ["a", "b"])


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_numbers_are_pythons_to_the_last_bit(monkeypatch, ending):
    monkeypatch.setattr(plain_numbers, "_BLOCK_BYTES", 1000)
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=4000) * 10.0 ** rng.integers(-9, 18, 4000)
    styles = rng.choice([".0f", ".5f", ".9f", ".14f", ".15g", ".17g", "e", "+.3f", ""], 4000)
    cells = np.reshape([f"{number:{style}}" for number, style in zip(numbers.tolist(), styles, strict=True)], (-1, 2))
    ids = [0, 2**63 - 1, *rng.integers(2**63 - 1, size=1998).tolist()]
    found_ids, found = read(ending.join(f"{id_},{a},{b}" for id_, (a, b) in zip(ids, cells, strict=True)))
    assert found_ids[:, 0].tolist() == ids
    assert found.tobytes() == np.array([float(cell) for cell in cells.ravel()]).tobytes()


@pytest.mark.parametrize(
    "line",
    [
        *["1,2", "1,2,3,4", "1,,3", "1,2,", "", "1,2,3\r4,5,6", '1,"2",3', "1,2 ,3"],
        *["1,nan,3", "1,2,1e999", "1,-,3", "1,2.3.4,5"],
        *["-1,2,3", "1.0,2,3", f"{2**63},2,3", f"{2**64 + 5},2,3"],
    ],
)
def test_it_gives_up_on_anything_unusual(line):
    assert read("7,8,9\n" * 2)
    assert read(f"7,8,9\n{line}\n7,8,9\n") is None


def test_it_gives_up_on_other_columns():
    assert read("1,2,3\n", header="id,b,a\n") is None


def test_whatever_it_reads_the_careful_reader_reads_alike():
    rng, accepted = np.random.default_rng(0), 0
    for _ in range(600):
        body = list("12,0.5,-3.25\n13,1e-3,40\n")
        for place in rng.integers(len(body), size=2):
            body[place] = rng.choice([*"0123456789.,-+e\r\n", ""])
        if found := read("".join(body)):
            (block,) = TextTable(Path("table.csv"), ["id"]).blocks()
            np.testing.assert_array_equal(found[0][:, 0], block.integers("id"))
            np.testing.assert_array_equal(found[1].T, [block.numbers("a"), block.numbers("b")])
            accepted += 1
    assert accepted > 100


def test_printing_gives_pythons_text():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 5)) * 10.0 ** rng.integers(-7, 7, (200, 5))
    assert format_rows(values) == ["".join(f",{value:.5f}" for value in row).encode() for row in values]
