"""Point losses against values worked out by hand, or by PyTorch's own distributions."""

import pytest
import torch
from torch.distributions import Normal

from wayfan.models import ModelParams, TrajectoryHead
from wayfan.models.losses import LOSSES
from wayfan.models.soft_winners import SoftWinnersParams, soft_winners

# The path is off by (0.2, 0), then (0.2, 1). Its third step is not available, so the move to the fourth is not either.
TARGET = torch.tensor([[[1.0, 0], [2, 0], [0, 0], [4, 0]]])
VALID = torch.tensor([[True, True, False, True]])
PATH = torch.tensor([[[[1.2, 0], [2.2, 1], [99, 99], [4, 0]]]])
ONE_MODE = {"modes": PATH, "log_confidence": torch.zeros(1, 1)}


@pytest.mark.parametrize(
    ("name", "sums"),
    [
        ("squared", {"position": 1.08}),
        ("squared_velocity", {"position": 1.08, "velocity": 104}),
        ("huber", {"position": 0.415}),
        ("huber_velocity", {"position": 0.415, "velocity": 5.75}),
    ],
)
def test_a_point_loss_counts_the_available_steps(name, sums):
    terms = LOSSES[name](ONE_MODE, TARGET, VALID)
    assert {key: term.item() * TARGET.numel() for key, term in terms.items()} == pytest.approx(sums, rel=1e-5)


def test_several_modes_count_as_their_weighted_mean():
    two = {"modes": torch.cat([PATH + 3, PATH - 1], 1), "log_confidence": torch.tensor([[0.25, 0.75]]).log()}
    torch.testing.assert_close(LOSSES["squared"](two, TARGET, VALID), LOSSES["squared"](ONE_MODE, TARGET, VALID))


def test_the_gaussian_loss_on_velocity_is_the_likelihood_of_positions_and_steps():
    output = ONE_MODE | {"scale": torch.full_like(PATH, 2), "step_scale": torch.full_like(PATH, 0.5)}
    positions = Normal(0, 2).log_prob(torch.tensor([0.2, 0, 0.2, 1, 0, 0])).sum()
    steps = Normal(0, 0.5).log_prob(torch.tensor([0.2, 0, 0, 1])).sum()
    torch.testing.assert_close(LOSSES["gaussian_velocity"](output, TARGET, VALID)["gaussian_nll"], -positions - steps)


@pytest.mark.parametrize("name", ["squared", "huber_velocity", "gaussian", "gaussian_velocity"])
def test_a_head_with_one_mode_learns_the_path(name):
    torch.manual_seed(0)
    head = TrajectoryHead(1, ModelParams(num_modes=1, future_num_frames=4, loss=name), hidden=16)
    optimiser = torch.optim.Adam(head.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, 200)
    for _ in range(200):
        optimiser.zero_grad()
        sum(LOSSES[name](head(torch.ones(1, 1)), TARGET, VALID).values()).backward()
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(head(torch.ones(1, 1))["modes"][:, 0][VALID], TARGET[VALID], atol=0.1, rtol=0)


def test_at_the_end_of_a_run_each_distance_has_its_own_winner_and_weight():
    """The first mode is exact but for its end, 3 away. The second is 2 away throughout."""
    modes = TARGET[:, None] + torch.tensor([[[0.0, 0], [0, 0], [0, 0], [0, 3]], [[0, 2]] * 4])
    output = {"modes": modes, "log_confidence": torch.tensor([[-2.0, -0.145]])}
    params = SoftWinnersParams(final_weight=0.25, confidence_weight=0.1)
    terms = soft_winners(output, {"target": TARGET, "target_valid": VALID}, params)
    assert terms == pytest.approx({"wta_distance": 1, "wta_final_distance": 0.5, "wta_confidence": 0.2})
