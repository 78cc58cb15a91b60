"""Rows kept from earlier windows, to judge a new one by."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subflock.models.block import EXCERPT_LENGTH
from subflock.models.kernels.rows import fingerprints
from subflock.models.rphash.candidates import Candidates

# The memory holds at least so many rows, and so many for each cluster, if its bytes allow.
_FEWEST_ROWS, _ROWS_A_CLUSTER = 8192, 40


def capacity(clusters: int) -> int:
    return max(_FEWEST_ROWS, _ROWS_A_CLUSTER * clusters)


@dataclass
class Memory:
    """Each field has one item for each row. The rows of lowest rank come first, and stay longest."""

    points: np.ndarray
    owners: np.ndarray  # The id of its cluster, or noise.
    times: np.ndarray  # The end of its window.
    ranks: np.ndarray
    texts: np.ndarray  # None where it had none.
    is_usual: np.ndarray  # Whether a baseline found it usual.

    @classmethod
    def empty(cls, width: int) -> Self:
        kinds = (np.int64, np.int64, np.float64, object, np.bool_)
        return cls(np.empty((0, width), np.float32), *(np.empty(0, kind) for kind in kinds))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, which: slice | np.ndarray) -> "Memory":
        return Memory(**{name: array[which] for name, array in vars(self).items()})

    def first(self, count: int) -> "Memory":
        """So many of the lowest rank."""
        return self[np.argsort(self.ranks, kind="stable")[:count]]

    def updated(self, window: "Memory", capacity: int) -> "Memory":
        """With a window's rows. Those that a baseline found usual have as much room again."""
        theirs = vars(window.first(capacity) if not window.is_usual.any() else window)
        both = Memory(**{name: np.concatenate([a, theirs[name]]) for name, a in vars(self).items()})
        order = np.argsort(both.ranks, kind="stable")
        is_usual = both.is_usual[order]
        return both[order[np.where(is_usual, is_usual.cumsum(), (~is_usual).cumsum()) <= capacity]]

    def without(self, clusters: np.ndarray) -> "Memory":
        return self[~np.isin(self.owners, clusters)] if len(clusters) else self

    def within(self, max_bytes: int) -> "Memory":
        text_bytes = EXCERPT_LENGTH * bool(self.texts.any())
        count = max_bytes // (self.points.itemsize * self.points.shape[1] + text_bytes)
        return self if len(self) <= count else self.first(count)

    def apart_from(self, points: np.ndarray, start: int) -> "Memory":
        """Without the rows that an overlapping window brings again, which are no further evidence."""
        overlaps = np.flatnonzero(self.times > start)
        if not len(overlaps):
            return self
        is_again = np.isin(fingerprints(self.points[overlaps], 0), fingerprints(points, 0))
        return self[np.delete(np.arange(len(self)), overlaps[is_again])]

    def beside(self, rows: Candidates) -> Candidates:
        """A window's rows followed by these, each as heavy as one of those."""
        weights, counts = (np.full(len(self), each.mean()) for each in (rows.weights, rows.counts))
        texts = None if rows.texts is None else self.texts
        return Candidates.join([rows, Candidates(self.points, weights, counts, texts=texts)])
