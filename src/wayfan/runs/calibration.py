"""A run's calibration.json. It stands only for the weights that it was fitted to."""

import logging
from pathlib import Path

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_json, require_version, write_json
from wayfan.core.settings import validated
from wayfan.forecasts.calibration import Calibration

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


def write_calibration(path: Path, calibration: Calibration, fingerprint: str) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, "fingerprint": fingerprint, **calibration.model_dump()})


def read_calibration(path: Path, fingerprint: str) -> Calibration | None:
    """None if it is stale."""
    stored = read_json(path)
    require_version(stored.pop("format_version", None), FORMAT_VERSION, path)
    if stored.pop("fingerprint", None) != fingerprint:
        log.warning(
            f"{path} is not used, so there is no radius: the run has changed since it was fitted, or --epoch or --tta "
            "is given. For a changed run, run `wayfan calibrate` again."
        )
        return None
    try:
        return validated(Calibration, stored)
    except WayfanError as error:
        raise WayfanError(f"{path} is damaged. {error} Run `wayfan calibrate` again.") from None
