"""Blend each held-out sample with a blender that was fitted on other scenes only."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from wayfan.core.forecast import Forecast, Truth
from wayfan.data.folds import assign_folds
from wayfan.ensembling.blender import Blender, Fit, MemberForecasts
from wayfan.ensembling.spilling import Spilled

PARTS = 4
MAX_ROWS_TO_FIT = 100_000


def cross_fit(
    fitter: Callable[[MemberForecasts, Truth], Fit], members: MemberForecasts, labels: Spilled[Truth]
) -> tuple[Blender, Iterator[Forecast]]:
    """Give the blender that is fitted on all the scenes, and in chunks the blend by those that each saw a part less.

    `fitter` is given the rows that the fits take theirs from, which are a seeded choice where there are very many.
    """
    scene, names = pd.factorize(labels.ids.scene_id)
    part_of_row = assign_folds(names, PARTS)[scene]
    parts, first_rows = np.unique(part_of_row, return_index=True)
    groups = members.groups()
    of_each_part = np.flatnonzero(np.isin(groups, groups[first_rows]))  # so that no fit is left without rows
    rows = np.union1d(members.some_rows(MAX_ROWS_TO_FIT), of_each_part)
    seen, truth = members.take(rows), labels.take(rows)
    fit = fitter(seen, truth)
    whole = fit(seen, truth)
    blenders = {part: fit(seen.take(others := part_of_row[rows] != part), truth.take(others)) for part in parts}

    def blend(chunk: slice) -> Forecast:
        part = part_of_row[chunk]
        pieces = [blenders[one].blend_chunk(members.take(chunk).take(part == one)) for one in np.unique(part)]
        return Forecast.concatenate(pieces).take(np.argsort(np.argsort(part, kind="stable")))

    return whole, whole.for_each(blend, members.slices())
