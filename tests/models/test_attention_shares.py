import numpy as np
import pytest
import torch
from helpers import samples_of, scene, track

from wayfan.models.parts.attention import AttentionBlock
from wayfan.models.parts.pair_attention import HIDDEN, PairAttention
from wayfan.models.registry import find_model_type


def test_shares_are_the_weights_that_the_block_reads_with():
    torch.manual_seed(0)
    block, queries, tokens = AttentionBlock(8, heads=1), torch.randn(2, 3, 8), torch.randn(2, 5, 8)
    present = torch.arange(5) < torch.tensor([[5], [2]])
    read = queries + block.out(block.shares(queries, tokens, present) @ block.key_value(tokens)[..., 8:])
    torch.testing.assert_close(block(queries, tokens, present), read + block.feed(block.feed_norm(read)))


def test_each_mode_has_shares_of_its_own_among_the_pairs():
    torch.manual_seed(0)
    block, queries, pairs = PairAttention(8, 4, heads=2), torch.randn(2, 3, 8), torch.randn(2, 5, 4)
    padding = HIDDEN * (torch.arange(5) >= torch.tensor([[5], [2]]))
    alone = [block.shares(queries[:, mode], pairs, padding) for mode in range(3)]
    torch.testing.assert_close(block.shares(queries, pairs, padding), torch.cat(alone, 1))


@pytest.mark.parametrize("name", ["attention", "vector_transformer", "scene_transformer"])
def test_attention_sums_to_one_and_passes_over_padding(name):
    samples, model_type = samples_of(scene(track(1, [0], (0, 0)), track(2, [0], (5, 5)))), find_model_type(name)
    model = model_type(model_type.params_type(width=16), samples.layout).eval()
    inputs = samples.batch([0], model.inputs_for(model.params)).inputs
    with torch.no_grad():
        shares = model.attention_by_input({key: torch.from_numpy(array) for key, array in inputs.items()})
    assert sum(share.sum() for share in shares.values()) == pytest.approx(1)
    assert np.flatnonzero(shares["all_agents_state"][0]).tolist() == ([1] if name == "attention" else [0, 1])
