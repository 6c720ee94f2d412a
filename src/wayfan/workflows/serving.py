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
    """Load a run, an ensemble or a submission file of the workspace `folder`, or a run's folder anywhere."""
    path = Path(run).absolute()
    workspace = Workspace(Path(folder).absolute())
    if (path / "experiment.yaml").is_file():
        workspace = Workspace(workspace.folder, runs_folder=path.parent)
    elif len(Path(run).parts) > 1 and not (path.is_file() or (workspace.folder / run).is_file()):
        raise WayfanError(f"{run} is not a run's folder: it holds no experiment.yaml.")
    here = {"train_params.device": device, "train_params.num_workers": 0}
    return TrackPredictor(open_forecaster(run, workspace, like=workspace.experiment_of(like), overrides=here))


class TrackPredictor:
    """What `wayfan.load_predictor` returns. It writes nothing and downloads nothing. Threads may share one."""

    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster = forecaster
        self._experiment = forecaster.experiment
        task = self._experiment.task
        self._table = LongTable(task.units, task.channels, task.leads)
        self._lock = threading.Lock()
        self.leads = task.leads  # int [T], how many frames ahead each step of `forecast` is

    def predict(
        self, tracks: pd.DataFrame, road_map: MapPaths | None = None, lights: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Forecast each target track from its last row. docs/export.md describes the columns of all three frames."""
        if isinstance(tracks, pa.Table):
            tracks = tracks.to_pandas()
        given = PredictorInput(tracks, road_map, lights)
        forecast = self._forecast(given)
        ids = given.frame(self._experiment.data_params).ids_in_own_types(forecast)
        return self._table.as_frame(forecast, ids)

    def forecast(
        self, tracks: pd.DataFrame, road_map: MapPaths | None = None, lights: pd.DataFrame | None = None
    ) -> Forecast:
        """Forecast into arrays, in metres and in the agents' frames, which is quicker. A table's run takes Arrow."""
        return self._forecast(PredictorInput(tracks, road_map, lights))

    def _forecast(self, given: PredictorInput) -> Forecast:
        with self._lock:
            forecast = Forecast.concatenate([batch.forecast for batch in self._forecaster.predict(given)])
        return extended(self._forecaster.finished(forecast))
