"""Tests on pairs of columns: where rows crowd together, and which columns are only correlated."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, xlogy

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.threads import in_parallel
from subflock.models.p3c.adaptive.binning import BinnedSample, coarsened

GRID = 8  # Cells along each column. A finer grid finds smaller clusters, with noisier counts.
MOST_COLUMNS = 128  # The pairs, and so the work, grow with the square of this.
_MOST_SEEDS = 400  # Bounds the work on tables in which nearly every pair is crowded.
# A correlation counts if it is this large, and this many standard errors from zero.
_LEAST_CORRELATION, _STANDARD_ERRORS = 0.05, 3.5
# The fit's first guess and its steps divide by 1 - r^2. The cap and the damping keep them finite.
_MOST_CORRELATION, _DAMPED_ONE = 0.9, 1.1
_FIT_STEPS = 60  # Of iterative proportional fitting: time against a misfit that looks like a lump.
# Columns are linked if the misfit is below this share of what the correlation explains. A higher
# share takes more clusters for correlation, and a lower one more correlation for clusters.
_MOST_MISFIT = 0.2
_MOST_SCORE = 3  # Caps the normal score of a rare level, which would otherwise rule the fit.


def searched_columns(sample: BinnedSample) -> np.ndarray:
    """All that vary; or, of a very wide table, those whose density is the least smooth."""
    varying = np.flatnonzero(sample.varying)
    counts, widths = coarsened(sample.counts[varying]), coarsened(sample.widths[varying])
    density = np.ma.log(np.ma.masked_equal(counts, 0) / np.maximum(widths, 1e-12))
    roughness = np.abs(np.diff(density, 2, axis=1)).filled(0).sum(axis=1)
    return np.sort(varying[np.argsort(-roughness, kind="stable")[:MOST_COLUMNS]])


@dataclass(frozen=True)
class PairGrids:
    """Some rows' counts on a coarse grid of equal-count cells, for each pair of columns."""

    pairs: np.ndarray  # Two columns each.
    counts: np.ndarray
    cell_of: np.ndarray  # For each column of the table, each bin's cell.

    @classmethod
    def of(cls, sample: BinnedSample, rows: np.ndarray, columns: np.ndarray) -> "PairGrids":
        histograms = sample.histograms(rows)
        sizes = np.maximum(1, histograms.sum(axis=1, keepdims=True))
        middles = (np.cumsum(histograms, axis=1) - histograms / 2) / sizes
        cell_of = np.minimum(middles * GRID, GRID - 1).astype(np.uint8)
        with_gap = np.c_[cell_of, np.full(len(cell_of), GRID, np.uint8)]
        cells = np.take_along_axis(with_gap[columns], sample.codes[rows][:, columns].T, axis=1)
        places = np.column_stack(np.triu_indices(len(columns), 1))
        counts = np.zeros((len(places), GRID + 1, GRID + 1), np.int32)
        in_parallel(_count_pairs, len(places), 16 * len(rows), frozen(cells), places, counts)
        return cls(columns[places], counts[:, :GRID, :GRID].astype(np.float64), cell_of)

    def crowded_windows(self, least: float) -> list[dict[int, tuple[int, int]]]:
        """For each pair, best first, the window that is furthest above independence, in bins."""
        excess, windows = np.zeros(len(self.pairs)), np.zeros((len(self.pairs), 2, 2), np.int64)
        in_parallel(_best_windows, len(self.pairs), 40_000, self.counts, excess, windows)
        count = min(np.count_nonzero(excess > least), _MOST_SEEDS)
        return [
            dict(map(self._in_bins, self.pairs[pair].tolist(), windows[pair]))
            for pair in np.argsort(-excess, kind="stable")[:count]
        ]

    def _in_bins(self, column: int, cells: np.ndarray) -> tuple[int, tuple[int, int]]:
        """The column, with the first and last bin of a run of its cells whose end is excluded."""
        first, end = np.searchsorted(self.cell_of[column], cells).tolist()
        return column, (first, end - 1)

    def linked(self) -> np.ndarray:
        """A (columns, columns) mask of the pairs whose dependence a Gaussian copula explains."""
        counts = self.counts
        total = np.maximum(1, counts.sum(axis=(1, 2), keepdims=True))
        first, second = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
        products = _normal_scores(first / total, axis=1) * _normal_scores(second / total, axis=2)
        correlation = (counts * products).sum(axis=(1, 2), keepdims=True) / total
        least = np.maximum(_LEAST_CORRELATION, _STANDARD_ERRORS / np.sqrt(total))
        clear = (np.abs(correlation) > least).ravel()
        counts, total, first, second, products, correlation = (
            part[clear] for part in (counts, total, first, second, products, correlation)
        )
        independent = first * second / total
        # A Gaussian copula on a grid is Goodman's linear-by-linear association model.
        capped = np.clip(correlation, -_MOST_CORRELATION, _MOST_CORRELATION)
        fitted = independent * np.exp(capped / (1 - capped**2) * products)
        for _ in range(_FIT_STEPS):
            fitted *= first / np.maximum(fitted.sum(axis=2, keepdims=True), 1e-300)
            fitted *= second / np.maximum(fitted.sum(axis=1, keepdims=True), 1e-300)
            smooth = fitted
            shortfall = ((counts - fitted) * products).sum(axis=(1, 2), keepdims=True) / total
            fitted = fitted * np.exp(shortfall * products / (_DAMPED_ONE - correlation**2))
        explained = (xlogy(counts, smooth) - xlogy(counts, independent)).sum(axis=(1, 2))
        freedom = ((first > 0).sum(axis=(1, 2)) - 1) * ((second > 0).sum(axis=(1, 2)) - 1)
        unexplained = (xlogy(counts, counts) - xlogy(counts, smooth)).sum(axis=(1, 2))
        misfit = unexplained - freedom / 2 - np.sqrt(2 * freedom)  # Less what chance would give.
        # The model fits any 2 x 2 table exactly, so two binary columns are never linked.
        pairs = self.pairs[clear][(misfit < _MOST_MISFIT * explained) & (freedom > 1)]
        linked = np.zeros((len(self.cell_of),) * 2, np.bool_)
        linked[pairs[:, 0], pairs[:, 1]] = linked[pairs[:, 1], pairs[:, 0]] = True
        return linked


