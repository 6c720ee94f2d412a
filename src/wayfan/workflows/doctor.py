"""What a bug report needs to know of this machine, and what is wrong with it. PyTorch may be what is broken."""

import os
import platform
import shutil
import subprocess
from dataclasses import dataclass, field
from importlib import import_module, metadata
from pathlib import Path

from packaging.requirements import Requirement

from wayfan import __version__
from wayfan.core.cores import usable_cores

MIN_FREE_GB = 2
_DEVELOPERS_EXTRAS = ("all", "lint", "test")
_VARIABLES = ("OMP_", "GOMP_", "MKL_", "CUDA_VISIBLE_DEVICES", "WAYFAN_CACHE", "WAYFAN_DEVICE")


@dataclass
class Diagnosis:
    versions: dict[str, str] = field(default_factory=dict)
    devices: dict[str, str] = field(default_factory=dict)
    device: str | None = None  # what `auto` gives, like `precision`; None if PyTorch cannot say
    precision: str | None = None
    threads: int | None = None
    cores: int = field(default_factory=usable_cores)
    variables: dict[str, str] = field(default_factory=dict)
    free_gb: dict[str, float] = field(default_factory=dict)  # for each folder that is written to
    missing_extras: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def diagnose() -> Diagnosis:
    found = Diagnosis(
        versions={"wayfan": __version__, "python": platform.python_version(), "system": platform.platform()},
        variables={name: value for name, value in sorted(os.environ.items()) if name.startswith(_VARIABLES)},
    )
    for examine in (_packages, _disks, _devices, _imports):
        try:
            examine(found)
        except Exception as error:  # a broken installation raises anything
            found.problems.append(f"Checking the {examine.__name__.lstrip('_')} failed with {gist(error)}")
    return found


def gist(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _packages(found: Diagnosis) -> None:
    extras = metadata.metadata("wayfan").get_all("Provides-Extra", [])
    for extra in ["", *(name for name in extras if name not in _DEVELOPERS_EXTRAS)]:
        for needed in map(Requirement, metadata.requires("wayfan") or []):
            applies = needed.marker.evaluate({"extra": extra}) if needed.marker else not extra
            if not applies:
                continue
            try:
                version = metadata.version(needed.name)
                found.versions[needed.name] = version
            except metadata.PackageNotFoundError:
                if not extra:
                    found.problems.append(f"{needed.name} is not installed. In wayfan's folder, run: pip install .")
                elif extra not in found.missing_extras:
                    found.missing_extras.append(extra)
                continue
            if not extra and not needed.specifier.contains(version, prereleases=True):
                found.problems.append(f"{needed.name} is {version}, but wayfan needs {needed.specifier}.")


def _disks(found: Diagnosis) -> None:
    for wanted in (Path.cwd(), Path(os.environ.get("WAYFAN_CACHE", "")).resolve()):
        folder = next(path for path in (wanted, *wanted.parents) if path.exists())
        if str(folder) in found.free_gb:
            continue
        free = round(shutil.disk_usage(folder).free / 1e9, 1)
        found.free_gb[str(folder)] = free
        if not os.access(folder, os.W_OK):
            found.problems.append(f"{folder} cannot be written to. Work in another folder, or change WAYFAN_CACHE.")
        elif free < MIN_FREE_GB:
            found.problems.append(f"Only {free} GB is free in {folder}, for checkpoints and scene stores.")


def _devices(found: Diagnosis) -> None:
    import torch

    from wayfan.training.devices import Placement, missing_kernels, native_precisions
    from wayfan.training.params import TrainParams

    found.versions["torch"] = str(torch.__version__)  # with its build, as in 2.10.0+cu128
    instructions = torch.backends.cpu.get_cpu_capability()
    found.devices["cpu"] = f"{platform.machine()}, {instructions}; {', '.join(native_precisions('cpu'))}"
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        name = f"cuda:{index}"
        gpu = torch.cuda.get_device_properties(index)
        found.devices[name] = f"{gpu.name}, {gpu.total_memory / 1e9:.0f} GB; {', '.join(native_precisions(name))}"
        if fault := missing_kernels(index):
            found.problems.append(fault)
    if not torch.cuda.is_available() and (gpu_name := _gpu_of_driver()):
        if torch.version.cuda is None:
            cause = "it is a CPU-only build. Install a CUDA build: see pytorch.org/get-started"
        elif "CUDA_VISIBLE_DEVICES" in os.environ:
            cause = "CUDA_VISIBLE_DEVICES may hide it, or the driver may be too old"
        else:
            cause = f"the driver may be too old for CUDA {torch.version.cuda}. Install a build for an older CUDA"
        found.problems.append(f"PyTorch cannot use the {gpu_name}: {cause}.")
    placement = Placement.choose(TrainParams())
    found.device = str(placement.device)
    found.precision = placement.precision
    found.threads = torch.get_num_threads()
    if found.threads > found.cores:
        found.problems.append(f"{found.threads} threads share {found.cores} cores. Lower OMP_NUM_THREADS, or unset it.")
    torch.ones(2, device=placement.device).sum().item()  # fails if the driver or the GPU is broken


def _gpu_of_driver() -> str:
    """Give the name of the first NVIDIA GPU, whatever PyTorch sees; empty if there is none."""
    if not shutil.which("nvidia-smi"):
        return ""
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True, timeout=30)
    return answer.stdout.partition("\n")[0] if answer.returncode == 0 else ""


def _imports(found: Diagnosis) -> None:
    """Libraries that are compiled against another, and break when that one is replaced."""
    for module in ("numba", "pandas", "pyarrow", "torchvision"):  # timm imports torchvision
        try:
            import_module(module)
        except Exception as error:
            found.problems.append(f"{module} cannot be imported ({gist(error)}). Install it again.")
