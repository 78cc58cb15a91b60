"""Rows kept from earlier windows, to judge a new one by."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subflock.models.kernels.rows import fingerprints
from subflock.models.rphash.candidates import Candidates

_ROWS = 2048


@dataclass
class Memory:
    """Each field has one item for each row. The rows of lowest rank are the ones that stay."""

    points: np.ndarray
    counts: np.ndarray  # The rows that it stood for in its window.
    owners: np.ndarray  # The id of its cluster.
    times: np.ndarray  # The end of its window.
    rows_before: np.ndarray  # Of the stream, before its window.
    ranks: np.ndarray

    @classmethod
    def empty(cls, width: int) -> Self:
        whole, real = np.empty(0, np.int64), np.empty(0)
        return cls(np.empty((0, width), np.float32), real, whole, whole, whole, real)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, which: slice | np.ndarray) -> "Memory":
        return Memory(**{name: array[which] for name, array in vars(self).items()})

    def __add__(self, other: "Memory") -> "Memory":
        """In order of rank."""
        ours, theirs = vars(self), vars(other[np.argsort(other.ranks, kind="stable")[:_ROWS]])
        both = Memory(**{name: np.concatenate([ours[name], theirs[name]]) for name in ours})
        return both[np.argsort(both.ranks, kind="stable")[:_ROWS]]

    def within(self, max_bytes: int) -> "Memory":
        """The first rows, as many as fit. They are copied, so that the others can be freed."""
        count = max_bytes // (self.points.itemsize * self.points.shape[1])
        return self if len(self) <= count else self[np.arange(count)]

    def apart_from(self, points: np.ndarray) -> "Memory":
        """A row that comes again, as in overlapping windows, is no further evidence."""
        if not len(self):
            return self
        return self[~np.isin(fingerprints(self.points, 0), fingerprints(points, 0))]

    def beside(self, rows: Candidates) -> Candidates:
        """A window's rows followed by these, each as heavy as one of those."""
        if not len(self):
            return rows
        weights = np.full(len(self), rows.weights.mean())
        return Candidates.join([rows, Candidates(self.points, weights, self.counts)])
