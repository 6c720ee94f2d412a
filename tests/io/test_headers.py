import pytest

from wayfan.core.errors import WayfanError
from wayfan.io.delimited import TextTable

POSES = """scorer,net,net,net,net,net,net,net,net
individuals,ann,ann,ann,ann,bo,bo,bo,bo
bodyparts,nose,nose,tail,tail,nose,nose,tail,tail
coords,x,y,x,y,x,y,x,y
0,1,2,3,4,5,6,7,8
"""
MARKERS = ",,hip,,knee,\nFrame,Sub Frame,X,Y,X,Y\n0,0,1,2,7,8\n"
FOOTBALL = ",,Home,,Home,,,\n,,11,,4,,,\nPeriod,Frame,Player11,,Player4,,Ball,\n1,0,1,2,3,4,7,8\n"


@pytest.mark.parametrize(
    ("text", "last", "count"), [(POSES, "bo_tail", 9), (MARKERS, "knee", 6), (FOOTBALL, "ball", 8)]
)
def test_the_rows_of_a_header_are_joined_into_names(tmp_path, text, last, count):
    (path := tmp_path / "wide.csv").write_text(text)
    table = TextTable(path, [f"{last}_x", f"{last}_y"])
    (block,) = table.blocks()
    assert len(set(table.columns)) == count
    assert [block.numbers(name).tolist() for name in (f"{last}_x", f"{last}_y")] == [[7], [8]]
    assert block.lines.tolist() == [text.count("\n")]


def test_a_title_does_not_tell_repeated_names_apart(tmp_path):
    (path := tmp_path / "tracks.csv").write_text("My export,,,\nframe,x,y,x\n0,1,2,3\n")
    with pytest.raises(WayfanError, match="more than one column named x"):
        TextTable(path, ["frame", "x", "y"])
