"""What a fit has done so far, so that another call can go on from there."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from wayfan.core.errors import WayfanError
from wayfan.core.files import read_stored, write_stored
from wayfan.core.staleness import Fingerprints

KIND = "fit record"


@dataclass
class Member:
    name: str  # of its experiment and its run
    recipe: str
    state: Literal["begun", "finished", "failed"] = "begun"
    error: str | None = None
    seconds: float = 0  # that it took, if it is finished
    cost: float | None = None  # its held-out score then, signed so that lower is better


@dataclass
class Record:
    request: dict[str, Any]  # the paths and the settings that the user gave
    fingerprints: Fingerprints = field(default_factory=dict)  # of the data that its members train on
    members: list[Member] = field(default_factory=list)
    seconds: float = 0  # spent, over all calls
    overhead: float = 0  # seconds that a member takes beside its steps and forecasts
    first_blend_seconds: float = 0  # to blend, submit and report one member

    def names(self, state: str) -> list[str]:
        return [member.name for member in self.members if member.state == state]

    def best(self, recipe: str | None = None) -> float:
        """Give the least cost of any finished member, or of one recipe's."""
        costs = (member.cost for member in self.members if recipe in (None, member.recipe))
        return min((cost for cost in costs if cost is not None), default=math.nan)


def read_record(path: Path) -> Record:
    content = read_stored(KIND, path)
    try:
        content["members"] = [Member(**member) for member in content["members"]]
        return Record(**content)
    except (KeyError, TypeError) as error:
        raise WayfanError(f"{path} is damaged ({error!r:.80}). Choose another --name.") from error


def write_record(path: Path, record: Record) -> None:
    write_stored(KIND, path, asdict(record))
