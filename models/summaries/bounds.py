"""Each group's least and greatest value in each column."""

import threading
from dataclasses import dataclass
from typing import Self

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.threads import in_parallel


@dataclass
class Bounds:
    """The minimum and maximum of each column, for each group of rows.

    Attributes:
        counts: The rows in each group, of shape (groups,).
        low: The minima, of shape (groups, columns); inf where no value was seen.
        high: The maxima, of the same shape; -inf where no value was seen.

    Example:
        >>> bounds = Bounds.empty(groups=1, width=2)
        >>> bounds.add(np.array([[1.0, 5.0], [3.0, np.nan]]))
        >>> bounds.low.tolist(), bounds.high.tolist()
        ([[1.0, 5.0]], [[3.0, 5.0]])
    """

    counts: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def empty(cls, groups: int, width: int) -> Self:
        """Makes bounds that have seen no rows.

        Args:
            groups: The number of groups.
            width: The number of columns.

        Returns:
            Bounds with zero counts, `low` at inf and `high` at -inf.
        """
        infinite = np.full((groups, width), np.inf)
        return cls(np.zeros(groups, np.int64), infinite, -infinite)

    def add(
        self, rows: np.ndarray, labels: np.ndarray | None = None, within: "Bounds | None" = None
    ) -> None:
        """Widens the bounds to hold these rows. NaN is ignored.

        Args:
            rows: Values of shape (n, columns).
            labels: Each row's group, of shape (n,); by default 0. A negative label skips the row.
            within: Bounds of the same shape. Values outside them are ignored, but their rows count.
        """
        labels = np.zeros(len(rows), np.int64) if labels is None else labels
        infinite = np.full_like(self.low, np.inf)
        outer = (within.low, within.high) if within else (-infinite, infinite)
        rows, lock = frozen(rows), threading.Lock()

        def widen(start: int, stop: int) -> None:
            own = self.empty(*self.low.shape)
            _widen(rows[start:stop], labels[start:stop], *outer, own.counts, own.low, own.high)
            with lock:
                self.merge(own)

        in_parallel(widen, len(rows), 16 * rows.shape[1])

    def merge(self, other: Self) -> None:
        """Takes in the rows that another has seen.

        Args:
            other: Bounds of the same shape, which are left unchanged.
        """
        self.counts += other.counts
        np.minimum(self.low, other.low, out=self.low)
        np.maximum(self.high, other.high, out=self.high)


@kernel
def _widen(
    rows: np.ndarray,
    labels: np.ndarray,
    floor: np.ndarray,
    ceiling: np.ndarray,
    counts: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    for row, group in enumerate(labels):
        if group < 0:
            continue
        counts[group] += 1
        for column in range(rows.shape[1]):
            value = np.float64(rows[row, column])
            inside = (value >= floor[group, column]) & (value <= ceiling[group, column])
            least, most = low[group, column], high[group, column]
            low[group, column] = value if inside & (value < least) else least
            high[group, column] = value if inside & (value > most) else most
