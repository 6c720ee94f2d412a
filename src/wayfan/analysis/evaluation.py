"""A run's held-out forecasts, joined to the scenes that they were made in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from wayfan.analysis.traits import traits_of
from wayfan.core.errors import WayfanError
from wayfan.core.forecast import Forecast, Truth
from wayfan.core.units import Symbols
from wayfan.data.off_road import off_road_scorer
from wayfan.data.samples import Samples
from wayfan.metrics.base import Metric, own_values
from wayfan.metrics.built_in import METRICS, OFF_ROAD
from wayfan.metrics.joint import MOMENT_LABELS, Worlds
from wayfan.metrics.scores import Scores, sample_errors
from wayfan.metrics.wording import Gauge
from wayfan.models.base import Model
from wayfan.tasks.baseline import constant_velocity

BASELINE = "baseline"  # its `model_type`


@dataclass(frozen=True)
class Part:
    """The cases that one model held out: a fold, or the validation split."""

    fold: int | None
    samples: Samples
    numbers: np.ndarray  # int [N]: which of the samples they are
    load_model: Callable[[], Model] | None = None  # an ensemble has no one network


@dataclass(frozen=True)
class Case:
    """One sample, with what was forecast for it, if anything was."""

    samples: Samples
    number: int
    forecast: Forecast | None = None  # one row
    load_model: Callable[[], Model] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `wayfan.open_run` returns. Its rows are cases, numbered from 0; points are in each agent's frame.

    For a joint run or metric the cases are whole moments. In `cases` and in slices, a joint distance is then each
    agent's own, in its moment's best world.

    Attributes:
        name: The run's name.
        model_type: Its model type.
        metric: The name of the headline score, which ranks and compares cases.
        cases: A data frame with a row for each sample: its ids, any `fold`, its errors, and these traits. `speed` is in
            m/s at the last observed step, and `kind` is the agent's class. `history` and `future` count the model's
            past and future steps in which the agent was seen. `distance` is the metres to its last available position.
            `turning` is `still` under 1 m, and otherwise goes by the angle from the heading to the farther half of the
            path: `straight` within 20°, `back` past 135°, or `left` or `right`. The index is the case number that plots
            take.
        errors: The errors alone.
        curves: The training loss and the validation scores, by fold and epoch.
        forecast: Arrays as they are scored: `modes` and `confidence`.
        truth: Arrays of what happened: `target` and `valid`.
        baseline: Constant velocity on the same cases. Pass it wherever a run goes.
    """

    name: str
    model_type: str
    metric: str
    forecast: Forecast  # as it is scored, with no more modes than a submission holds
    unreduced: Forecast  # with all of the model's modes
    truth: Truth
    parts: Sequence[Part]  # in the order of the rows
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)
    own_scorer: Metric | None = None  # where the name is not enough
    is_joint: bool = False  # whether its forecast or its metric is; then its cases are whole moments
    coverage: float | None = None  # that the run is calibrated for; `forecast` is as it was before
    whole_scores: Scores = field(default_factory=dict)  # metrics.json, where the cases are only some of its samples

    def __len__(self) -> int:
        return len(self.truth)

    def __repr__(self) -> str:
        score = self.score
        cases = f"{len(self):,} {'simulated ' if self.simulated else ''}cases"
        return f"<Evaluation of {self.name}: {self.metric} {score:.3f} on {cases}>"

    @property
    def scorer(self) -> Metric:
        return self.own_scorer or METRICS[self.metric]()

    def gauge(self, name: str | None = None) -> Gauge:
        """Say how the headline score, or another, is written in the data's own unit."""
        return Gauge.of({"distance_unit": self.scorer.length_symbol}, name or self.metric, self.scorer.unit)

    @property
    def heading(self) -> str:
        """The headline score's label, with its unit."""
        symbol = self.gauge().symbol
        return f"{self.scorer.label} ({symbol})" if symbol else self.scorer.label

    @property
    def steps(self) -> np.ndarray:
        """int [N]: how many steps of each case are available."""
        return self.truth.valid.sum(1)

    @property
    def score(self) -> float:
        return self.scorer.total(self.values[self.metric], self.steps)

    @property
    def simulated(self) -> bool:
        return self.parts[0].samples.store.simulated

    @property
    def symbols(self) -> Symbols:
        return self.parts[0].samples.layout.symbols

    @property
    def seconds_ahead(self) -> np.ndarray:
        """float [T]: when each forecast step is."""
        layout = self.parts[0].samples.layout
        return layout.future_leads * layout.step_seconds

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """Each metric's `per_sample`, from which the score of any cases is found."""
        values = sample_errors(self.forecast, self.truth, self.scorer, self.is_joint)
        if self.scorer.has_metres and (off_road := off_road_scorer(self.parts[0].samples.store)):
            values[OFF_ROAD] = off_road(self.forecast, self.truth)
        return values

    @cached_property
    def agent_values(self) -> dict[str, np.ndarray]:
        """The same, for slices that divide moments: a joint distance is each agent's own, in its best world."""
        if not self.is_joint:
            return self.values
        in_worlds = Worlds(self.forecast, self.truth).agent_errors(None)
        return {name: in_worlds[name] if name in MOMENT_LABELS else values for name, values in self.values.items()}

    @cached_property
    def errors(self) -> pd.DataFrame:
        """One row for each case and one column for each metric."""
        return pd.DataFrame(
            {name: own_values(per_sample) for name, per_sample in self.agent_values.items()}
        ).rename_axis("case")

    @cached_property
    def cases(self) -> pd.DataFrame:
        """One row for each case: its ids, its traits and its errors."""
        frames = [
            traits_of(part.samples, part.numbers).assign(**{} if part.fold is None else {"fold": part.fold})
            for part in self.parts
        ]
        return pd.concat(frames, ignore_index=True).rename_axis("case").join(self.errors)

    @cached_property
    def baseline(self) -> "Evaluation":
        """Constant velocity on the same cases."""
        forecast = Forecast.concatenate([constant_velocity(part.samples, part.numbers) for part in self.parts])
        parts = [replace(part, load_model=None) for part in self.parts]
        return replace(
            self,
            name="constant velocity",
            model_type=BASELINE,
            forecast=forecast,
            unreduced=forecast,
            parts=parts,
            curves=pd.DataFrame(),
            whole_scores=self.whole_scores.get("baseline", {}),
        )


def case_of(source: Evaluation | Samples, case: int) -> Case:
    """A case of a run, or a sample of a split."""
    if not 0 <= case < len(source):
        raise WayfanError(f"There is no case {case}: they are numbered from 0 to {len(source) - 1}.")
    if isinstance(source, Samples):
        return Case(source, int(case))
    starts = np.cumsum([0, *(len(part.numbers) for part in source.parts)])
    index = int(np.searchsorted(starts, case, "right")) - 1
    part = source.parts[index]
    forecast = source.forecast.take(slice(case, case + 1))
    return Case(part.samples, int(part.numbers[case - starts[index]]), forecast, part.load_model)
