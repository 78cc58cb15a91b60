"""Cluster cores, grown one interval at a time. This replaces Apriori and its 2^p candidates."""

import numpy as np

from subflock.models.kernels.compiling import kernel
from subflock.models.p3c.adaptive.binning import BINS, BinnedSample
from subflock.models.p3c.adaptive.inspection import SIGNIFICANCE, contrast

Box = dict[int, tuple[int, int]]  # The first and last bin, by column.
# Each interval trims a few members, and EM finds the other columns once the core is pure.
_MOST_INTERVALS = 6
# The effect size and the gain in nats that a seed needs. They are lenient, because a seed only
# starts a search: stricter ones would save work and miss faint clusters.
_SEED_RATIO, _SEED_GAIN = 1.05, 8


def rows_in(box: Box, sample: BinnedSample, rows: np.ndarray) -> np.ndarray:
    for column, (low, high) in box.items():
        codes = sample.codes[rows, column]
        rows = rows[(codes >= low) & (codes <= high)]
    return rows


def opposite(box: Box) -> Box:
    """The larger remainder of each column. A cluster that holds most rows crowds that corner too."""
    return {
        column: (0, low - 1) if low > BINS - 1 - high else (min(high + 1, BINS - 1), BINS - 1)
        for column, (low, high) in box.items()
    }


class CoreGrower:
    """Grows cores among one component's rows, testing each interval against rows outside the core."""

    def __init__(
        self, sample: BinnedSample, rows: np.ndarray, linked: np.ndarray, least_size: float
    ) -> None:
        self._sample, self._rows, self._linked, self._least_size = sample, rows, linked, least_size
        self._totals = sample.histograms(rows)
        self._least_gain = np.log(len(linked) * BINS) + SIGNIFICANCE

    def is_crowded(self, box: Box) -> bool:
        """Whether a two-column seed is still over-full, now that other clusters have left."""
        (column, (low, high)), other = box.items()
        inside = rows_in(dict([other]), self._sample, self._rows)
        hits, size = len(rows_in(box, self._sample, inside)), len(inside)
        overall = self._totals[column]
        rest = (overall[low : high + 1].sum() - hits, overall.sum() - size)
        gain = contrast(np.array(hits), np.array(size), *rest, ratio=_SEED_RATIO)
        return bool(gain > _SEED_GAIN) and not self._linked[column, other[0]]

    def grow(self, seed: Box) -> Box | None:
        """Adds the best interval while one is significant. None if no core survives the tests."""
        box = dict(seed)
        while len(box) < _MOST_INTERVALS:
            box = self._refitted(box)
            gains, intervals = self._best_intervals(box, np.arange(len(self._totals)))
            gains[list(box)] = 0
            gains[self._linked[list(box)].any(axis=0)] = 0
            if gains.max() < self._least_gain:
                break
            box[int(gains.argmax())] = tuple(intervals[gains.argmax()])
        box = self._refitted(box, proving=True)
        if len(box) == 2:
            # A pair has no third column to confirm it, and was the best of far more that were tried.
            first, second = box
            bins = np.count_nonzero(self._totals[[first, second]], axis=1)
            tried = len(self._linked) * bins.prod() / BINS
            gain = self._best_intervals({first: box[first]}, np.array([second]))[0][0]
            return box if gain > self._least_gain + np.log(max(1, tried)) else None
        return box if len(box) > 2 else None

    def _refitted(self, box: Box, *, proving: bool = False) -> Box:
        """Refits each interval given the others. `proving` drops those that fail the paper's Eq. 1."""
        box = dict(box)
        for column in list(box):
            others = {other: interval for other, interval in box.items() if other != column}
            gains, intervals = self._best_intervals(others, np.array([column]))
            if proving and gains[0] < self._least_gain:
                box = others
            elif gains[0] > 0:
                box[column] = tuple(intervals[0])
        return box

    def _best_intervals(self, box: Box, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column, the gain and the bins of the interval in which the box's rows crowd most."""
        members = rows_in(box, self._sample, self._rows)
        if len(columns) == 1:
            counts = np.bincount(self._sample.codes[members, columns[0]], minlength=BINS + 1)
            counts = counts[None, :BINS]
        else:
            counts = self._sample.histograms(members)
        inside = np.c_[np.zeros(len(columns)), np.cumsum(counts, axis=1)]
        overall = np.c_[np.zeros(len(columns)), np.cumsum(self._totals[columns], axis=1)]
        intervals = _fullest_runs(inside, overall)
        hits = np.diff(np.take_along_axis(inside, intervals, axis=1))[:, 0]
        all_hits = np.diff(np.take_along_axis(overall, intervals, axis=1))[:, 0]
        gains = contrast(hits, inside[:, -1], all_hits - hits, overall[:, -1] - inside[:, -1])
        return np.where(hits >= self._least_size, gains, 0.0), intervals - [0, 1]


@kernel
def _fullest_runs(inside: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """For each pair of running totals, the run of bins in which `inside` most exceeds its share."""
    runs = np.zeros((len(inside), 2), np.int64)
    for column in range(len(inside)):
        size, total, best = inside[column, BINS], max(1.0, overall[column, BINS]), 0.0
        for low in range(BINS):
            for high in range(low + 1, BINS + 1):
                share = (overall[column, high] - overall[column, low]) / total
                surplus = inside[column, high] - inside[column, low] - size * share
                variance = size * share * (1 - share) + 1
                if surplus > 0 and surplus * surplus > best * variance:
                    best = surplus * surplus / variance
                    runs[column, 0], runs[column, 1] = low, high
    return runs
