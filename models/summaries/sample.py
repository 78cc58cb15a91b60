"""A sample of rows that depends on their content alone: not on their order, nor on the sharding."""

from typing import Any, Self

import numpy as np

from subflock.models.kernels.rows import fingerprints
from subflock.models.summaries.count_min import CountMinSketch

# A row that is this share of the input is too common to miss. The sketch's error is a tenth of it.
_COMMON_SHARE, _SKETCH_EPSILON, _SKETCH_DELTA = 0.001, 1e-4, 0.05
# Rows are added so many capacities at a time, and compacted once they fill so many capacities or
# parts. Larger values sort less often, and hold more memory.
_BATCH_CAPACITIES, _MOST_CAPACITIES, _MOST_PARTS = 4, 2, 1000
_CHANCE_DEVIATIONS = 6  # Enough that none of a sketch's many counters is likely to pass by chance.


class RowSample:
    """The distinct rows of smallest hash, with how often each came.

    One row can make up much of a table, and would be as easy to miss as any other. A count-min
    sketch notices this; given that sketch as `repeats`, a second sample is sure to hold such rows.
    """

    def __init__(
        self, capacity: int, width: int, seed: int, repeats: CountMinSketch | None = None
    ) -> None:
        self._capacity, self._seed, self._repeats = capacity, seed, repeats
        self.seen = CountMinSketch(_SKETCH_EPSILON, _SKETCH_DELTA)
        self._threshold = np.inf
        # Rows, hashes and counts. Parts are collected, and compacted together now and then.
        self._parts = [(np.empty((0, width), np.float32), np.empty(0, np.uint64), np.empty(0))]

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds only the rows that are kept, so that it fits a runner's buffers."""
        return vars(self) | {"_parts": [self._kept()]}

    def add(self, rows: np.ndarray) -> None:
        for start in range(0, len(rows), _BATCH_CAPACITIES * self._capacity):
            some = rows[start : start + _BATCH_CAPACITIES * self._capacity]
            hashes = fingerprints(some, self._seed)
            self.seen.add(hashes)
            entering = np.flatnonzero(self._priorities(hashes) <= self._threshold)
            self._append(some[entering], hashes[entering], np.ones(len(entering)))

    def merge(self, other: Self) -> None:
        if (self._capacity, self._seed) != (other._capacity, other._seed):
            raise ValueError("samples merge only with the same capacity and seed")
        self.seen.merge(other.seen)
        for part in other._parts:
            self._append(*(array.copy() for array in part))

    def may_lack_common_rows(self) -> bool:
        """Whether it left rows out, and some row is so common that missing it would matter."""
        counters = self.seen.table.max(axis=1).min() - _chance_count(self.seen)
        is_partial = self._kept()[2].sum() < self.seen.total
        return bool(is_partial and counters > _COMMON_SHARE * self.seen.total)

    def rows(self) -> np.ndarray:
        """Up to `capacity` rows in random order, each as often as its share of the input asks."""
        rows, hashes, counts = self._kept()
        if counts.sum() < self.seen.total:
            counts = counts / np.minimum(1, self._boosts(hashes) * self._priorities(hashes).max())
        size = int(min(self._capacity, self.seen.total))
        marks = (np.arange(size) + 0.5) * (counts.sum() / max(1, size))
        chosen = np.searchsorted(np.cumsum(counts), marks)
        return rows[np.random.default_rng(self._seed).permutation(chosen)]

    def _boosts(self, hashes: np.ndarray) -> np.ndarray | float:
        if self._repeats is None:
            return 1.0
        return np.maximum(1, self._repeats.estimates(hashes) - _chance_count(self._repeats))

    def _priorities(self, hashes: np.ndarray) -> np.ndarray:
        return (hashes >> np.uint64(11)).astype(np.int64) / (2**53 * self._boosts(hashes))

    def _append(self, rows: np.ndarray, hashes: np.ndarray, counts: np.ndarray) -> None:
        self._parts.append((rows, hashes, counts))
        held = sum(len(part[1]) for part in self._parts)
        if held > _MOST_CAPACITIES * self._capacity or len(self._parts) > _MOST_PARTS:
            self._parts = [self._kept()]
            if len(self._parts[0][1]) == self._capacity:
                self._threshold = float(self._priorities(self._parts[0][1]).max())

    def _kept(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, hashes, counts = (np.concatenate(arrays) for arrays in zip(*self._parts, strict=True))
        distinct, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        best = np.argsort(self._priorities(distinct), kind="stable")[: self._capacity]
        return rows[first[best]], distinct[best], np.bincount(inverse, counts)[best]


def _chance_count(sketch: CountMinSketch) -> float:
    """What a counter can reach from rows that are all different."""
    mean = sketch.total / sketch.table.shape[1]
    return mean + _CHANCE_DEVIATIONS * np.sqrt(mean) + _CHANCE_DEVIATIONS
