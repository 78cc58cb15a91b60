"""A window's rows in groups, as clusters are added, split, merged and dropped."""

from dataclasses import dataclass, field

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.metric import Metric, totals
from subflock.models.tracking.tracks import Tracks


@dataclass
class Regrouping:
    """The first groups are the tracks, in their order; the others are new. None is renumbered.

    Only the first `current` rows are the window's own.
    """

    tracks: Tracks
    metric: Metric
    rows: Candidates
    labels: np.ndarray
    current: int
    parents: list[int] = field(default_factory=list)  # Of each new group: a track, or noise.
    # For each group that is gone, the group that took its rows, or noise.
    merged_into: dict[int, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.tracks) + len(self.parents)

    @property
    def living(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.size), list(self.merged_into))

    def is_new(self, group: int) -> bool:
        return group >= len(self.tracks)

    def members(self, group: int) -> np.ndarray:
        return np.flatnonzero(self.labels == group)

    def centers(self) -> np.ndarray:
        """The groups' means; for a track without rows, its last centre."""
        means = self.metric.means(self.rows, self.labels, self.size)
        empty = np.flatnonzero(totals(None, self.labels, self.size)[: len(self.tracks)] == 0)
        means[empty] = self.tracks.centers[empty]
        return means

    def add(self, members: np.ndarray, parent: int = NOISE) -> None:
        self.labels[members] = self.size
        self.parents.append(parent)

    def split(self, group: int, beyond: np.ndarray) -> None:
        """The side that is nearer to where the cluster was stays the cluster."""
        members = self.members(group)
        if self.is_new(group):
            self.add(members[beyond], self.parents[group - len(self.tracks)])
            return
        halves = self.metric.means(self.rows[members], beyond.astype(np.int64), 2)
        nearer = self.metric.distances(halves, self.tracks.centers, np.full(2, group)).argmin()
        self.add(members[beyond != nearer], group)

    def merge(self, one: int, other: int) -> None:
        """Merges two groups. The one with more history keeps its identity."""
        masses = np.append(self.tracks.masses, np.full(len(self.parents), -1.0))
        gone, kept = sorted([one, other], key=lambda group: (masses[group], -group))
        self.drop(gone, kept)

    def drop(self, group: int, into: int = NOISE) -> None:
        self.labels[self.labels == group] = into
        self.merged_into = {
            gone: into if to == group else to for gone, to in self.merged_into.items()
        }
        self.merged_into[group] = into
