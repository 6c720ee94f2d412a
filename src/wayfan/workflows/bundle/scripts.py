"""A bundle's predict.py and notebook. The format supplies the end of each."""

from pathlib import Path

from wayfan.core.files import write_bytes, write_json
from wayfan.datasets.data_frames.serving import Serving

MARKER = "wayfan-bundle.json"

_SCRIPT = '''\
"""Forecasts from the run in this folder. It needs no network, and writes nothing here."""

import functools
import os
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE))
sys.path.append(str(HERE / "lib"))  # last, so that a package that is installed wins
if "NUMBA_CACHE_DIR" not in os.environ:  # numba would keep its kernels beside their source
    _KERNELS = tempfile.TemporaryDirectory()
    os.environ["NUMBA_CACHE_DIR"] = _KERNELS.name


@functools.cache
def predictor():
    """Loaded by the first call, so that a server starts at once."""
    import wayfan

    return wayfan.load_predictor(HERE / "runs" / {run!r}, folder=HERE)


'''

_FIRST_CELL = f'''\
import os
import sys
from pathlib import Path


def folder_with(name):
    """The current folder, or the nearest attached one, that holds this file or folder."""
    for root, depth in [(".", 0), *(("/kaggle/input", depth) for depth in range(1, 5))]:
        if found := sorted(Path(root).glob("*/" * depth + name)):
            return found[0].absolute().parent
    raise FileNotFoundError(f"Attach the data set that holds {{name}}.")


sys.path.insert(0, str(folder_with("{MARKER}")))
from predict import predict
'''


def write_scripts(folder: Path, run: str, serving: Serving) -> None:
    write_bytes(folder / "predict.py", (_SCRIPT.format(run=run) + serving.function).encode())
    blank: dict[str, object] = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    notebook = {
        "nbformat": 4,
        "nbformat_minor": 4,
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
        "cells": [blank | {"source": source.strip()} for source in (_FIRST_CELL, serving.cell)],
    }
    write_json(folder / "notebook.ipynb", notebook)
