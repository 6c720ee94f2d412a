"""The commands of the README and the tutorial, from an installed wheel, outside the checkout, on simulated walkers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY, checkpoint


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-5000:]
    return done.stdout


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """The folder that the wheel is installed in, and the wheel."""
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("wheel")
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=REPOSITORY)
    (wheel,) = folder.glob("*.whl")
    installed = folder / "installed"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", installed, wheel)
    assert not list(installed.rglob("*.nb[ic]"))
    # Compiling the kernels again would take minutes. numba takes these only for a source file that is the same.
    for kernel in (REPOSITORY / "src").rglob("*.nb[ic]"):
        copy = installed / kernel.relative_to(REPOSITORY / "src")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(kernel, copy)
    return installed, wheel


def walkers(scenes, steps, seed):
    rng = np.random.default_rng(seed)
    scene, track, step = np.indices((scenes, 2, steps))
    angle = rng.uniform(-3, 3, (scenes, 2, 1)) + rng.normal(0, 0.05, (scenes, 2, 1)) * step
    x, y = (rng.uniform(0, 20, (scenes, 2, 1)) + np.cumsum(0.5 * part(angle), 2) for part in (np.cos, np.sin))
    columns = {"scene": scene + 100 * seed, "track": track, "time_s": 0.4 * step, "x": x, "y": y}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


@pytest.fixture
def follow(installation):
    """Writes a competition to the folder DATA. `follow(page)` runs the page's commands, and gives what they print."""
    Path("DATA").mkdir()
    walkers(30, 8, seed=0).to_csv("DATA/train.csv", index=False)
    test = walkers(4, 4, seed=1)
    test.to_csv("DATA/test.csv", index=False)
    asked = test[["scene", "track"]].drop_duplicates().merge(pd.DataFrame({"step": [1, 2, 3, 4]}), "cross")
    asked.assign(x=0.0, y=0.0).to_csv("DATA/sample_submission.csv", index=False)
    environment = os.environ | {"PYTHONPATH": str(installation[0])}
    return lambda page: python("-P", REPOSITORY / "tests/following.py", page, *installation, env=environment)


def submitted(run):
    submission = pd.read_csv(f"submissions/{run}.csv")
    ids = ["scene", "track", "step"]
    assert submission[ids].equals(pd.read_csv("DATA/sample_submission.csv")[ids])
    return submission[["x", "y"]]


def test_the_readme_leads_to_submissions(follow):
    follow(REPOSITORY / "README.md")
    assert all(submitted(run).to_numpy().all() for run in ("fit", "mine", "blend"))


def test_the_tutorial_leads_to_a_refitted_blend(follow):
    pytest.importorskip("optuna")
    follow(REPOSITORY / "docs/tutorial.md")
    assert Path("reports/fit.html").is_file()
    assert checkpoint("final", "ensemble")["blender"] == checkpoint("blend", "ensemble")["blender"]
    assert not submitted("final").equals(submitted("blend"))


def test_a_page_with_a_wrong_command_fails(follow):
    Path("page.md").write_text("```bash\nwayfan init DATA --no-such-flag\n```\n")
    with pytest.raises(AssertionError, match="no-such-flag"):
        follow("page.md")
