"""Fits a box to each cluster, for its rule. The members' min and max would widen as rows grow."""

import numpy as np

from subflock.models.p3c.adaptive.binning import BINS, GAP
from subflock.models.p3c.adaptive.mixture import Mixture
from subflock.models.summaries.supports import Interval

Run = tuple[int, int]
_ROUNDS = 3  # Each box depends on the others, so all are refitted a few times.
# The vote of a row whose label this box cannot change. It is small, so that it only breaks ties.
_WEAK_VOTE = 0.05
_LEAST_TALLY = 0.01  # Below one weak vote: an interval moves only if some bin favours it.
_LIKELY_NATS = 4  # An interval starts as the bins whose log odds are within this of the peak.
_BIN_COST = 1e-6  # Of runs with equal votes, this picks the shortest.


def outlines(mixture: Mixture) -> list[list[Interval]]:
    """A box for each cluster, such that the first box to match a row most often gives its label."""
    boxes = [_Box(mixture, component) for component in range(1, len(mixture))]
    for _ in range(_ROUNDS):
        fallbacks = [np.zeros(len(mixture.sample), np.int64)]
        for component in range(len(boxes), 1, -1):
            fallbacks.append(np.where(boxes[component - 1].holds, component, fallbacks[-1]))
        taken = np.zeros(len(mixture.sample), np.bool_)
        for component, box in enumerate(boxes, 1):
            members = mixture.labels == component
            right_without = mixture.labels == fallbacks.pop()
            weights = np.where(~taken & (members | right_without), 1, _WEAK_VOTE)
            box.improve(np.where(members, weights, -weights))
            taken |= box.holds
    return [box.intervals() for box in boxes]


class _Box:
    def __init__(self, mixture: Mixture, component: int) -> None:
        self._sample, self._columns = mixture.sample, np.flatnonzero(mixture.relevant[component])
        self._codes = np.ascontiguousarray(self._sample.codes[:, self._columns].T)
        tables = mixture.odds.tables[mixture.odds.owners == component, :BINS]
        likely = [np.flatnonzero(table > table.max() - _LIKELY_NATS) for table in tables]
        self._runs: list[Run] = [(bins[0], bins[-1]) for bins in likely]
        self._misses = np.sum([self._outside(place) for place in range(len(likely))], axis=0)

    @property
    def holds(self) -> np.ndarray:
        return self._misses == 0

    def improve(self, votes: np.ndarray) -> None:
        """Moves each interval in turn to take in the most votes."""
        for place, codes in enumerate(self._codes):
            self._misses -= self._outside(place)
            rows = np.flatnonzero(self.holds)
            tally = np.bincount(codes[rows], votes[rows], BINS + 1)[:BINS]
            if tally.max() > _LEAST_TALLY:
                self._runs[place] = _best_run(tally)
            self._misses += self._outside(place)

    def intervals(self) -> list[Interval]:
        """The narrowest first."""
        ranked = []
        for column, (low, high) in zip(self._columns.tolist(), self._runs, strict=True):
            ends = np.r_[-np.inf, self._sample.edges[column]]
            bins = np.s_[column, low : high + 1]
            share = self._sample.counts[bins].sum() * self._sample.widths[bins].sum()
            end = np.nextafter(ends[high + 1], -np.inf)
            ranked.append((share, Interval(column, float(ends[low]), float(end))))
        return [interval for _, interval in sorted(ranked)]

    def _outside(self, place: int) -> np.ndarray:
        codes, (low, high) = self._codes[place], self._runs[place]
        return ((codes < low) | (codes > high)) & (codes != GAP)


def _best_run(tally: np.ndarray) -> Run:
    """The run of greatest sum, and one empty bin more at each end for rows that the sample lacks."""
    running = np.r_[0, np.cumsum(tally - _BIN_COST)]
    high = int((running - np.minimum.accumulate(running)).argmax())
    low = int(running[:high].argmin())
    first = low - int(low > 0 and tally[low - 1] == 0)
    last = high - 1 + int(high < BINS and tally[high] == 0)
    return first, last
