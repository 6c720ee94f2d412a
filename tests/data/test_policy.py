import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import samples_of, scene, sets, track

import wayfan
from wayfan.data.augmentation import AugmentParams
from wayfan.data.inputs.agents import VALID
from wayfan.data.policy import Operation, Policy, write_policy

OPERATIONS = (
    Operation(name="none"),
    Operation(name="mirror", magnitude=1),
    Operation(name="drop_neighbours", magnitude=1),
)
POLICY = Policy.weighted(OPERATIONS, np.array([[1, 2, 0], [0, 1, 4], [0, 0, 2]]))


def test_each_sample_undergoes_the_pair_that_is_counted_for_it():
    veering = np.stack([np.arange(70), np.arange(70) / 2], 1)
    samples = samples_of(scene(track(1, range(70), veering), track(2, range(70), veering + 1)), min_future=1)
    samples, positions = replace(samples, inputs=("all_agents_state",), labels=()), np.arange(3000)
    batch, pair = (
        samples.training_batch(positions, 3, AugmentParams(policy=POLICY)),
        np.array(POLICY.draw(3, positions)),
    )
    np.testing.assert_array_equal(batch.target[:, 0, 1] < 0, (pair == 1).sum(0) == 1)
    np.testing.assert_array_equal(batch.all_agents_state[:, 1, 0, VALID] == 0, (pair == 2).any(0))
    np.testing.assert_allclose(POLICY.count(3, positions) / 3000, POLICY.pairs, atol=0.02)
    assert not POLICY.count(3, positions)[np.array(POLICY.pairs) == 0].any()


def test_a_run_keeps_the_policy_and_not_its_file(cli, tiny):
    write_policy(Path("experiments/mine.json"), POLICY)
    Path("experiments/own.yaml").write_text("base: tiny\naugment_params: {policy: mine.json}")
    cli("train", "own", "--max-steps", 1)
    Path("experiments/mine.json").unlink()
    assert wayfan.load_experiment("checkpoints/own/experiment.yaml").augment_params.policy == POLICY


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pairs": [[1]]}, "3 rows of 3"),
        ({"pairs": [[0.5] * 3] * 3}, "sum to 1, not 4.5"),
        ({"operations": [{"name": "mirror", "magnitude": 2}] * 3}, "mirror should be at most 1"),
        ({"operations": [{"name": "blur"}] * 3}, "operations.0.name"),
        ({"format_version": 2}, "Upgrade wayfan"),
    ],
)
def test_a_faulty_file_is_refused(cli, tiny, change, message):
    Path("policy.json").write_text(json.dumps(POLICY.model_dump() | change))
    error = cli.fails("train", tiny, *sets(augment={"policy": "policy.json"}))
    assert "policy.json" in error
    assert message in error
