"""A stand-in for the NFL organiser's `kaggle_evaluation.nfl_inference_server`, written from its published rules."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl


class NFLInferenceServer:
    def __init__(self, predict):
        assert predict.__name__ == "predict"
        self._predict = predict

    def run_local_gateway(self, folders):
        test, inputs = (pl.read_csv(Path(folders[0], name)) for name in ("test.csv", "test_input.csv"))
        answers = []
        with ThreadPoolExecutor(1) as server:  # requests do not come on the main thread
            for (game, play), rows in test.group_by("game_id", "play_id", maintain_order=True):
                answer = server.submit(self._predict, rows, inputs.filter(game_id=game, play_id=play)).result()
                assert isinstance(answer, pd.DataFrame | pl.DataFrame)
                assert list(answer.columns) == ["x", "y"]
                points = answer.to_numpy()
                assert np.isfinite(points).all()
                answers.append(pl.DataFrame({"id": rows["id"], "x": points[:, 0], "y": points[:, 1]}))
        pl.concat(answers).write_parquet("submission.parquet")
