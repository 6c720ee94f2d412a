"""l5kit's side of raster_speed.py, run in l5kit's own environment. Each line of input asks for one measurement."""

import sys
import time

import cv2
import numpy as np
from l5kit.data import ChunkedDataset, LocalDataManager
from l5kit.dataset import AgentDataset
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


def main(root: str, count: int) -> None:
    cv2.setNumThreads(1)
    store = ChunkedDataset(f"{root}/scenes/train.zarr").open()
    samples = AgentDataset(SETTINGS, store, build_rasterizer(SETTINGS, LocalDataManager(root)))
    rng = np.random.default_rng(0)
    for index in rng.integers(len(samples), size=count):  # fills its caches
        samples[index]
    for _ in sys.stdin:
        began = time.process_time()
        for index in rng.integers(len(samples), size=count):
            assert samples[index]["image"].shape == (25, 224, 224)
        print("rate", count / (time.process_time() - began), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
