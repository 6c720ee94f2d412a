"""Find the column that names a scene's site, and tell whether forecasts are asked for on the training ground."""

import numpy as np
import pandas as pd

from wayfan.datasets.table.rows import read_rows
from wayfan.onboarding.tables import names
from wayfan.onboarding.tables.guess import Guess

MAX_ROWS = 500_000  # that are compared
SHARED = 0.8  # of the rows to forecast must lie where training's do
STEPS_IN_CELL = 10  # ground is compared by squares that a brisk agent crosses in so many rows


def choose_place(guess: Guess) -> bool:
    """Settle `data_params.site`, and say whether `use_place` should be on."""
    params = guess.params
    of_maps = [column for site in params.map or () for column in site.columns if column in guess.columns]
    options = [*of_maps, *names.candidates("site", guess.columns)]
    params = guess.params_with({"site": next(iter(options), None)})
    if not params.site and any(site.columns or len(params.map or ()) > 1 for site in params.map or ()):
        return False  # the maps' coordinates may overlap
    trained = (read_rows(guess.tables, params) if params.site else guess.rows)[:MAX_ROWS]
    if params.test:
        tables = guess.test_tables
        if params.site and not all(params.site in table.columns for table in tables.values()):
            return False
        asked = (read_rows(tables, params) if params.site else guess.test_rows.dropna(subset=["x", "y"]))[:MAX_ROWS]
    else:  # the last scenes, or a lone scene's last rows, stand in
        order = trained["scene"].cat.codes if trained["scene"].nunique() > 1 else trained["time"]
        is_last = order > order.quantile(0.8, interpolation="lower") - (order.nunique() < 5)
        trained, asked = trained[~is_last], trained[is_last]
    if (share := _shared_ground(trained, asked)) < SHARED:
        return False
    if params.site:
        guess.keys["site"] = params.site
    guess.details.append(
        f"The model reads where each agent is, as {share:.0%} of the rows to forecast lie on the training ground."
    )
    return True


def _shared_ground(trained: pd.DataFrame, asked: pd.DataFrame) -> float:
    """Give the share of the rows `asked` that have a row of `trained` in their square of their site."""
    moves = np.hypot(*trained.groupby(["scene", "track"], observed=True)[["x", "y"]].diff().dropna().to_numpy().T)
    if asked.empty or not moves.any():
        return 0
    side = STEPS_IN_CELL * np.quantile(moves[moves > 0], 0.9)

    def squares(rows: pd.DataFrame) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([rows.get("site", 0 * rows["x"]), rows["x"] // side, rows["y"] // side])

    return float(squares(asked).isin(squares(trained).unique()).mean())
