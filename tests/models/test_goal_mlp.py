import torch

from wayfan.data.layout import Layout, RasterParams, VectorParams
from wayfan.models import ModelParams
from wayfan.models.parts.horizon_head import ACCELERATION, KNOTS, HorizonHead

PARAMS = ModelParams(num_modes=1, future_num_frames=30)
VELOCITY = torch.tensor([[2.0, 0], [0, -1]])
HORIZON = torch.tensor([0.7, 2.0])


def head():
    return HorizonHead(4, PARAMS, Layout(PARAMS, RasterParams(), VectorParams(), 0.1))


def test_a_steady_acceleration_is_integrated_up_to_each_horizon():
    model = head()
    with torch.no_grad():
        model.out.weight.zero_()
        model.out.bias.zero_()[1 : 1 + KNOTS] = 3 / ACCELERATION  # 3 m/s^2 along x
    paths = model(torch.ones(2, 4), VELOCITY, HORIZON)["modes"][:, 0]
    torch.testing.assert_close(paths[0, 6], torch.tensor([2 * 0.7 + 3 * 0.7 * 0.8 / 2, 0]))
    torch.testing.assert_close(paths[1, 19], torch.tensor([3 * 2 * 2.1 / 2, -2]))


def test_training_skips_only_the_steps_past_every_horizon():
    model = head()
    features = torch.randn(2, 4)
    short = model(features, VELOCITY, HORIZON, may_stop_early=True)
    whole = model(features, VELOCITY, HORIZON)
    assert whole["modes"].shape == (2, 1, 30, 2)
    for name in ("modes", "scale", "step_scale"):
        torch.testing.assert_close(short[name], whole[name][:, :, :20])
