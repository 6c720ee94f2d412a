"""Make a test set as the competition did: keep the start of each scene, and withhold what follows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wayfan.core.forecast import Truth
from wayfan.datasets.lyft import selection
from wayfan.datasets.lyft.writer import Recording

KEPT_FRAMES = 100
FUTURE_FRAMES = 50
MIN_FUTURE = 10


def chop(recordings: Sequence[Recording]) -> tuple[list[Recording], np.ndarray, Truth]:
    """The shortened recordings, the mask over their agent rows, and the masked agents' futures."""
    chopped = []
    masks = []
    truths = []
    for whole in recordings:
        agents = whole.agents
        frame = whole.agent_frame
        kind = selection.classify(agents["label_probabilities"], selection.DEFAULT_THRESHOLD)
        is_good = selection.good_rows(agents, kind, whole.recorder_pose[frame, :2])
        is_target = (frame == KEPT_FRAMES - 1) & (selection.reliable_frames(agents, frame, is_good)[1] >= MIN_FUTURE)
        is_kept = frame < KEPT_FRAMES
        start = {name: getattr(whole, name)[:KEPT_FRAMES] for name in ("timestamps", "recorder_pose", "active_faces")}
        chopped.append(replace(whole, agents=agents[is_kept], agent_frame=frame[is_kept], **start))
        masks.append(is_target[is_kept])
        truths.append(_futures(whole, agents[is_target]))
    return chopped, np.concatenate(masks), Truth.concatenate(truths)


def _futures(whole: Recording, targets: np.ndarray) -> Truth:
    count = len(targets)
    step = whole.agent_frame - KEPT_FRAMES
    offsets = np.zeros((count, FUTURE_FRAMES, 2))
    valid = np.zeros((count, FUTURE_FRAMES), bool)
    for sample, target in enumerate(targets):
        rows = (whole.agents["track_id"] == target["track_id"]) & (step >= 0) & (step < FUTURE_FRAMES)
        offsets[sample, step[rows]] = whole.agents["centroid"][rows] - target["centroid"]
        valid[sample, step[rows]] = True
    return Truth(
        scene_id=np.full(count, "", object),
        track_id=targets["track_id"].astype(np.int64),
        timestamp=np.full(count, whole.timestamps[KEPT_FRAMES - 1]),
        origin=targets["centroid"],
        yaw=np.zeros(count),
        target=offsets,
        valid=valid,
    )
