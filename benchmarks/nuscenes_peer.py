"""What nuscenes-devkit makes of a data set. It runs in the devkit's environment, and prints JSON.

python nuscenes_peer.py JOB ROOT VERSION [ARGUMENTS]

To make that environment:

    python -m venv devkit && devkit/bin/pip install nuscenes-devkit==1.2.0
"""

import json
import sys
import time
from pathlib import Path

from nuscenes import NuScenes
from nuscenes.eval.common.utils import quaternion_yaw
from nuscenes.eval.prediction.compute_metrics import compute_metrics
from nuscenes.eval.prediction.config import load_prediction_config
from nuscenes.eval.prediction.splits import NUM_IN_TRAIN_VAL, get_prediction_challenge_split
from nuscenes.map_expansion.map_api import NuScenesMap
from nuscenes.prediction import PredictHelper
from nuscenes.utils.splits import create_splits_scenes
from pyquaternion import Quaternion


def describe(root: str, version: str, submission: str, *splits: str) -> dict:
    """The splits' targets, each target's state, past and future, the lanes, and a submission's scores."""
    data = NuScenes(version, root, verbose=False)
    helper = PredictHelper(data)
    listed = {split: get_prediction_challenge_split(split, root) for split in splits}
    targets = {}
    for target in sorted({target for own in listed.values() for target in own}):
        instance, sample = target.split("_")
        box = helper.get_sample_annotation(instance, sample)
        lidar = data.get("sample_data", data.get("sample", sample)["data"]["LIDAR_TOP"])
        others = [other["translation"][:2] for other in helper.get_annotations_for_sample(sample)]
        targets[target] = {
            "position": box["translation"][:2],
            "yaw": quaternion_yaw(Quaternion(box["rotation"])),
            "size": box["size"][1::-1],
            "speed": helper.get_velocity_for_agent(instance, sample),
            "past": helper.get_past_for_agent(instance, sample, 2, in_agent_frame=False).tolist(),
            "future": helper.get_future_for_agent(instance, sample, 6, in_agent_frame=False).tolist(),
            "local_future": helper.get_future_for_agent(instance, sample, 6, in_agent_frame=True).tolist(),
            "agents": [*others, data.get("ego_pose", lidar["ego_pose_token"])["translation"][:2]],
        }
    lanes = [line[:, :2].tolist() for line in NuScenesMap(root, data.log[0]["location"]).discretize_centerlines(1)]
    scores = compute_metrics(json.loads(Path(submission).read_text()), helper, load_prediction_config(helper))
    scenes = create_splits_scenes()
    scenes |= {"train_val": scenes["train"][:NUM_IN_TRAIN_VAL], "train": scenes["train"][NUM_IN_TRAIN_VAL:]}
    scenes = {name: scenes[name] for name in ("train", "train_val", "val", "mini_train", "mini_val")}
    return {"scenes": scenes, "splits": listed, "targets": targets, "lanes": dict(enumerate(lanes)), "scores": scores}


def read(root: str, version: str) -> dict:
    """CPU seconds to load the tables and take each target's past and future; and to load the maps and their lanes."""
    began = time.process_time()
    helper = PredictHelper(NuScenes(version, root, verbose=False))
    for targets in json.loads(Path(root, "maps/prediction/prediction_scenes.json").read_text()).values():
        for target in targets:
            helper.get_past_for_agent(*target.split("_"), 2, in_agent_frame=False)
            helper.get_future_for_agent(*target.split("_"), 6, in_agent_frame=False)
    tracks = time.process_time() - began
    for path in Path(root).glob("maps/expansion/*.json"):
        NuScenesMap(root, path.stem).discretize_centerlines(1)
    return {"tracks": tracks, "maps": time.process_time() - began - tracks}


if __name__ == "__main__":
    print(json.dumps({"describe": describe, "read": read}[sys.argv[1]](*sys.argv[2:])))
