"""How a competition calls a bundle."""

from dataclasses import dataclass

_FUNCTION = '''\
def predict(tracks, road_map=None, lights=None):
    """A pandas frame of tracks to a long table of forecasts, each target's from its last row."""
    return predictor().predict(tracks, road_map, lights)
'''

_CELL = """\
import pandas as pd

TRACKS = "test.csv"  # the name of the competition's file of tracks
predict(pd.read_csv(folder_with(TRACKS) / TRACKS)).to_csv("forecasts.csv", index=False)
"""


@dataclass(frozen=True)
class Serving:
    """Python source, as it must run before wayfan is imported."""

    function: str = _FUNCTION  # ends predict.py, and defines `predict`; `predictor()` is `load_predictor`'s result
    cell: str = _CELL  # ends the notebook, which has `predict`, and `folder_with(name)` to find attached files
