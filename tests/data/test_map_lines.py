import numpy as np
import pytest
from helpers import samples_of, scene, straight_lane, track

from wayfan.core.scene import LineKind, Polyline, RoadMap, Role
from wayfan.data.inputs.map_lines import LINE_COLOURS
from wayfan.data.inputs.map_pieces import POINTS, TAGS

LANES = [straight_lane((100, -20), (100, 20))]
LINES = [
    Polyline(LineKind.EDGE, np.array([(94.0, -5), (94, 5)])),
    Polyline(LineKind.STOP, np.array([(98.0, 3), (102, 3)])),
    Polyline(LineKind.OTHER, np.array([(100.0, 20)])),
]


def facing_north(lines):
    agent = track(1, [0], (100, 0), yaw=np.pi / 2, role=Role.REQUIRED)
    return samples_of(scene(agent, map_index=0), road_map=RoadMap(LANES, lines=lines), vector={"max_map_lines": 4})


@pytest.mark.parametrize("left", [1, -1])
def test_lines_reach_both_inputs_in_the_agents_frame(left):
    batch = facing_north(LINES).batch([0], mirror=left < 0)
    stop, edge, sign, padding = batch.map_lines[0]
    np.testing.assert_allclose(stop[POINTS].reshape(-1, 2), np.linspace((3, 2 * left), (3, -2 * left), 6), atol=0.01)
    np.testing.assert_allclose(edge[POINTS].reshape(-1, 2), np.linspace((-5, 6 * left), (5, 6 * left), 6), atol=0.01)
    np.testing.assert_allclose(sign[POINTS], [20, 0] * 6, atol=0.01)
    assert [line[TAGS].argmax() for line in (stop, edge, sign)] == [LineKind.STOP, LineKind.EDGE, LineKind.OTHER]
    assert not padding.any()
    for kind, ahead, aside in [(LineKind.STOP, 3, 1), (LineKind.EDGE, 2, 6), (LineKind.OTHER, 20, 0)]:
        np.testing.assert_allclose(
            batch.image[0, -3:, 32 - 2 * aside * left, 16 + 2 * ahead], LINE_COLOURS[kind], atol=2
        )


def test_a_map_without_lines_gives_padding_and_the_same_pieces():
    bare = facing_north([]).batch([0])
    assert bare.map_lines.shape == (1, 4, 19)
    assert not bare.map_lines.any()
    np.testing.assert_array_equal(bare.map_pieces, facing_north(LINES).batch([0]).map_pieces)
