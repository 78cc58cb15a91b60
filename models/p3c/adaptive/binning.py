"""Each column cut into bins of equal count, which makes the search blind to units and skew."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.threads import in_parallel

BINS = 128
GAP = BINS  # The code of a missing value.
# A small sample gets fewer bins, trading resolution for counts that are less noisy.
_ROWS_PER_BIN, _FEWEST_BINS = 6, 8
# A column's range omits this share at each end, so that outliers do not stretch it. From so many
# rows up, it omits at least one.
_RANGE_TAIL, _ROWS_TO_TRIM = 0.001, 100
# So many gaps, if wider than so many average bins, get an empty bin. Each costs two cuts.
_WIDEST_GAPS, _BINS_IN_A_GAP = 3, 4
# A gap needs this many distinct values on each side, or it only sets a few outliers apart.
_VALUES_BESIDE_GAP = 5
_INDEX_CELLS = 1024  # More cells shorten the search for a value's bin, but take longer to build.


@dataclass(frozen=True)
class BinnedSample:
    """`edges[j, b]` is where bin b of column j ends; unused bins end at infinity.

    `widths` are the bins' shares of the column's range: what a uniform column would put in them.
    """

    codes: np.ndarray
    edges: np.ndarray
    widths: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "BinnedSample":
        edges = np.full((rows.shape[1], BINS), np.inf)
        widths = np.zeros_like(edges)
        for column, values in enumerate(np.sort(np.ascontiguousarray(rows.T))):
            present = values[: np.searchsorted(values, np.nan)].astype(np.float64)
            cuts, shares = _cut(present) if len(present) else (np.empty(0), np.ones(1))
            edges[column, : len(cuts)], widths[column, : len(shares)] = cuts, shares
        return cls(bin_codes(rows, np.arange(len(edges)), edges), edges, widths)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def counts(self) -> np.ndarray:
        return self.histograms(np.arange(len(self)))

    @property
    def varying(self) -> np.ndarray:
        """Which columns have rows in more than one bin."""
        return (self.counts > 0).sum(axis=1) > 1

    def positions(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Roughly where these rows lie in each column's range, from 0 to 1. NaN if missing."""
        middles = np.cumsum(self.widths[columns], axis=1) - self.widths[columns] / 2
        middles = np.c_[middles, np.full(len(columns), np.nan)]
        return np.take_along_axis(middles.T, self.codes[np.ix_(rows, columns)], axis=0)

    def histograms(self, rows: np.ndarray) -> np.ndarray:
        """The (columns, BINS) counts of these rows. Missing values are not counted."""
        return _count_codes(self.codes, rows)[:, :BINS]


