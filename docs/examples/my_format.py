"""A data format: folders train/, val/ and test/, with a scene in each .npz file.

A file holds `track` [N], `frame` [N] and `xy` [N, 2], in metres. The test files end where the forecast starts.
"""

import numpy as np

from wayfan.datasets import Format, Source, scene_from_arrays


class NpzSource(Source):
    pattern = "*.npz"
    step_seconds = 0.1

    def scenes(self):
        for path in self.scene_files:
            with np.load(path) as file:
                rows = file["track"], file["frame"], file["xy"]
            yield scene_from_arrays(path.stem, *rows, self.step_seconds, is_test=self.split == "test")


class NpzFormat(Format):
    source_type = NpzSource
    model_defaults = {"history_num_frames": 5, "future_num_frames": 10}  # noqa: RUF012
