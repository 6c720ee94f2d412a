"""Decide which member a free core or GPU trains next, and for how long."""

import re
import time
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from wayfan.core.errors import WayfanError
from wayfan.experiment.schema import Experiment
from wayfan.runs.run import Run
from wayfan.training.threads import thread_share
from wayfan.workflows.fit.member import Order, make_member
from wayfan.workflows.fit.recipes import Recipe
from wayfan.workflows.fit.record import Member, Record
from wayfan.workflows.jobs import Job

MAX_MEMBERS = 32
# Shares of the minutes:
SEARCHING = 0.03  # for the blend's weights and reduction
GRACE = 0.08  # by which a slow member may be late, before it is stopped
LEAST_SHARE = 0.08  # no member is begun with less
_FURTHER_MEMBER = 0.3  # what each adds to the time of blending one
_LAG = 0.03  # of the best score: a recipe that is further behind comes less often
_LAGGARDS_WAIT = 3  # rounds


class Budget:
    """The seconds of all calls together."""

    def __init__(self, seconds: float, began: float) -> None:
        self.seconds = seconds
        self.began = began  # by `time.monotonic`, as if all calls had been one

    @property
    def spent(self) -> float:
        return time.monotonic() - self.began

    @property
    def left(self) -> float:
        return self.seconds - self.spent


class Schedule:
    """An iterator of jobs, which is asked whenever a place is free. Members that were begun earlier come first."""

    def __init__(
        self,
        run: Run,
        base: Experiment,
        recipes: list[Recipe],
        overrides: Mapping[str, Any],
        record: Record,
        budget: Budget,
        places: int,
        least_seconds: float,
    ) -> None:
        self._run = run
        self._base = base
        self._recipes = {recipe.name: recipe for recipe in recipes}
        self._overrides = {key: value for key, value in overrides.items() if not key.startswith("data_params.")}
        self._record = record
        self._budget = budget
        self._places = places
        self._least_seconds = least_seconds
        # One that failed is tried again too, as the cause may have passed.
        self._resumed = [
            member for member in record.members if member.state != "finished" and member.recipe in self._recipes
        ]
        self.starts: dict[str, float] = {}  # when each of this call's members began

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Job:
        record, budget = self._record, self._budget
        left = budget.left - self._blend_seconds()
        least = max(LEAST_SHARE * budget.seconds, self._least_seconds + record.overhead)
        if self._resumed and left > 0:
            member = self._resumed.pop(0)
            member.state = "begun"
        elif (left >= least or not record.members) and len(record.members) < MAX_MEMBERS:
            member = self._new_member()
        else:
            raise StopIteration
        recipe = self._recipes[member.recipe]
        seconds = max(recipe.share * budget.seconds, least)
        if left - seconds < least:  # nothing would fit after it
            seconds = left
        seed = {"seed": self._base.seed + record.members.index(member)}
        order = Order(
            member.name,
            base_name(self._run),
            recipe.keys | self._overrides | seed,
            recipe.passes,
            seconds - record.overhead,
            left + GRACE * budget.seconds,
            thread_share(self._places),
            self._run.workspace,
        )
        self.starts[member.name] = time.monotonic()
        return Job(member.name, partial(make_member, order))

    def _blend_seconds(self) -> float:
        members = len(self._record.names("finished")) + self._places
        return self._record.first_blend_seconds * (1 + _FURTHER_MEMBER * members) + SEARCHING * self._budget.seconds

    def _new_member(self) -> Member:
        """Take the first of the recipes whose turn it is. One that has failed is not tried again."""
        members, best = self._record.members, self._record.best
        uses = Counter(member.recipe for member in members)
        failed = {member.recipe for member in members if member.error}
        usable = [
            name for name, recipe in self._recipes.items() if name not in failed and not (recipe.stopgap and uses[name])
        ]
        if not usable:
            raise StopIteration
        waits = {name: _LAGGARDS_WAIT if best(name) > best() + _LAG * abs(best()) else 1 for name in usable}
        recipe = min(usable, key=lambda name: uses[name] * waits[name])
        name = f"{self._run.name}_{len(members) + 1}_{recipe}"
        members.append(Member(name, recipe))
        return members[-1]


def base_name(run: Run) -> str:
    return f"{run.name}_data"


def refuse_taken_names(run: Run) -> None:
    """A new fit writes NAME and NAME_1_..., and must not take a user's own files of such names for its members."""
    member = re.compile(rf"{re.escape(run.name)}_\d+_(?!data$)[a-z_]+")
    homes = (run.workspace.checkpoints, run.workspace.folder / "experiments")
    taken = [path for home in homes for path in home.glob("*") if member.fullmatch(path.stem)]
    if run.is_taken() or taken:
        raise WayfanError(f"{run.folder if run.is_taken() else taken[0]} exists already. Choose another --name.")
