import numpy as np
import pytest
from helpers import forecast_of, random_forecast

from wayfan.ensembling.pairing import average_paired


def along_x(places, confidence):
    return forecast_of(np.array(places, float)[None, :, None, None] * (1, 0), confidence)


def test_a_model_and_its_mode_shuffled_copy_on_other_axes_give_that_model():
    source = random_forecast(30)
    model = forecast_of(source.modes, -np.sort(-source.confidence, 1))
    copy = forecast_of(model.modes[:, [1, 2, 0]], model.confidence[:, [1, 2, 0]]).turned_to(model.yaw + 1)
    blend = average_paired([model, copy], [0.3, 0.7], 3, "gmm")
    np.testing.assert_allclose(blend.modes, model.modes, atol=1e-4)
    np.testing.assert_allclose(blend.confidence, model.confidence)


@pytest.mark.parametrize(
    ("second", "places", "confidence"),
    [
        (along_x([54, 4], [0.25, 0.75]), [2.4, 51.3333], [0.625, 0.375]),
        (along_x([53], [1]), [52, 0], [0.75, 0.25]),  # fewer modes
        (along_x([3, 5, 54], [0.375, 0.375, 0.25]), [2.4, 51.3333], [0.625, 0.375]),  # more
    ],
)
def test_pairs_get_means_by_confidence_and_summed_confidences(second, places, confidence):
    blend = average_paired([along_x([0, 50], [0.5, 0.5]), second], [1, 1], 2, "kmeans")
    np.testing.assert_allclose(blend.modes[0, :, 0, 0], places, atol=1e-4)
    np.testing.assert_allclose(blend.confidence[0], confidence)


def test_padding_is_filled_before_anything_is_averaged_and_a_member_without_weight_is_ignored():
    members = [along_x([999], [1]), along_x([10], [1]), along_x([20], [1])]
    blend = average_paired(members, [0, 0.25, 0.75], 3, "gmm")
    np.testing.assert_allclose(blend.modes[0, :2, 0, 0], [20, 10])
    np.testing.assert_allclose(blend.confidence[0], [0.75, 0.25, 0])