def _normal_scores(shares: np.ndarray, axis: int) -> np.ndarray:
    scores = ndtri(np.clip(np.cumsum(shares, axis) - shares / 2, 1e-9, 1 - 1e-9)) * (shares > 0)
    scores -= (scores * shares).sum(axis, keepdims=True)
    spread = np.sqrt(np.maximum((scores**2 * shares).sum(axis, keepdims=True), 1e-12))
    return np.clip(scores / spread, -_MOST_SCORE, _MOST_SCORE)


@kernel
def _count_pairs(
    start: int, stop: int, cells: np.ndarray, places: np.ndarray, counts: np.ndarray
) -> None:
    for pair in range(start, stop):
        first, second, grid = cells[places[pair, 0]], cells[places[pair, 1]], counts[pair]
        for row in range(len(first)):
            grid[first[row], second[row]] += 1


@kernel
def _best_windows(
    start: int, stop: int, counts: np.ndarray, excess: np.ndarray, windows: np.ndarray
) -> None:
    """Scores a window by the chi-square of the 2 x 2 table that it makes, if it is over-full."""
    below = np.zeros((GRID + 1, GRID + 1))
    for pair in range(start, stop):
        for a in range(GRID):
            for b in range(GRID):
                count = counts[pair, a, b]
                below[a + 1, b + 1] = count + below[a, b + 1] + below[a + 1, b] - below[a, b]
        total = below[GRID, GRID]
        for a in range(GRID):
            for b in range(a + 1, GRID + 1):
                first = (below[b, GRID] - below[a, GRID]) / total
                for c in range(GRID):
                    for d in range(c + 1, GRID + 1):
                        second = (below[GRID, d] - below[GRID, c]) / total
                        inside = below[b, d] - below[a, d] - below[b, c] + below[a, c]
                        surplus = inside - total * first * second
                        variance = total * first * second * (1 - first) * (1 - second) + 0.5
                        if surplus > 0 and surplus * surplus > excess[pair] * variance:
                            excess[pair] = surplus * surplus / variance
                            windows[pair, 0, 0], windows[pair, 0, 1] = a, b
                            windows[pair, 1, 0], windows[pair, 1, 1] = c, d
