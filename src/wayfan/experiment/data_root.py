"""Where the data lies: the folder that was given, or the simulated demo, which is made on first use."""

import logging
from pathlib import Path

from wayfan.core.errors import WayfanError
from wayfan.core.files import locked
from wayfan.datasets import write_demo

log = logging.getLogger(__name__)

DEMO_FOLDER = Path("data/demo")


def data_root(root: str | Path | None) -> Path:
    if root is not None:
        if not Path(root).exists():
            raise WayfanError(f"The data folder {root} does not exist. Check --data, or data_params.root.")
        return Path(root)
    if not DEMO_FOLDER.exists():
        with locked(DEMO_FOLDER.with_name(".demo.lock")):
            if not DEMO_FOLDER.exists():
                log.info(f"No data was given, so a simulated competition is being made in {DEMO_FOLDER}.")
                write_demo(DEMO_FOLDER)
    return DEMO_FOLDER
