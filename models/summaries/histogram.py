"""Equal-width histograms of every column, for each group of rows."""

from typing import Self

import numpy as np

from subflock.models.errors import InputError
from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.threads import in_parallel


class Histograms:
    """Counts each column's values in equal-width bins. One beyond the range goes in the nearest.

    Args:
        low: Where each column's first bin starts, of shape (columns,).
        high: Where each column's last bin ends, of shape (columns,).
        bins: The number of bins in each column.
        groups: The number of groups of rows that are counted apart.

    Attributes:
        counts: The counts, of shape (groups, columns, bins).

    Raises:
        InputError: If there is no bin, or `low` and `high` differ in shape or are out of order.

    Example:
        >>> histograms = Histograms(low=np.zeros(1), high=np.ones(1), bins=2)
        >>> histograms.add(np.array([[0.1], [0.2], [0.9]]))
        >>> histograms.counts.tolist(), histograms.edges.tolist()
        ([[[2, 1]]], [[0.0, 0.5, 1.0]])
    """

    def __init__(self, low: np.ndarray, high: np.ndarray, bins: int, groups: int = 1) -> None:
        self.low = np.array(low, np.float64, ndmin=1)
        self.high = np.array(high, np.float64, ndmin=1)
        if bins < 1 or self.low.shape != self.high.shape or not (self.low <= self.high).all():
            raise InputError("a histogram needs a bin, and a low and a high for each column")
        self.counts = np.zeros((groups, len(self.low), bins), np.int64)

    @property
    def edges(self) -> np.ndarray:
        """The ends of the bins, of shape (columns, bins + 1)."""
        return np.linspace(self.low, self.high, self.counts.shape[2] + 1, axis=1)

    def add(self, rows: np.ndarray, labels: np.ndarray | None = None) -> None:
        """Counts these rows. NaN is ignored.

        Args:
            rows: Values of shape (n, columns).
            labels: Each row's group, of shape (n,); by default 0. A negative label skips the row.

        Raises:
            InputError: If the rows have another number of columns.
        """
        if rows.shape[1] != len(self.low):
            raise InputError(
                f"the rows have {rows.shape[1]} columns, and the histogram {len(self.low)}"
            )
        labels = np.zeros(len(rows), np.int64) if labels is None else labels
        spans = np.where(self.high > self.low, self.high - self.low, np.inf)
        arguments = (frozen(rows), labels, self.low, self.counts.shape[2] / spans, self.counts)
        in_parallel(_count_columns, len(self.low), 32 * len(rows), *arguments)

    def merge(self, other: Self) -> None:
        """Adds another's counts to these.

        Args:
            other: Histograms with the same groups and bins, which are left unchanged.

        Raises:
            InputError: If the groups or the bins differ.
        """
        if self.counts.shape != other.counts.shape or not np.array_equal(self.edges, other.edges):
            raise InputError("histograms merge only with the same bins")
        self.counts += other.counts


@kernel
def _count_columns(
    start: int,
    stop: int,
    rows: np.ndarray,
    labels: np.ndarray,
    low: np.ndarray,
    density: np.ndarray,
    counts: np.ndarray,
) -> None:
    last = counts.shape[2] - 1.0
    for row, group in enumerate(labels):
        for column in range(start, stop if group >= 0 else start):
            place = (rows[row, column] - low[column]) * density[column]
            if place == place:
                counts[group, column, int(min(max(place, 0.0), last))] += 1
