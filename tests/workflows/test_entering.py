import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from helpers import REPOSITORY, checkpoint

from wayfan.experiment.yaml_files import read_yaml, write_yaml


def test_the_commands_for_entering_a_competition_lead_to_a_final_submission(cli, demo, quick):
    pytest.importorskip("optuna")
    Path("data").symlink_to(demo)
    page = (REPOSITORY / "docs/entering.md").read_text().replace("--trials 20", "--trials 2")
    init, *rest = re.findall(r"^    (?:wayfan|python) (.*)", page.replace(".py", ""), re.MULTILINE)
    cli(*shlex.split(init))
    mine = Path("experiments/mine.yaml")
    small = read_yaml(Path("quick.yaml"))
    small["model_params"]["model_type"] = "goal_mlp"
    write_yaml(mine, small | {"data_params": read_yaml(mine)["data_params"] | {"val_frames": [50, 99]}})
    for command in rest:
        cli(*shlex.split(command))

    assert checkpoint("final", "ensemble")["blender"] == checkpoint("blend", "ensemble")["blender"]
    final, blend = (pd.read_csv(f"submissions/{name}.csv") for name in ("final", "blend"))
    assert final["track_id"].equals(blend["track_id"])
    assert not final["coord_x00"].equals(blend["coord_x00"])
    entries = json.loads(cli("leaderboard", "--json").out)
    assert {entry["run"] for entry in entries if "nll" not in entry} == {"mine_best_full", "other_full", "final"}
