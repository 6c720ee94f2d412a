"""Find the files of labels that go on from the inputs, and how their clock is set."""

import numpy as np

from wayfan.datasets.table.drawing import draw
from wayfan.datasets.table.files import open_tracks
from wayfan.datasets.table.labels import label_params, require_label_file
from wayfan.datasets.table.rows import read_rows
from wayfan.onboarding.tables.guess import Guess
from wayfan.onboarding.tables.irregular import FEW_SCENES
from wayfan.onboarding.tables.opening import GO_ON

_KEYS = ["scene", "track"]


def choose_labels(guess: Guess) -> None:
    """Take the output files for labels, if none are given and every input file goes on in one."""
    paths = {name: table.path for name, table in guess.tables.items()}
    is_given = "labels" in guess.keys
    is_paired = all(path.resolve() in guess.have_outputs for path in paths.values())
    can_split = guess.rows["scene"].nunique() >= FEW_SCENES and guess.keys.get("split_by") != "time"
    if not (guess.keys["labels"] if is_given else is_paired and can_split):
        return
    params = guess.params_with({"labels": {"input": "output"}})
    settings = label_params(params)
    tables = {name: open_tracks(require_label_file(path, params), settings) for name, path in paths.items()}
    inputs = guess.rows.groupby(_KEYS, observed=True)[["time", "x", "y"]]
    futures = read_rows(draw(tables.items(), guess.ids).tables, settings).groupby(_KEYS, observed=True)[
        ["time", "x", "y"]
    ]
    labels = futures.first()
    from_first = (labels - inputs.first()).dropna()
    from_last = (labels - inputs.last()).dropna()
    is_repeated = np.hypot(from_first["x"], from_first["y"]) < np.hypot(from_last["x"], from_last["y"])
    goes_on = len(from_last) > 0 and is_repeated.mean() < 0.5  # an output may also hold the whole track
    if not (is_given or goes_on):
        return
    guess.keys.setdefault("labels", params.labels)
    if goes_on and (from_last["time"] <= 0).mean() > 0.5:
        first, step = labels["time"].median(), inputs.diff()["time"].median()
        is_sparse = first > 1.5 * step and not futures.diff()["time"].median() < 1.5 * step  # such as 10, 20, 30
        origin = 0 if is_sparse else first - step
        guess.keys.setdefault("label_time_origin", round(float(origin), 9))
    origin = guess.params.label_time_origin
    clock = "runs on" if origin is None else f"starts again, and reads {origin:g} at the last input"
    guess.notes[:] = [note for note in guess.notes if GO_ON not in note]
    guess.notes.append(
        f"The labels are in files such as {next(iter(tables.values())).path.name}. Their clock {clock}: "
        "see labels and label_time_origin."
    )
