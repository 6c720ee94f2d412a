"""A forecaster as a function from a data frame of tracks to a data frame of forecasts."""

import threading
from pathlib import Path

import pandas as pd
import pyarrow as pa

from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast
from wayfan.forecasts.extending import extended
from wayfan.runs.forecaster import Forecaster
from wayfan.runs.frame_samples import MapPaths, PredictorInput
from wayfan.runs.opening import open_forecaster
from wayfan.runs.run import Workspace
from wayfan.submissions.long_table import LongTable


def load_predictor(
    run: str | Path, device: str = "auto", *, like: str | None = None, folder: str | Path = "."
) -> "TrackPredictor":
    """Load a run to forecast data frames of tracks. It needs no training data.

    Args:
        run: A run, an ensemble or a submission file of the workspace; or a run's folder anywhere.
        device: "auto", "cpu", "cuda" or "cuda:N".
        like: For a submission file, a run on the same data.
        folder: The workspace, which holds `checkpoints/`.

    Returns:
        The predictor.

    Example:
        >>> wayfan.load_predictor("mine").predict(pd.read_csv("tracks.csv"))
    """
    path = Path(run).absolute()
    workspace = Workspace(Path(folder).absolute())
    if (path / "experiment.yaml").is_file():
        workspace = Workspace(workspace.folder, runs_folder=path.parent)
    elif len(Path(run).parts) > 1 and not (path.is_file() or (workspace.folder / run).is_file()):
        raise WayfanError(f"{run} is not a run's folder: it holds no experiment.yaml.")
    here = {"train_params.device": device, "train_params.num_workers": 0}
    return TrackPredictor(open_forecaster(run, workspace, like=workspace.experiment_of(like), overrides=here))


class TrackPredictor:
    """What `wayfan.load_predictor` returns. It writes nothing and downloads nothing. Threads may share one.

    Attributes:
        leads: int [T], how many frames ahead each step of `forecast` is.
    """

    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster = forecaster
        self._experiment = forecaster.experiment
        task = self._experiment.task
        self._table = LongTable(task.units, task.channels, task.leads)
        self._lock = threading.Lock()
        self.leads = task.leads

    def predict(
        self, tracks: pd.DataFrame, road_map: MapPaths | None = None, lights: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Forecast each target track from its last row.

        Args:
            tracks: A row for each track and time, from each track's start. For a run on a table it has that table's
                columns. Otherwise it has `track_id`, `timestamp`, `x` and `y`, and any of `scene_id`, `target`,
                `heading`, `vx`, `vy`, `length`, `width` and `kind`.
            road_map: The map's path, or a dict with one for each scene id.
            lights: A row for each lit face of a traffic light: `timestamp`, `face_id`, and optionally `scene_id`.

        Returns:
            A long table of `scene_id`, `track_id`, `timestamp`, `mode`, `confidence`, `step`, `x` and `y`, then any
            `z` and outputs. Coordinates, ids and times are the data's own, and mode 0 is the likeliest.
        """
        if isinstance(tracks, pa.Table):
            tracks = tracks.to_pandas()
        given = PredictorInput(tracks, road_map, lights)
        forecast = self._forecast(given)
        ids = given.frame(self._experiment.data_params).ids_in_own_types(forecast)
        return self._table.as_frame(forecast, ids)

    def forecast(
        self, tracks: pd.DataFrame, road_map: MapPaths | None = None, lights: pd.DataFrame | None = None
    ) -> Forecast:
        """Forecast into arrays, in metres and in the agents' frames, which is quicker.

        Args:
            tracks: As for `predict`. A run on a table also takes an Arrow table.
            road_map: As for `predict`.
            lights: As for `predict`.

        Returns:
            The forecasts, at the frames `leads`.
        """
        return self._forecast(PredictorInput(tracks, road_map, lights))

    def _forecast(self, given: PredictorInput) -> Forecast:
        with self._lock:
            forecast = Forecast.concatenate([batch.forecast for batch in self._forecaster.predict(given)])
        return extended(self._forecaster.finished(forecast))
