"""Augmentation edits views before anything is drawn, so it is nearly free and moves inputs and targets together."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from wayfan.core.kernels import kernel
from wayfan.core.seeding import keyed_bits, keyed_normal, keyed_uniform
from wayfan.core.settings import Probability, Settings
from wayfan.data.layout import Layout
from wayfan.data.views import jitter, turn


class AugmentParams(Settings):
    """`augment_params`. Everything is off by default."""

    mirror: Probability = 0  # the chance of swapping left and right
    rotate: float = Field(0, ge=0, le=180)  # degrees either way, uniform
    scale: float = Field(0, ge=0, le=1)  # the standard deviation of the log of a zoom
    shift: NonNegativeFloat = 0  # metres either way on each axis, uniform
    position_noise: NonNegativeFloat = 0  # the standard deviation, in metres, of jitter on observed positions
    drop_history: Probability = 0  # the chance that the target's history is cut short
    drop_neighbours: Probability = 0  # the chance, for each other agent, of being hidden
    drop_map: Probability = 0  # likewise for each lane and crosswalk
    cutout: Probability = 0  # the chance that all but the target is hidden in one square
    cutout_size: PositiveFloat = 20.0  # that square's side, in metres


def augment(views: np.ndarray, params: AugmentParams, layout: Layout, seed: int, positions: np.ndarray) -> None:
    """Edit views in place. The result for a sample depends on the seed and its global position alone."""

    def uniform(purpose: str) -> np.ndarray:
        return keyed_uniform(seed, purpose, positions)

    views["key"] = keyed_bits(seed, "view", positions)
    views["drop_neighbours"], views["drop_map"] = params.drop_neighbours, params.drop_map
    if params.mirror:
        views["flip"][uniform("mirror") < params.mirror] = -1
    if params.rotate:
        turn(views, np.radians(params.rotate) * (2 * uniform("rotate") - 1))
    if params.scale:
        views["scale"] = np.exp(params.scale * keyed_normal(seed, "scale", positions))
    if params.shift:
        views["x"] += params.shift * (2 * uniform("shift x") - 1)
        views["y"] += params.shift * (2 * uniform("shift y") - 1)
    if params.position_noise:
        views["noise"] = params.position_noise
        _move_origins_with_jitter(views)
    if params.drop_history:
        is_cut = uniform("drop history") < params.drop_history
        views["own_history"][is_cut] = (uniform("kept history") * layout.history_lags[-1])[is_cut]
    if params.cutout:
        a, b, c, d = layout.raster.raster_from_agent(shape=(1, 1))
        views["cut_x"], views["cut_y"] = (uniform("cut x") - 0.5 - b) / a, (uniform("cut y") - 0.5 - d) / c
        views["cut_reach"] = (uniform("cutout") < params.cutout) * params.cutout_size / 2


@kernel
def _move_origins_with_jitter(views: np.ndarray) -> None:
    """A real sample is centred on where the agent was seen, not on where it was."""
    for view in views:
        east, north = jitter(view, view.row)
        view.x += east
        view.y += north
