"""The compiled searches, which skip most of their work, against ones that look at everything."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import samples_of, scene, straight_lane, track

from wayfan.core.scene import RoadMap, Role
from wayfan.data.augmentation import AugmentParams
from wayfan.data.inputs.map_pieces import POINTS
from wayfan.data.layout import VectorParams
from wayfan.data.selection import SampleIndex


def distances_to_path(pieces, end):
    points = pieces[pieces.any(1), POINTS].reshape(-1, 6, 2)
    along = (points @ end / (end @ end)).clip(0, 1)
    return np.linalg.norm(points - along[..., None] * end, axis=-1).min(1)


@pytest.mark.parametrize(("count", "radius"), [(6, 60), (400, 15)])
def test_the_nearest_map_pieces_are_found(count, radius):
    rng = np.random.default_rng(0)
    lanes = [straight_lane(start, start + rng.uniform(-30, 30, 2)) for start in rng.uniform(-100, 100, (150, 2))]
    places, yaws, velocities = rng.uniform(-110, 110, (30, 2)), rng.uniform(-3, 3, 30), rng.uniform(-15, 15, (30, 2))
    wanderer = scene(track(1, range(30), places, yaws, velocity=velocities), map_index=0)
    every = samples_of(wanderer, road_map=RoadMap(lanes), vector={"max_map_pieces": 400, "radius": 10_000})
    few = replace(every, layout=replace(every.layout, vector=VectorParams(max_map_pieces=count, radius=radius)))
    found, whole = (
        samples.training_batch(np.arange(30), 0, AugmentParams(mirror=0.5, scale=0.5, rotate=90))
        for samples in (few, every)
    )
    for chosen, pieces, state in zip(found.map_pieces, whole.map_pieces, whole.agent_state, strict=True):
        end = 3 * state[0, 4:6]
        expected = np.sort(distances_to_path(pieces, end))[:count]
        np.testing.assert_allclose(distances_to_path(chosen, end), expected[expected < radius], atol=1e-3)


def test_each_sample_is_located():
    rng = np.random.default_rng(0)
    roles = rng.choice([Role.CANDIDATE, Role.CONTEXT], (4, 12))
    scenes = [
        scene(*(track(n, range(*sorted(rng.choice(30, 2, replace=False))), (0, 0), role=own[n]) for n in range(12)))
        for own in roles
    ]
    store = samples_of(*scenes).store
    columns, is_kept = store.columns, np.array([False, True, False, True])
    frame = np.repeat(np.arange(len(columns["row_start"]) - 1), np.diff(columns["row_start"]))
    own_scene = np.searchsorted(columns["scene_frame_start"], frame, "right") - 1
    in_frames = np.isin(frame - columns["scene_frame_start"][own_scene], [3, 9, 10, 20])
    rows = np.flatnonzero((columns["role"] == Role.CANDIDATE) & (columns["past"] >= 2) & is_kept[own_scene] & in_frames)
    index = SampleIndex(store, 2, 0, is_kept, frames=[3, 9, 10, 20, 10**30])
    order = rng.permutation(len(rows))
    assert len(index) == len(rows) > 10
    np.testing.assert_array_equal(index.locate(order), (rows[order], frame[rows[order]]))
