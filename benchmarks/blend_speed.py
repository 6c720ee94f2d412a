"""Time `wayfan ensemble` on seven synthetic submissions of Kaggle's size, from reading them to writing the blend.

python benchmarks/blend_speed.py     (needs 1.5 GB of temporary disk space)
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from wayfan.core.forecast import Forecast
from wayfan.formats.lyft.kaggle_csv import write_submission

AGENTS, MEMBERS, MODES, STEPS = 71_122, 7, 3, 50


def synthetic_member(member: int) -> Iterator[Forecast]:
    """Members agree on each agent's velocity, but their modes' accelerations are unrelated."""
    shared, own = np.random.default_rng(0), np.random.default_rng(member + 1)
    seconds = np.arange(1, STEPS + 1)[:, None] / 10
    for rows in np.array_split(np.arange(AGENTS), 20):
        velocity, doubt = shared.normal(0, 4, (len(rows), 1, 1, 2)), shared.exponential(0.3, (len(rows), 1, 1, 1))
        yield Forecast(
            scene_id=np.full(len(rows), ""),
            track_id=rows % 6,
            timestamp=1_578_606_007_801_600_134 + rows // 6 * 25_000_000_001,
            origin=np.zeros((len(rows), 2)),
            yaw=np.zeros(len(rows)),
            modes=velocity * seconds + doubt * own.normal(size=(len(rows), MODES, 1, 2)) * seconds**2 / 2,
            log_confidence=np.log(own.dirichlet(np.ones(MODES), len(rows))),
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"member{member}.csv") for member in range(MEMBERS)]
        for member, path in enumerate(paths):
            write_submission(path, synthetic_member(member))
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "wayfan", "ensemble", *paths, "--method", "gmm"], cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        sys.exit("The blend failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"{AGENTS:,} agents x {MEMBERS} members x {MODES} modes: {seconds:.1f} s, peak memory {peak:.2f} GB")


if __name__ == "__main__":
    main()
