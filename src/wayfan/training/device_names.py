"""The names of devices, and the variable by which a machine says what `auto` means."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from wayfan.core.errors import WayfanError

VARIABLE = "WAYFAN_DEVICE"


def checked_device(name: str) -> str:
    """Return the name, or raise a `ValueError` that lists the choices."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,4})?", name):
        raise ValueError("wayfan runs on CPUs and CUDA GPUs. Choose auto, cpu, cuda, or one GPU as in cuda:1")
    return name


def device_of_machine() -> str:
    name = os.environ.get(VARIABLE) or "auto"
    try:
        return checked_device(name)
    except ValueError as error:
        raise WayfanError(f"{VARIABLE} is {name!r:.60}: {error}.") from None


@contextmanager
def on_device(name: str) -> Iterator[None]:
    """Have `auto` mean this device meanwhile, for every run and blend."""
    before = os.environ.get(VARIABLE)
    if name != "auto":
        os.environ[VARIABLE] = name
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(VARIABLE, None)
        else:
            os.environ[VARIABLE] = before
