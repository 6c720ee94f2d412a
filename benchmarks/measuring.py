"""What the benchmarks share: their arguments, clocks, tables, and the line to a peer."""

import argparse
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

L5KIT_SHAPE = {
    "raster_params": {"raster_size": [224, 224], "pixel_size": [0.5, 0.5], "ego_center": [0.25, 0.5]},
    "model_params": {"history_num_frames": 10, "history_box_frames": None},
    "data_params": {"min_history": 10, "min_future": 1},
}
WAYFAN = (sys.executable, "-m", "wayfan")
_RSS_BYTES = 1 if sys.platform == "darwin" else 1024


def parser_for(description: str, data: bool = True, l5kit: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if data:
        parser.add_argument(
            "data", type=lambda text: Path(text).resolve(), help="a folder in the layout of Kaggle's Lyft data"
        )
    if l5kit:
        parser.add_argument("--l5kit-python", required=True, help="the Python of an environment that has l5kit")
    return parser


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, which also takes the scene stores of this process and its children."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WAYFAN_CACHE"] = str(Path(folder, "stores"))
        yield Path(folder)


@dataclass(frozen=True)
class Cost:
    wall: float  # seconds
    cpu: float  # seconds, over all threads
    result: Any = None
    peak_bytes: int = 0  # of the whole process; a child's is never less than its parent's


def cost_of(job: Callable[..., Any], *arguments: Any) -> Cost:
    wall, cpu = time.perf_counter(), time.process_time()
    result = job(*arguments)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return Cost(wall, cpu, result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_BYTES)


def in_new_process(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def cost_of_command(*command: str | Path, folder: Path | None = None) -> Cost:
    """From its start to its exit. The result is what it printed."""
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, printed, usage.ru_maxrss * _RSS_BYTES)


@contextmanager
def peer(python: str, name: str) -> Iterator[Callable[..., Cost]]:
    """Gives a function that runs a job of NAME_peer.py, by its name, in that package's own environment."""
    command = [python, Path(__file__).with_name(f"{name}_peer.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(job: str, *arguments: Any) -> Cost:
            print(json.dumps([job, *arguments], default=str), file=process.stdin, flush=True)
            return Cost(*json.loads(process.stdout.readline() or sys.exit(f"{name} failed in '{job}'.")))

        yield ask


def writable_copy(data: Path, folder: Path) -> Path:
    """l5kit writes into any store that it opens."""
    copy = shutil.copytree(data, folder / "copy", copy_function=shutil.copyfile)
    for inner in [copy, *filter(Path.is_dir, copy.rglob("*"))]:
        inner.chmod(0o755)
    return copy


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, as docs/benchmarks.md has it."""
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    print("", lines[0], "|---|" + "--:|" * (len(header) - 1), *lines[1:], sep="\n", flush=True)
