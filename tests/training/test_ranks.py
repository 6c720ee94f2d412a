"""The trainer on several real processes. The checks themselves are in on_ranks.py."""

import sys

import on_ranks
import pytest
import torch
from jobs import call_on_ranks
from torch import nn

from wayfan.core.errors import WayfanError
from wayfan.training.distributed.ranks import SOLO, Ranks

NEEDS_TWO_GPUS = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two CUDA devices")


@pytest.mark.parametrize(("backend", "size"), [("ddp", 2), ("ddp", 3), ("zero1", 2), ("zero2", 2)])
def test_ranks_match_one_process_and_resume_on_any_number(backend, size):
    if backend != "ddp" and sys.platform != "linux":
        pytest.skip("DeepSpeed is installed on Linux only")
    call_on_ranks(size, on_ranks.backend_trains_as_one_process_does, backend)


def test_helpers_refusals_and_one_exchange_of_gradients_a_step():
    assert call_on_ranks(2, on_ranks.helpers_and_refusals) == ""


@NEEDS_TWO_GPUS
@pytest.mark.parametrize("backend", ["ddp", "zero1", "zero2"])
def test_two_gpus_match_one(backend):
    call_on_ranks(2, on_ranks.backend_trains_as_one_process_does, backend, "cuda")


@NEEDS_TWO_GPUS
def test_synchronised_batch_norm_on_two_gpus():
    call_on_ranks(2, on_ranks.synchronised_batch_norm_equals_one_process)


@pytest.mark.parametrize("count", [0, 1, 11, 64])
def test_shares_hold_each_item_once(count):
    shares = [range(count)[Ranks(rank, 5).share(count)] for rank in range(5)]
    assert [item for share in shares for item in share] == list(range(count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


@pytest.mark.parametrize(
    ("keys", "moved"),
    [
        ({"batch_norm": "frozen", "train_only": ["body.1"]}, {"body.1.weight", "body.1.bias"}),
        ({"train_only": ["head", "*.0.bias"]}, {"head.weight", "head.bias", "body.0.bias"}),
        ({"train_only": []}, set()),
    ],
)
def test_only_the_named_parts_move(keys, moved):
    before = on_ranks.Small(nn.BatchNorm2d).state_dict()
    after = on_ranks.fitted(SOLO, norm=nn.BatchNorm2d, **keys)["model_state_dict"]
    assert {name for name in before if not torch.equal(before[name], after[name])} == moved


def test_an_unknown_part_is_named():
    with pytest.raises(WayfanError, match="Did you mean 'head'"):
        on_ranks.fitted(SOLO, train_only=["haed"])


def test_total_steps_sets_the_length_of_the_run_and_of_its_schedule():
    short_epochs = on_ranks.fitted(SOLO, total_steps=12, epoch_size=35)
    assert [entry["step"] for entry in short_epochs["history"]] == [5, 10, 12]
    torch.testing.assert_close(short_epochs["model_state_dict"], on_ranks.fitted(SOLO)["model_state_dict"])
    longer = on_ranks.fitted(SOLO, state=short_epochs, total_steps=14, epoch_size=35)
    assert [entry["step"] for entry in longer["history"]] == [5, 10, 12, 14]
