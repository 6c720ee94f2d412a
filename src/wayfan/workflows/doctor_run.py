"""Take small models through the main job on simulated data, and compare each precision with float32 on the CPU."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import wayfan
from wayfan.core.errors import WayfanError
from wayfan.core.progress import reporting
from wayfan.datasets import write_demo
from wayfan.onboarding.survey import RECIPES
from wayfan.training.device_names import on_device
from wayfan.training.devices import native_precisions
from wayfan.workflows.doctor import gist

MODELS = {"raster": "demo", "vector": "demo_vector", "init": str(RECIPES / "table.yaml")}
SCENES = 10
STEPS = 60
STOP_STEP = 7  # inside the first epoch
_SETTINGS = {
    "data_params.val_frames": [20, 50, 80, 99, 140],
    "train_params.total_steps": STEPS,
    "train_params.epoch_size": 960,
    "train_params.batch_size": 32,
}
# How far a score may lie from its reference, as a share of it
SAME_WEIGHTS = {"fp32": 0.01, "fp16": 0.02, "bf16": 0.05}  # a GPU's fp32 convolutions round to TF32
SAME_RECIPE = 0.2  # rounding differences grow as training goes on


@dataclass(frozen=True)
class Check:
    device: str
    precision: str
    model: str
    part: str
    passed: bool
    detail: str


def run_checks(device: str) -> Iterator[Check]:
    """float32 on the CPU comes first, and is the reference for each precision that `device` has."""
    with TemporaryDirectory() as name, patch.dict(os.environ, WAYFAN_CACHE=str(Path(name, "stores"))):
        folder = Path(name)
        with reporting(verbose=False):
            write_demo(folder / "data", SCENES)
        reference = _Job(folder, "cpu", "fp32")
        yield from reference.checks()
        for precision in native_precisions(device):
            if (device, precision) != ("cpu", "fp32"):
                yield from _Job(folder, device, precision, reference).checks()


class _Job:
    """Each part returns what it found, and raises if that is wrong."""

    def __init__(self, folder: Path, device: str, precision: str, reference: "_Job | None" = None) -> None:
        self._folder = folder
        self._device = device
        self._precision = precision
        self._reference = reference or self
        self._losses: dict[str, float] = {}  # of each model's last epoch
        self._scores: dict[str, float] = {}  # the test NLL of each model, and of the blend

    def checks(self) -> Iterator[Check]:
        for model in MODELS:
            for part in (self.train, self.stop, self.resume, self.predict):
                yield self._check(model, part.__name__, partial(part, model))
        yield self._check("all", "blend", self.blend)

    def train(self, model: str) -> str:
        """Training is compared by its loss, as the test score of so short a run swings with rounding."""
        losses: list[float] = []
        self._train(model, "whole", on_epoch=lambda scores: losses.append(scores["train_loss"]))
        self._losses[model] = losses[-1]
        course = f"the loss went from {losses[0]:.2f} to {losses[-1]:.2f}"
        if not losses[-1] < 0.9 * losses[0]:
            raise WayfanError(course)
        if self._reference is self:
            return course
        return _compare("loss", losses[-1], self._reference._losses.get(model), SAME_RECIPE)

    def stop(self, model: str) -> str:
        if self._train(model, "resumed", max_steps=STOP_STEP).is_finished:
            raise WayfanError(f"it did not stop at step {STOP_STEP}")
        return f"at step {STOP_STEP}"

    def resume(self, model: str) -> str:
        """Resume with only the steps that are left, so that a run that starts again does not finish."""
        epochs: list[dict] = []
        result = self._train(model, "resumed", max_steps=STEPS - STOP_STEP, on_epoch=epochs.append)
        if not (result.is_finished and epochs):
            raise WayfanError(f"it did not carry on from step {STOP_STEP}")
        tolerance = 0 if self._device == "cpu" else SAME_RECIPE  # a GPU's sums come in no fixed order
        return _compare("loss", epochs[-1]["train_loss"], self._losses.get(model), tolerance, "with no stop")

    def predict(self, model: str) -> str:
        """Predict with the reference's weights, so that only the arithmetic differs."""
        copy = {"train_params.init_from": self._reference._name(model, "whole"), "train_params.train_only": []}
        self._train(model, "copy", copy)
        score = self._scores[model] = self._test_score(model, "copy")
        return _compare("NLL", score, self._reference._test_score(model, "whole"), SAME_WEIGHTS[self._precision])

    def blend(self) -> str:
        members = [self._name(model, "copy") for model in MODELS]
        result = wayfan.ensemble(members, name=self._name("all", "blend"), folder=self._folder, verbose=False)
        score = self._score(result.submission)
        self._scores["all"] = score
        best = min(self._scores[model] for model in MODELS)
        finding = f"NLL {score:.2f}, against {best:.2f} for its best member"
        if not score <= best * (1 + SAME_RECIPE):
            raise WayfanError(finding)
        if self._reference is self:
            return finding
        return _compare("NLL", score, self._reference._scores.get("all"), SAME_RECIPE)

    def _check(self, model: str, part: str, attempt: Callable[[], str]) -> Check:
        check = partial(Check, self._device, self._precision, model, part)
        try:
            with on_device(self._device):
                return check(True, attempt())
        except Exception as error:  # whatever it is, the other parts are still worth trying
            return check(False, str(error) if isinstance(error, WayfanError) else gist(error))

    def _name(self, model: str, role: str) -> str:
        return f"{model}-{role}-{self._device.partition(':')[0]}-{self._precision}"

    def _train(self, model: str, role: str, changes: dict[str, Any] | None = None, **options: Any) -> Any:
        return wayfan.train(
            MODELS[model],
            name=self._name(model, role),
            data=self._folder / "data",
            overrides=_SETTINGS | {"train_params.precision": self._precision} | (changes or {}),
            folder=self._folder,
            verbose=False,
            **options,
        )

    def _test_score(self, model: str, role: str) -> float:
        with on_device(self._device):
            result = wayfan.predict(self._name(model, role), split="test", folder=self._folder, verbose=False)
        return self._score(result.submission)

    def _score(self, submission: Path | None) -> float:
        if submission is None:
            raise WayfanError("no submission was written")
        return wayfan.score(submission, self._folder / "data/gt.csv", folder=self._folder, verbose=False)["nll"]


def _compare(
    name: str, score: float, expected: float | None, tolerance: float, source: str = "in fp32 on the CPU"
) -> str:
    if expected is None:
        raise WayfanError(f"the run {source} failed, so there is nothing to compare with")
    finding = f"{name} {score:.2f}, against {expected:.2f} {source}"
    if not math.isclose(score, expected, rel_tol=tolerance):
        raise WayfanError(f"{finding}: {abs(score - expected):.2g} apart, where {tolerance:.0%} is allowed")
    return finding
