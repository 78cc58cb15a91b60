"""The summary for fits that leave out noise: real rows, since a bucket's mean would mix it in."""

from dataclasses import replace
from typing import Self

import numpy as np

from subflock.models.block import USUAL_WEIGHT
from subflock.models.kernels.rows import fingerprints
from subflock.models.kernels.sparse import Matrix, bytes_of, csr
from subflock.models.rphash.candidates import Candidates
from subflock.models.summaries.moments import Moments

_VALUES = 1 << 21
_VALUES_FOR_ANY_COUNT = 1 << 23  # With automatic k, there may be thousands of clusters.
_FEWEST_ROWS, _MOST_ROWS = 8192, 65536
_COLUMNS_HASHED = 8  # With the row's number, a few columns are enough to tell rows apart.
_ROWS_A_CLUSTER = 40
_ROW_OVERHEAD = 32  # The bytes of a row's weight, count, priority and id.


class Reservoir:
    """A priority sample (Duffield, Lund and Thorup, 2007), drawn by hash.

    A row's draw comes from its values and its number in its file or partition. So the sample does
    not depend on the order of the rows or on the sharding, and yet equal rows have their own luck.
    """

    def __init__(self, n_clusters: int, width: int, seed: int, *, scaled: bool = False) -> None:
        values = _VALUES if n_clusters else _VALUES_FOR_ANY_COUNT
        affordable = int(np.clip(values // width, _FEWEST_ROWS, _MOST_ROWS))
        self.n_clusters, self.width, self.seed = n_clusters, width, seed
        self.capacity = max(affordable, _ROWS_A_CLUSTER * n_clusters)
        self.rows_seen = self.usual_rows = 0
        self.threshold = np.inf  # The lowest priority that has been turned away.
        self.parts = [(Candidates.of_rows(np.empty((0, width), np.float32)), np.empty(0))]
        self.moments = Moments.empty(1, width, scatter_axes=1) if scaled else None

    @property
    def units(self) -> np.ndarray | None:
        return self.moments.units() if self.moments else None

    @property
    def has_weight(self) -> bool:
        return self.rows_seen > 0

    @property
    def nbytes(self) -> int:
        return sum(bytes_of(rows.points) for rows, _ in self.parts)

    def add(self, rows: Candidates, numbers: np.ndarray | None = None) -> None:
        if numbers is None:
            numbers = np.arange(self.rows_seen, self.rows_seen + len(rows))
        self.rows_seen += len(rows)
        self.usual_rows += int(np.count_nonzero(rows.weights == USUAL_WEIGHT))
        if self.moments and len(rows):
            self.moments.merge(Moments.of_columns(rows.points, rows.weights))
        hashes = fingerprints(np.column_stack([self._marks(rows.points), numbers]), self.seed)
        priorities = ((hashes >> np.uint64(11)) + 1) / (2.0**53 * rows.weights)
        for start in range(0, len(rows), self.capacity):
            stretch = slice(start, start + self.capacity)
            self._offer(rows[stretch], priorities[stretch])

    def merge(self, other: Self) -> None:
        if (self.width, self.seed) != (other.width, other.seed):
            raise ValueError("reservoirs merge only with the same settings and width")
        self.rows_seen += other.rows_seen
        self.usual_rows += other.usual_rows
        self.threshold = min(self.threshold, other.threshold)
        if self.moments and other.moments:
            self.moments.merge(other.moments)
        for part in other.parts:
            self._offer(*part)

    def shrink(self, max_bytes: int) -> None:
        """Keeps fewer rows from now on, if they could pass this size."""
        affordable = max(2 * self.n_clusters, 1, max_bytes // (self._row_bytes() + _ROW_OVERHEAD))
        self.capacity = min(self.capacity, affordable)
        if self._held() > affordable:
            self._compact()

    def candidates(self) -> Candidates:
        """In order of priority, so that any first few are a fair sample too."""
        rows, _, threshold = self._best()
        growth = np.maximum(1, 1 / (threshold * rows.weights))
        return replace(rows, weights=rows.weights * growth, counts=rows.counts * growth)

    def _marks(self, points: Matrix) -> np.ndarray:
        """The values from which each row's draw is made."""
        return points[:, :: -(-self.width // _COLUMNS_HASHED)]

    def _row_bytes(self) -> int:
        return self.parts[-1][0].row_bytes

    def _room(self, rows: Candidates, order: np.ndarray) -> int:
        """How many of the rows it can keep, if it takes them in this order."""
        return self.capacity

    def _is_overfull(self) -> bool:
        return self._held() > 1.5 * self.capacity or len(self.parts) > 500

    def _offer(self, rows: Candidates, priorities: np.ndarray) -> None:
        if len(entering := np.flatnonzero(priorities < self.threshold)):
            self.parts.append((rows[entering], priorities[entering]))
        if self._is_overfull():
            self._compact()

    def _held(self) -> int:
        return sum(len(priorities) for _, priorities in self.parts)

    def _compact(self) -> None:
        rows, priorities, self.threshold = self._best()
        self.parts = [(rows, priorities)]

    def _best(self) -> tuple[Candidates, np.ndarray, float]:
        rows = Candidates.join([part[0] for part in self.parts])
        priorities = np.concatenate([part[1] for part in self.parts])
        order = np.argsort(priorities, kind="stable")
        # A merge with a smaller sample lowers the threshold, and rows above it are no fair draw.
        count = min(self._room(rows, order), np.count_nonzero(priorities < self.threshold))
        best, others = order[:count], order[count:]
        return rows[best], priorities[best], priorities[others].min(initial=self.threshold)


class SparseReservoir(Reservoir):
    """A sample of sparse rows, whose size follows their stored values and not their width."""

    def __init__(self, n_clusters: int, width: int, seed: int) -> None:
        super().__init__(n_clusters, width, seed)
        self.fewest = max(_FEWEST_ROWS, _ROWS_A_CLUSTER * n_clusters)
        self.capacity = max(_MOST_ROWS, self.fewest)

    def _marks(self, points: Matrix) -> np.ndarray:
        return fingerprints(points, self.seed)

    def _row_bytes(self) -> int:
        return self.nbytes // max(1, self._held())

    def _room(self, rows: Candidates, order: np.ndarray) -> int:
        values = np.cumsum(np.diff(csr(rows.points).indptr)[order])
        return min(self.capacity, max(self.fewest, int(np.count_nonzero(values <= _VALUES))))

    def _is_overfull(self) -> bool:
        values = sum(rows.points.size for rows, _ in self.parts)
        return super()._is_overfull() or min(values / _VALUES, self._held() / self.fewest) > 1.5
