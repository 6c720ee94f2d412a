"""The `whitening` optimiser, against the singular value decomposition and against Adam."""

import pytest
import torch

from wayfan.training.whitening import STEP_SIZE, Tiles, Whitening


def ill_conditioned(rows, columns, seed, spread=30):
    torch.manual_seed(seed)
    left, _, right = torch.linalg.svd(torch.randn(rows, columns), full_matrices=False)
    return left * spread ** torch.linspace(0, -1, len(right)) @ right, left @ right


@pytest.mark.parametrize("shape", [(8, 8), (5, 40), (64, 20)], ids=str)
def test_a_steady_gradient_gives_a_step_along_its_orthogonal_factor(shape):
    gradient, orthogonal = ill_conditioned(*shape, 0, spread=10)
    weight = torch.zeros(shape, requires_grad=True)
    optimiser = Whitening([{"params": [weight]}], lr=1)
    weight.grad = gradient
    for _ in range(600):
        before = weight.detach().clone()
        optimiser.step()
    step = before - weight.detach()
    assert step.square().mean().sqrt() == pytest.approx(STEP_SIZE, rel=1e-3)
    assert torch.cosine_similarity(gradient.flatten(), orthogonal.flatten(), 0) < 0.85
    assert torch.cosine_similarity(step.flatten(), orthogonal.flatten(), 0) > 0.995


def test_it_solves_an_ill_conditioned_regression_far_sooner_than_adam():
    inputs, _ = ill_conditioned(200, 48, 1, spread=100)
    truth = torch.randn(48, 100) / 4

    def error_after(make, rate):
        weight = torch.zeros_like(truth, requires_grad=True)
        optimiser = make([{"params": [weight]}], lr=rate)
        for step in range(150):
            optimiser.zero_grad()
            (inputs @ (weight - truth)).square().sum().backward()
            optimiser.param_groups[0]["lr"] = rate * (1 - step / 150)
            optimiser.step()
        return float((weight.detach() - truth).norm())

    whitening, adam = (
        min(error_after(make, rate) for rate in (0.01, 0.03, 0.1, 0.3)) for make in (Whitening, torch.optim.Adam)
    )
    assert whitening < adam / 3


def test_tiles_give_back_matrices_of_any_shape():
    matrices = [torch.randn(shape) for shape in ((3, 2), (65, 130), (7, 4, 5, 5), (1, 1))]
    flat = torch.cat([matrix.flatten() for matrix in matrices])
    tiles = Tiles(matrices)
    cut = tiles.cut(flat)
    assert torch.equal(cut[0, :3, :2], matrices[0])
    assert torch.equal(cut[2], matrices[1][:64, 64:128])
    assert torch.equal(tiles.joined(cut), flat)


def test_weights_of_an_input_that_is_always_zero_stay_zero():
    weight = torch.zeros(16, 6, requires_grad=True)
    optimiser = Whitening([{"params": [weight]}], lr=0.1)
    torch.manual_seed(0)
    for _ in range(50):
        weight.grad = torch.randn(16, 6) * torch.tensor([1, 1, 0, 1, 1, 1])
        optimiser.step()
    assert weight.any(0).tolist() == [True, True, False, True, True, True]
