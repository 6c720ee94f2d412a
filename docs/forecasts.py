"""Draws docs/forecasts.png, the README's picture, from a run on TrajAir's aircraft: python docs/forecasts.py RUN"""

import sys
from pathlib import Path

from PIL import Image

import wayfan
from wayfan import analysis

PICTURE = Path(__file__).with_suffix(".png")
TITLES = {"left": "Turning left", "back": "Turning back", "right": "Turning right"}

run = wayfan.open_run(sys.argv[1])
# For each way that an aircraft in flight went, the held-out sample with the median error
flying = run.cases.query("speed > 25").sort_values(run.metric, kind="stable")
ranked = [flying.index[flying["turning"] == turning] for turning in TITLES]
cases = [index[len(index) // 2] for index in ranked]

figure = analysis.plot_gallery(run, cases)
for ax, title, case in zip(figure.axes, TITLES.values(), cases, strict=False):
    ax.set_title(f"{title}: {run.scorer.label} {run.gauge().amount(run.errors[run.metric][case])}", fontsize=10)
figure.savefig(PICTURE, dpi=150, bbox_inches="tight")
Image.open(PICTURE).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)
