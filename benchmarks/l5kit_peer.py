r"""l5kit's side of the benchmarks, run in l5kit's own environment. Each line of input asks for one job to be timed.

To make that environment:

    python -m venv l5kit
    l5kit/bin/pip install --no-deps l5kit==1.5.0 torch==2.13.0
    l5kit/bin/pip install numpy==1.23.5 protobuf==3.20.0 zarr==2.16.1 numcodecs==0.12.1 \
      opencv-contrib-python-headless==4.7.0.72 prettytable pymap3d transforms3d tqdm pyyaml imageio \
      'matplotlib<3.9' 'scipy<1.12' shapely typing_extensions filelock sympy networkx jinja2 fsspec
"""

import json
import sys
import time
from contextlib import redirect_stdout

import cv2
import numpy as np
from l5kit.data import ChunkedDataset, LocalDataManager
from l5kit.dataset import AgentDataset
from l5kit.dataset.select_agents import TH_DISTANCE_AV, TH_EXTENT_RATIO, TH_YAW_DEGREE, get_valid_agents
from l5kit.evaluation import compute_metrics_csv, write_pred_csv
from l5kit.evaluation.metrics import neg_multi_log_likelihood
from l5kit.rasterization import build_rasterizer

SETTINGS = {
    "model_params": {"history_num_frames": 10, "future_num_frames": 50, "step_time": 0.1, "render_ego_history": True},
    "raster_params": {
        "raster_size": [224, 224],
        "pixel_size": [0.5, 0.5],
        "ego_center": [0.25, 0.5],
        "map_type": "py_semantic",
        "semantic_map_key": "semantic_map/semantic_map.pb",
        "dataset_meta_key": "meta.json",
        "filter_agents_threshold": 0.5,
        "disable_traffic_light_faces": False,
        "set_origin_to_bottom": True,
    },
}


class Jobs:
    def start(self) -> float:
        """As a first job, the CPU-seconds that the imports took."""
        return time.process_time()

    def open(self, root: str) -> int:
        store = ChunkedDataset(f"{root}/scenes/train.zarr").open()
        self.samples = AgentDataset(SETTINGS, store, build_rasterizer(SETTINGS, LocalDataManager(root)))
        return len(self.samples)

    def draw(self, numbers: list[int]) -> None:
        for number in numbers:
            assert self.samples[number]["image"].shape == (25, 224, 224)

    def select(self, root: str) -> int:
        """The work of `select_agents`, without its pool, its report and its writing. Counts the samples."""
        store, count = ChunkedDataset(f"{root}/scenes/train.zarr").open(), 0
        for frames in store.scenes["frame_index_interval"]:
            past, future = get_valid_agents(frames, store, 0.5, TH_YAW_DEGREE, TH_EXTENT_RATIO, TH_DISTANCE_AV)[0].T
            count += int(((past >= 10) & (future >= 1)).sum())
        return count

    def load(self, path: str) -> None:
        self.forecast = dict(np.load(path))

    def write(self, path: str) -> None:
        write_pred_csv(path, **self.forecast)

    def score(self, submission: str, truth: str) -> float:
        return float(compute_metrics_csv(truth, submission, [neg_multi_log_likelihood])["neg_multi_log_likelihood"])


def main() -> None:
    cv2.setNumThreads(1)
    jobs = Jobs()
    for line in sys.stdin:
        job, *arguments = json.loads(line)
        wall, cpu = time.perf_counter(), time.process_time()
        with redirect_stdout(sys.stderr):
            result = getattr(jobs, job)(*arguments)
        print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, result]), flush=True)


if __name__ == "__main__":
    main()
