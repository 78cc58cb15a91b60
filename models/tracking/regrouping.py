"""A window's rows in groups, as clusters are added, split, merged and dropped."""

from dataclasses import dataclass, field

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.metric import Metric, totals
from subflock.models.tracking.tracks import Tracks

_YOUNG_WINDOWS = 12  # Until then, most of the memory is from before a birth.


@dataclass
class Regrouping:
    """The first groups are the tracks, in their order; the others are new. None is renumbered.

    The window's own rows come first, and then the memory's. Of those, the `latest` show how the
    clusters lie now: the window's, and enough others to fill up a small one.
    """

    tracks: Tracks
    metric: Metric
    rows: Candidates
    labels: np.ndarray
    ages: np.ndarray  # In windows.
    is_usual: np.ndarray
    track_ages: np.ndarray  # The windows since each was born, split or merged.
    current: int
    latest: int
    parents: list[int] = field(default_factory=list)  # Of each new group: a track, or noise.
    # For each group that is gone, the group that took its rows, or noise.
    merged_into: dict[int, int] = field(default_factory=dict)
    found: set[int] = field(default_factory=set)  # The new groups that were there all along.

    @property
    def size(self) -> int:
        return len(self.tracks) + len(self.parents)

    @property
    def living(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.size), list(self.merged_into))

    @property
    def newcomers(self) -> np.ndarray:
        """Of each group: whether it is a young track, or is being born."""
        new = enumerate(self.parents, len(self.tracks))
        is_born = [parent == NOISE and group not in self.found for group, parent in new]
        return np.append(self.track_ages <= _YOUNG_WINDOWS, np.array(is_born, np.bool_))

    def is_new(self, group: int) -> bool:
        return group >= len(self.tracks)

    def members(self, group: int) -> np.ndarray:
        """Among the latest rows."""
        return np.flatnonzero(self.labels[: self.latest] == group)

    def centers(self) -> np.ndarray:
        """A new group's mean, and that of a track's latest rows; with none, its last centre."""
        used = (np.arange(len(self.rows)) < self.latest) | (self.labels >= len(self.tracks))
        means = self.metric.means(self.rows[used], self.labels[used], self.size)
        empty = np.flatnonzero(totals(None, self.labels[used], self.size)[: len(self.tracks)] == 0)
        means[empty] = self.tracks.centers[empty]
        return means

    def add(self, members: np.ndarray, parent: int = NOISE, *, was_there: bool = False) -> None:
        self.labels[members] = self.size
        self.found |= {self.size} if was_there else set()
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
