"""From the profiles of an experiment's splits to the page of `wayfan inspect`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from wayfan.analysis import profile
from wayfan.analysis.plots.scene import plot_gallery
from wayfan.analysis.plots.splits import plot_shares
from wayfan.analysis.profile import Profile
from wayfan.analysis.report.html import address, fill
from wayfan.analysis.report.tables import table_of

LISTED_STEPS = 5
DRAWN_SAMPLES = 3


def render_data(
    name: str, profiles: Mapping[str, Profile], summary: pd.DataFrame, notes: Sequence[str], warnings: Sequence[str]
) -> str:
    def largest(flag: str, by: str) -> pd.DataFrame:
        steps = {split: found.largest(flag, by, LISTED_STEPS) for split, found in profiles.items()}
        return pd.concat(steps, names=["split"]).droplevel(1).drop_duplicates()  # folds hold out what train has

    symbols = next(iter(profiles.values())).symbols
    return fill(
        "data.html",
        name=name,
        speed_unit=symbols.speed,
        notes=notes,
        warnings=warnings,
        summary=table_of(summary),
        shares=address(plot_shares({split: found.traits for split, found in profiles.items()}, symbols)),
        speeds=table_of(pd.concat({split: found.speeds() for split, found in profiles.items()}, names=["split"])),
        gaps=table_of(largest("is_gap", "seconds")),
        jumps=table_of(largest("is_jump", "speed")),
        top_speed=profile.TOP_SPEED,
        top_pedestrian_speed=profile.TOP_PEDESTRIAN_SPEED,
        scenes={
            split: address(plot_gallery(found.parts[0], _to_draw(found)), "png") for split, found in profiles.items()
        },
    )


def _to_draw(split: Profile) -> np.ndarray:
    """Samples of different tracks of the first part. Fast ones come first, as a parked car shows little."""
    numbers = split.numbers[0]
    traits = split.traits[: len(numbers)].sample(frac=1, random_state=0).drop_duplicates(["scene_id", "track_id"])
    is_slow = traits["speed"] < traits["speed"].mean()
    return np.sort(numbers[is_slow.sort_values(kind="stable").index[:DRAWN_SAMPLES]])