def _cut(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts for sorted values, never between equal ones, and the bins' shares of the range."""
    count = len(values)
    bins = int(np.clip(count // _ROWS_PER_BIN, _FEWEST_BINS, BINS - 2 * _WIDEST_GAPS))
    steps = distinct = np.flatnonzero(np.diff(values))
    if not len(steps):
        return np.empty(0), np.ones(1)
    if len(distinct) >= bins:
        marks = values[np.arange(1, bins) * count // bins]
        # A value that fills a bin's worth of rows gets one of its own.
        before, after = np.searchsorted(values, marks), np.searchsorted(values, marks, "right")
        chosen = np.union1d(before, after[after - before >= count / bins])
        steps = chosen[(chosen > 0) & (chosen < count)][: bins - 1] - 1
    cuts = values[steps] / 2 + values[steps + 1] / 2
    cuts = np.where(cuts > values[steps], cuts, values[steps + 1])
    tail = max(int(_RANGE_TAIL * count), int(count >= _ROWS_TO_TRIM))
    # An end bin is at least as wide as the step to its neighbour, as for whole numbers.
    low = min(values[tail], cuts[0] - (values[steps[0] + 1] - values[steps[0]]))
    high = max(values[-1 - tail], cuts[-1] + (values[steps[-1] + 1] - values[steps[-1]]))
    if len(distinct) >= bins:
        extra = _gap_cuts(values[np.r_[distinct, count - 1]], _BINS_IN_A_GAP * (high - low) / bins)
        cuts = np.union1d(cuts, extra[(extra > low) & (extra < high)])
    widths = np.maximum(np.diff(np.r_[low, cuts, high]) / (high - low), 1e-9)
    return cuts, widths / widths.sum()


def _gap_cuts(distinct: np.ndarray, least_gap: float) -> np.ndarray:
    """Cuts that give each of the widest gaps an empty bin, so that no bin spans two clusters."""
    gaps = np.diff(distinct)
    widest = np.argpartition(gaps, -_WIDEST_GAPS)[-_WIDEST_GAPS:]
    side = _VALUES_BESIDE_GAP
    widest = widest[(gaps[widest] > least_gap) & (widest >= side) & (widest < len(gaps) - side)]
    # Each cut lies a little way into the gap, but leaves its middle third empty.
    start, end, third = distinct[widest], distinct[widest + 1], gaps[widest] / 3
    below = start + np.minimum(start - distinct[widest - side], third)
    above = end - np.minimum(distinct[widest + 1 + side] - end, third)
    return np.r_[below, above]


def bin_codes(rows: np.ndarray, columns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The bins of these columns; `edges` has a row for each."""
    codes = np.empty((len(rows), len(columns)), np.uint8)
    index = _index_bins(edges, min(_INDEX_CELLS, 1 + len(rows)))
    work = 64 * len(columns)
    in_parallel(_find_bins, len(rows), work, frozen(rows), columns, edges, *index, codes)
    return codes


@kernel
def _cell(value: float, low: float, scale: float, cells: int) -> np.uint64:
    place = (value - low) * scale
    place = place if place > 0 else 0.0
    return np.uint64(np.int64(place if place < cells - 1 else cells - 1))


@kernel
def _index_bins(edges: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Indexes each column by equal-width cells, so that a search covers only one cell's bins.

    Returns each column's scale, each cell's first bin, and the first stride of the binary search.
    """
    scales, strides = np.zeros(len(edges)), np.zeros(len(edges), np.uint64)
    firsts = np.zeros((len(edges), cells), np.uint8)
    for column in range(len(edges)):
        cuts, count = edges[column], 0
        while cuts[count] < np.inf:
            count += 1
        scales[column] = cells / (cuts[count - 1] - cuts[0]) if count > 1 else 0.0
        passed = 0
        for cell in range(cells):
            firsts[column, cell] = first = passed
            while passed < count and _cell(cuts[passed], cuts[0], scales[column], cells) == cell:
                passed += 1
            while 2 * strides[column] <= passed - first:
                strides[column] = max(1, 2 * strides[column])
    return scales, firsts, strides


@kernel
def _find_bins(
    start: int,
    stop: int,
    rows: np.ndarray,
    columns: np.ndarray,
    edges: np.ndarray,
    scales: np.ndarray,
    firsts: np.ndarray,
    strides: np.ndarray,
    codes: np.ndarray,
) -> None:
    one, last, cells = np.uint64(1), np.uint64(BINS - 1), firsts.shape[1]
    for row in range(start, stop):
        for place in range(len(columns)):
            value, stride = np.float64(rows[row, np.uint64(columns[place])]), strides[place]
            code = np.uint64(firsts[place, _cell(value, edges[place, 0], scales[place], cells)])
            while stride > one:  # A binary search with no branch to mispredict.
                code += stride * np.uint64(value >= edges[place, min(code + stride - one, last)])
                stride >>= one
            code += np.uint64(value >= edges[place, code])
            codes[row, place] = code if value == value else GAP


@kernel
def _count_codes(codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    counts = np.zeros((codes.shape[1], BINS + 1))
    for row in rows:
        for column in range(codes.shape[1]):
            counts[column, codes[row, column]] += 1
    return counts


def coarsened(histograms: np.ndarray) -> np.ndarray:
    """The histograms with every four adjacent bins added up, which makes the counts less noisy."""
    return histograms.reshape(*histograms.shape[:-1], BINS // 4, 4).sum(axis=-1)


def central_bins(histograms: np.ndarray, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """The first and last bin of the run that leaves out at most `tail` of the mass on each side."""
    running = np.cumsum(histograms, axis=-1)
    total = running[..., -1:]
    return (running > tail * total).argmax(axis=-1), (running >= (1 - tail) * total).argmax(axis=-1)
