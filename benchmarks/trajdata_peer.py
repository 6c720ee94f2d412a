r"""trajdata's side of scene_speed.py, for its own environment. Prints the batches that it builds in a CPU-second.

To make that environment:

    python -m venv trajdata && trajdata/bin/pip install --no-deps trajdata==1.4.0
    trajdata/bin/pip install torch tqdm numpy==1.26.4 'pandas<2.3' 'scipy<1.14' 'pyarrow<18' dill 'zarr<3' kornia \
      seaborn bokeh geopandas protobuf==3.19.4 'opencv-python-headless<4.11'
"""

import sys
import tempfile
import time
from contextlib import redirect_stdout

import numpy as np
from trajdata import UnifiedDataset

data, size = sys.argv[1], int(sys.argv[2])
with tempfile.TemporaryDirectory() as cache, redirect_stdout(sys.stderr):
    dataset = UnifiedDataset(
        ["eupeds_eth-train_loo"],
        centric="scene",
        history_sec=(2.8, 2.8),
        future_sec=(4.8, 4.8),
        data_dirs={"eupeds_eth": data},
        cache_location=cache,
    )
    collate = dataset.get_collate_fn()
    batches = np.random.default_rng(0).integers(len(dataset), size=(4, size))
    collate([dataset[0]])
    began = time.process_time()
    for numbers in batches:
        collate([dataset[int(number)] for number in numbers])
print(len(batches) / (time.process_time() - began))
