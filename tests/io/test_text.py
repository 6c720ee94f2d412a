from pathlib import Path

import pytest

from wayfan.core.errors import WayfanError
from wayfan.io import text
from wayfan.io.delimited import TextTable


def names_in(content, **options):
    Path("table.csv").write_bytes(content)
    blocks = TextTable(Path("table.csv"), ["id"], **options).blocks()
    return {line: name for block in blocks for line, name in zip(block.lines, block.text("id").tolist(), strict=True)}


@pytest.mark.parametrize("name", ["Иван", "\N{MINUS SIGN}1", "é", "°", "@s"])
@pytest.mark.parametrize("rows", [2, 30_000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
def test_unicode_is_never_taken_for_another_encoding(name, rows, encoding):
    assert set(names_in(("id,x\n" + f"{name},0.125\n" * rows).encode(encoding)).values()) == {name}


def test_a_stray_nul_does_not_make_a_file_utf_16():
    assert set(names_in(("id,x,remark\n" + "José,0.125,\n" * 9 + "José,1,a\0b\n").encode()).values()) == {"José"}


def test_a_wrong_guess_names_the_key_that_mends_it():
    content = ("id,x\n" + "plain,0.125\n" * 30_000 + "Łódź,1").encode("cp1250")
    with pytest.raises(WayfanError, match=r"not all utf-8.*data_params\.encoding"):
        names_in(content)
    assert names_in(content, encoding="cp1250")[30_002] == "Łódź"


def test_lines_are_counted_across_pieces_and_blank_lines(monkeypatch):
    monkeypatch.setattr(text, "PIECE_LENGTH", 8)
    content = b"title\r\nid,x\r\na,1\r\n\r\n \r\nb,2\r\n,,,\r\nc,3\r\n"
    assert names_in(content + b"\x1a") == {3: "a", 6: "b", 8: "c"}
    with pytest.raises(WayfanError, match="line 10: 1 cells"):
        names_in(content + b"d,4\r\ne")
