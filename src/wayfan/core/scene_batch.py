"""Many scenes in one set of arrays, so that a small scene costs no work of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from wayfan.core.scene import LaneLights, Observations, Scene


@dataclass(frozen=True)
class SceneBatch:
    """The fields of S `Scene`s, end to end. A scene that is too large to hold comes alone, in several batches."""

    ids: np.ndarray  # str [S]
    recordings: np.ndarray  # str [S]
    map_index: np.ndarray  # int [S]
    frame_start: np.ndarray  # int [S + 1]
    timestamps: np.ndarray  # [F]
    lags: np.ndarray | None  # [F]
    observations: Observations  # whose `frame` counts over the batch, and whose `track_id` indexes `track_ids`
    track_ids: np.ndarray  # int64 or str, sorted
    groups: Mapping[str, np.ndarray] = field(default_factory=dict)  # str [S]
    lights: LaneLights = field(default_factory=LaneLights)  # only a lone scene has any
    goes_on: bool = False  # whether the next batch holds the scene's next frames

    @classmethod
    def of(cls, scene: Scene) -> "SceneBatch":
        track, track_ids = pd.factorize(scene.observations.track_id, sort=True)
        return cls(
            ids=np.array([scene.id], object),
            recordings=np.array([scene.recording or scene.id], object),
            map_index=np.array([scene.map_index]),
            frame_start=np.array([0, len(scene.timestamps)]),
            timestamps=scene.timestamps,
            lags=scene.lags,
            observations=replace(scene.observations, track_id=track),
            track_ids=track_ids,
            groups={name: np.array([value], object) for name, value in scene.groups.items()},
            lights=scene.lights,
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def row_start(self) -> np.ndarray:
        """int [S + 1]: the bounds of each scene's observations."""
        frame = self.observations.frame
        return np.append(np.searchsorted(frame, self.frame_start[:-1]), len(frame))

    def scenes(self) -> Iterator[Scene]:
        row_start = self.row_start
        for number, name in enumerate(self.ids):
            frames = slice(*self.frame_start[number : number + 2])
            seen = self.observations.take(slice(*row_start[number : number + 2]))
            yield Scene(
                name,
                self.timestamps[frames],
                replace(seen, frame=seen.frame - frames.start, track_id=self.track_ids[seen.track_id]),
                self.lights,
                int(self.map_index[number]),
                {group: values[number] for group, values in self.groups.items()},
                self.recordings[number],
                None if self.lags is None else self.lags[frames],
            )
