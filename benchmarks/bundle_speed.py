"""The time of one call of an NFL bundle's `predict`, once warm, on a made-up play of 13 players and 26 frames."""

import runpy
import time
from pathlib import Path

import numpy as np
import polars as pl
from measuring import parser_for, print_table

PLAYERS = 13
FRAMES = 26
SCORED = 3
HORIZON = 10
CALLS = 100


def made_up_play(number: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Its rows of test.csv and of test_input.csv, with all the organiser's columns."""
    player, frame = np.indices((PLAYERS, FRAMES)).reshape(2, -1)
    x, y, speed, course = np.random.default_rng(number).uniform((30, 15, 2, 0), (60, 40, 8, 360), (PLAYERS, 4)).T
    run = speed[player] * frame / 10
    play = {"game_id": 2024120800, "play_id": number}
    fixed = {
        "play_direction": "right",
        "absolute_yardline_number": 40,
        "player_name": "Made Up",
        "player_height": "6-2",
        "player_weight": 200,
        "player_birth_date": "2000-01-01",
        "a": 1.0,
        "num_frames_output": HORIZON,
        "ball_land_x": 55.0,
        "ball_land_y": 25.0,
    }
    tracks = {
        "player_to_predict": player < SCORED,
        "nfl_id": 500 + player,
        "frame_id": frame + 1,
        "player_position": np.where(player, "CB", "WR"),
        "player_side": np.where(player, "Defense", "Offense"),
        "player_role": np.where(player, "Defensive Coverage", "Targeted Receiver"),
        "x": x[player] + run * np.sin(np.radians(course[player])),
        "y": y[player] + run * np.cos(np.radians(course[player])),
        "s": speed[player],
        "dir": course[player],
        "o": course[player],
    }
    scored, step = np.indices((SCORED, HORIZON)).reshape(2, -1)
    test = {"id": np.arange(len(step)), "nfl_id": 500 + scored, "frame_id": step + 1}
    return pl.DataFrame(play | test), pl.DataFrame(play | tracks | fixed)


def main() -> None:
    parser = parser_for(__doc__, data=False)
    parser.add_argument("bundles", nargs="+", type=Path, help="folders that `wayfan bundle` wrote")
    rows = []
    for bundle in parser.parse_args().bundles:
        predict = runpy.run_path(str(bundle / "predict.py"))["predict"]
        times = []
        for play in map(made_up_play, range(1 + CALLS)):
            began = time.process_time()
            predict(*play)
            times.append(1000 * (time.process_time() - began))
        networks = len(list(bundle.glob("runs/**/best.pt")))
        median, slow = np.quantile(times[1:], [0.5, 0.95])
        rows.append([bundle.name, str(networks), f"{times[0] / 1000:.1f} s", f"{median:.0f} ms", f"{slow:.0f} ms"])
    print_table(["Bundle", "Networks", "First call", "Median", "95th percentile"], rows)


if __name__ == "__main__":
    main()
