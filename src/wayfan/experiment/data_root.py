"""Where the data lies: the folder that was given, or the simulated demo, which is made on first use."""

import logging
from pathlib import Path

from wayfan.core.errors import WayfanError
from wayfan.core.files import locked
from wayfan.datasets import write_demo

log = logging.getLogger(__name__)


def data_root(root: str | Path | None, workspace: Path) -> Path:
    if root is not None:
        if not Path(root).exists():
            raise WayfanError(f"The data folder {root} does not exist. Check --data, or data_params.root.")
        return Path(root)
    demo = workspace / "data/demo"
    if not demo.exists():
        with locked(demo.with_name(".demo.lock")):
            if not demo.exists():
                log.info(f"No data was given, so a simulated competition is being made in {demo}.")
                write_demo(demo)
    return demo
