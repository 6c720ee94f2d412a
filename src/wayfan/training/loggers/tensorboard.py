"""TensorBoard event files, written in the caller's thread so that a full disk is an error and not a hang."""

import io
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from wayfan.core.files import explaining_write_errors


class TensorBoardLogger:
    def __init__(self, folder: Path) -> None:
        self._path = folder / f"events.out.tfevents.{time.time_ns()}.{os.getpid()}"

    def start(self, first_step: int) -> None:
        """Tell TensorBoard to drop what an earlier process logged from this step on."""
        self._write(file_version="brain.Event:2")
        self._write(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(step=step, summary=Summary(value=entries))

    def picture(self, tag: str, rgb: np.ndarray, step: int) -> None:
        """`rgb` is uint8 [H, W, 3]."""
        Image.fromarray(rgb).save(png := io.BytesIO(), "PNG")
        image = Summary.Image(height=len(rgb), width=rgb.shape[1], colorspace=3, encoded_image_string=png.getvalue())
        self._write(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def _write(self, **fields: Any) -> None:
        with explaining_write_errors(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
