"""Draws docs/forecasts.png, the README's picture. docs/analysis.md gives the commands."""

from pathlib import Path

from PIL import Image

import wayfan
from wayfan import analysis
from wayfan.simulation.town import JUNCTIONS

PICTURE = Path(__file__).with_suffix(".png")
TITLES = {"left": "turns left", "straight": "goes straight", "right": "turns right"}

run = wayfan.open_run("demo_longer")
at_crossroads = abs(run.truth.origin @ (1, 1j) - JUNCTIONS[0].centre) < 30
cases = run.cases.assign(spread=run.forecast.modes[:, :, -1, 1].std(1))[at_crossroads]
# Cars with a choice of roads before them; and for each choice, the one with the median error.
cases = cases.query("kind == 'vehicle' and history == 10 and future == 50 and distance > 20 and spread > 8")
ranked = [cases[cases["turning"] == turning].sort_values("nll").index for turning in TITLES]

figure = analysis.plot_gallery(run, [index[len(index) // 2] for index in ranked])
for ax, title in zip(figure.axes, TITLES.values(), strict=True):
    ax.set_title(f"A simulated car {title}", fontsize=10)
figure.savefig(PICTURE, dpi=140, bbox_inches="tight")
Image.open(PICTURE).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)
