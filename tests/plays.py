"""Made-up pass plays, in the layout of the NFL's 2026 competition."""

from pathlib import Path

import numpy as np
import pandas as pd

KEYS = ["game_id", "play_id", "nfl_id", "frame_id"]
ROLES = ["Targeted Receiver", "Defensive Coverage", "Passer"]


def play(game, number, horizon=6, frames=9):
    """Its input and output rows. Two players are scored, and all three run straight."""
    rng = np.random.default_rng([game, number])
    player, frame = np.indices((3, frames + horizon)).reshape(2, -1)
    x, y, speed, course, facing = rng.uniform((30, 15, 2, 0, 0), (60, 40, 8, 360, 360), (3, 5))[player].T
    run = speed * (frame - frames + 1) / 10
    rows = pd.DataFrame({"game_id": game, "play_id": number, "player_to_predict": player < 2, "nfl_id": 500 + player})
    rows = rows.assign(
        frame_id=frame + 1,
        play_direction="right",
        player_position=np.array(["WR", "CB", "QB"])[player],
        player_side=np.where(player == 1, "Defense", "Offense"),
        player_role=np.array(ROLES)[player],
        x=x + run * np.sin(np.radians(course)),
        y=y + run * np.cos(np.radians(course)),
        s=speed,
        a=player / 2,
        dir=course,
        o=facing,
        num_frames_output=horizon,
        ball_land_x=x[0] + 5,
        ball_land_y=y[0] - 3,
    )
    later = rows[(frame >= frames) & rows["player_to_predict"]].assign(frame_id=lambda rows: rows["frame_id"] - frames)
    return rows[frame < frames], later[[*KEYS, "x", "y"]]


def plays(games, horizons=(5, 8)):
    made = [play(game, 70 + number, horizon) for game in games for number, horizon in enumerate(horizons)]
    return [pd.concat(part, ignore_index=True) for part in zip(*made, strict=True)]


def write_competition(folder="data", numbered=True):
    """Two weeks of two games. Returns the test's inputs and labels; the labels have test.csv's order and ids."""
    Path(folder, "train").mkdir(parents=True)
    for week in (1, 2):
        for name, rows in zip(("input", "output"), plays([2023090000 + week, 2023090010 + week]), strict=True):
            rows.to_csv(f"{folder}/train/{name}_2023_w0{week}.csv", index=False)
    inputs, labels = plays([2024120800], (7, 94))
    labels = labels.sample(frac=1, random_state=0, ignore_index=True)
    ids = 1000 + 3 * labels.index if numbered else labels[KEYS].astype(str).agg("_".join, axis=1)
    labels.insert(0, "id", ids)
    inputs.to_csv(f"{folder}/test_input.csv", index=False)
    labels[["id", *KEYS] if numbered else KEYS].to_csv(f"{folder}/test.csv", index=False)
    return inputs, labels
