"""Augmentation edits views before anything is drawn, so it is nearly free and moves inputs and targets together."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from wayfan.core.kernels import kernel
from wayfan.core.seeding import keyed_bits, keyed_normal, keyed_seed, keyed_uniform
from wayfan.core.settings import LENGTH, PATH, Probability, Settings
from wayfan.data.layout import Layout
from wayfan.data.policy import Policy, read_policy
from wayfan.data.views import jitter, turn


class AugmentParams(Settings):
    """`augment_params`. Everything is off by default."""

    mirror: Probability = Field(
        0,
        description="The chance of swapping left and right. Traffic keeps to one side, so compare with and without on "
        "validation.",
    )
    rotate: float = Field(
        0, ge=0, le=180, description="The greatest turn either way, in degrees. It is drawn uniformly."
    )
    scale: float = Field(0, ge=0, le=1, description="The standard deviation of the log of a zoom.")
    shift: NonNegativeFloat = Field(
        0, description="The greatest shift either way on each axis, in metres. It is drawn uniformly."
    )
    position_noise: NonNegativeFloat = Field(
        0, description="The standard deviation of jitter on observed positions, in metres."
    )
    uneven_noise: NonNegativeFloat = Field(
        0,
        description="The most jitter for half of the samples, each with its own amount, in metres. It is a standard "
        "deviation, as `position_noise` is.",
    )
    drop_history: Probability = Field(0, description="The chance that the target's history is cut to a random length.")
    drop_neighbours: Probability = Field(0, description="The chance that each other agent is hidden.")
    drop_map: Probability = Field(
        0, description="The chance that each lane or crosswalk is hidden. A picture is hidden whole."
    )
    cutout: Probability = Field(0, description="The chance that all but the target is hidden in one square.")
    cutout_size: Annotated[PositiveFloat, LENGTH] = Field(
        20.0, description="The side of the square of `cutout`, in metres."
    )
    policy: Annotated[Policy | None, PATH] = Field(
        None,
        description="The file of a policy that `wayfan search` found. It is applied on top of the other keys. A run "
        "keeps its content, not its path.",
    )

    @field_validator("policy", mode="before")
    @classmethod
    def _read_file(cls, value: Any) -> Any:
        return read_policy(Path(value)) if isinstance(value, str | Path) else value


def augment(views: np.ndarray, params: AugmentParams, layout: Layout, seed: int, positions: np.ndarray) -> None:
    """Edit views in place. The result for a sample depends on the seed and its global position alone."""
    views["key"] = keyed_bits(seed, "view", positions)
    fixed = {name: amount for name, amount in params if name not in ("cutout_size", "policy") and amount}
    _apply(views, fixed, params.cutout_size, layout, seed, positions)
    if (policy := params.policy) is not None:
        for slot, drawn in enumerate(policy.draw(seed, positions)):
            amounts: dict[str, Any] = defaultdict(float)
            for number, operation in enumerate(policy.operations):
                amounts[operation.name] += operation.magnitude * (drawn == number)
            _apply(views, amounts, params.cutout_size, layout, keyed_seed(seed, "operation", slot), positions)
    if views["noise"].any():
        _move_origins_with_jitter(views)


def _apply(
    views: np.ndarray, amounts: Mapping[str, Any], cutout_size: float, layout: Layout, seed: int, positions: np.ndarray
) -> None:
    """Add to what the views already hold. An amount is one number, or one for each view; 0 changes nothing."""

    def uniform(purpose: str) -> np.ndarray:
        return keyed_uniform(seed, purpose, positions)

    if "mirror" in amounts:
        views["flip"][uniform("mirror") < amounts["mirror"]] *= -1
    if "rotate" in amounts:
        turn(views, np.radians(amounts["rotate"]) * (2 * uniform("rotate") - 1))
    if "scale" in amounts:
        views["scale"] *= np.exp(amounts["scale"] * keyed_normal(seed, "scale", positions))
    if "shift" in amounts:
        views["x"] += amounts["shift"] * (2 * uniform("shift x") - 1)
        views["y"] += amounts["shift"] * (2 * uniform("shift y") - 1)
    if "position_noise" in amounts:
        views["noise"] = np.hypot(views["noise"], amounts["position_noise"])
    if "uneven_noise" in amounts:
        share = np.maximum(2 * uniform("uneven noise") - 1, 0)
        views["noise"] = np.hypot(views["noise"], amounts["uneven_noise"] * share)
    if "drop_history" in amounts:
        is_cut = uniform("drop history") < amounts["drop_history"]
        views["own_history"][is_cut] = (uniform("kept history") * layout.history_lags[-1])[is_cut]
    for name in {"drop_neighbours", "drop_map"} & amounts.keys():
        views[name] += (1 - views[name]) * amounts[name]
    if "cutout" in amounts:
        a, b, c, d = layout.raster.raster_from_agent(shape=(1, 1))
        is_cut = uniform("cutout") < amounts["cutout"]
        views["cut_x"][is_cut] = ((uniform("cut x") - 0.5 - b) / a)[is_cut]
        views["cut_y"][is_cut] = ((uniform("cut y") - 0.5 - d) / c)[is_cut]
        views["cut_reach"][is_cut] = cutout_size / 2


@kernel
def _move_origins_with_jitter(views: np.ndarray) -> None:
    """A real sample is centred on where the agent was seen, not on where it was."""
    for view in views:
        east, north = jitter(view, view.row)
        view.x += east
        view.y += north
