"""Forecasts drawn over their rasters, for TensorBoard."""

import numpy as np
from PIL import Image, ImageDraw

from wayfan.core.forecast import Forecast, Truth
from wayfan.data.layout import RasterParams

TILE_WIDTH = 320
# From Okabe and Ito's colour-blind-safe palette
OTHERS = (0, 114, 178)
TARGET = (0, 158, 115)
TRUTH = (86, 180, 233)
MODE = (213, 94, 0)


def raster_as_rgb(image: np.ndarray) -> np.ndarray:
    """uint8 [C, H, W] to [H, W, 3]: the map, with the agents' boxes on top."""
    rgb = image[-3:].transpose(1, 2, 0).astype(np.float32)
    for boxes, colour in zip(np.split(image[:-3], 2), (OTHERS, TARGET), strict=True):
        rgb += (colour - rgb) * boxes.max(0)[..., None] / 255
    return rgb.astype(np.uint8)


def forecast_gallery(images: np.ndarray, raster: RasterParams, forecast: Forecast, truth: Truth) -> np.ndarray:
    """uint8 [H, W, 3]: the samples side by side. The more confident a mode, the thicker its line."""
    height, width = raster.shape()
    shape = (height * TILE_WIDTH // width, TILE_WIDTH)
    a, b, c, d = raster.raster_from_agent(shape)
    tiles = []
    for row, image in enumerate(images):
        tile = Image.fromarray(raster_as_rgb(image)).resize(shape[::-1], Image.Resampling.NEAREST)
        paths = [
            (mode, MODE, 1 + round(4 * np.nan_to_num(share)))
            for mode, share in zip(forecast.modes[row], forecast.confidence[row], strict=True)
        ]
        for path, colour, thickness in [*paths, (truth.target[row, truth.valid[row]], TRUTH, 2)]:
            points = np.clip(np.r_[[(0, 0)], np.nan_to_num(path)] * (a, c) + (b, d), -1e4, 1e4)
            ImageDraw.Draw(tile).line(points.ravel().tolist(), colour, thickness)
        tiles.append(np.pad(np.asarray(tile), ((2, 2), (2, 2), (0, 0))))
    return np.hstack(tiles)
