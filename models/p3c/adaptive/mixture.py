"""The model and its EM: a background for each column, and clusters that depart from it in a few."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subflock.models.kernels.compiling import kernel
from subflock.models.kernels.threads import in_parallel
from subflock.models.p3c.adaptive.binning import BINS, BinnedSample, central_bins

# Sums are split this many ways whatever the core count, so that it changes no digit.
_LANES = 2
# EM skips memberships below this, and log odds this far behind the best: exactness for speed.
_NEGLIGIBLE_SHARE, _NEGLIGIBLE_NATS = 1e-3, 12
_PSEUDOCOUNT = 1 / 8  # Keeps a learned background above zero in bins that the sample left empty.
_NATS_PER_BIN = 0.6  # The price of a learned background. Chance alone gains half a nat a bin.
_NATS_PER_INTERVAL = 3  # Added to the log of its cluster's size. More favours fewer columns.
_PEAK_TAIL = 0.05  # A peak's width omits this share at each end, which may be others' rows.
# The smoothing kernel is this share of a peak's width, and narrows by this power of its rows.
# A wider kernel gives a steadier density with blurrier edges.
_BANDWIDTH, _BANDWIDTH_POWER = 0.35, -0.4
_FLOOR_ROWS = 0.2  # Raises a small cluster's floor, since its few rows show less of its extent.
_LEAST_PRIOR_ROWS = 1e-2  # Lets an empty component win rows back.


class Odds(NamedTuple):
    """A row's log odds for component k are `prior[k]` plus `tables[e, code]` for each of k's entries.

    Entry e belongs to component `owners[e]` and reads column `columns[e]`. Component 0 is the noise,
    and entries are in the order of their owners.
    """

    prior: np.ndarray
    owners: np.ndarray
    columns: np.ndarray
    tables: np.ndarray

    def classify(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's most probable component, and its probability."""
        labels, chances = np.empty(len(codes), np.int64), np.empty(len(codes))
        work = 32 * len(self.owners) + 64
        in_parallel(_classify_rows, len(codes), work, codes, self, labels, chances)
        return labels, chances


@dataclass(frozen=True)
class Mixture:
    """`histograms[k, j]` counts component k's rows in column j, and the rest follows from those."""

    sample: BinnedSample
    histograms: np.ndarray
    sizes: np.ndarray
    relevant: np.ndarray
    floor: float = 0.01  # The share of a cluster that may lie anywhere. It lets intervals grow.

    @classmethod
    def of_labels(cls, sample: BinnedSample, labels: np.ndarray, relevant: np.ndarray) -> "Mixture":
        groups = [np.flatnonzero(labels == component) for component in range(len(relevant))]
        histograms = np.array([sample.histograms(rows) for rows in groups])
        return cls(sample, histograms, np.array([float(len(rows)) for rows in groups]), relevant)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def _background(self) -> tuple[np.ndarray, float]:
        """Each column's density outside its clusters, and the price in nats of the learned ones.

        A density is uniform, unless the rows that do not use the column show it to be otherwise.
        """
        widths = self.sample.widths
        counts = np.einsum("kjb,kj->jb", self.histograms, ~self.relevant)
        bins = (widths > 0).sum(axis=1)
        learned = counts + widths * bins[:, None] * _PSEUDOCOUNT + (widths > 0) * _PSEUDOCOUNT
        learned /= learned.sum(axis=1, keepdims=True)
        ratios = np.divide(learned, widths, out=np.ones_like(widths), where=widths > 0)
        gain = (counts * np.log(ratios)).sum(axis=1)
        cost = _NATS_PER_BIN * bins + np.sqrt(2 * bins)
        return np.where((gain > cost)[:, None], learned, widths), float(cost[gain > cost].sum())

    @cached_property
    def odds(self) -> Odds:
        owners, columns = np.nonzero(self.relevant)
        counts, background = self.histograms[owners, columns], self._background[0][columns]
        density = _smooth_peaks(counts, *central_bins(counts, _PEAK_TAIL), background)
        floor = np.maximum(self.floor, _FLOOR_ROWS / (1 + self.sizes[owners]))[:, None]
        tables = np.zeros((len(owners), BINS + 1))
        tables[:, :BINS] = np.log(floor + (1 - floor) * density / np.maximum(background, 1e-12))
        prior = np.log(np.maximum(self.sizes, _LEAST_PRIOR_ROWS) / self.sizes.sum())
        return Odds(prior, owners.copy(), columns.copy(), tables)

    @cached_property
    def _expectation(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The E step: the new histograms and sizes, and the log-likelihood over the background."""
        codes = self.sample.codes
        histograms = np.zeros((_LANES, len(self), codes.shape[1], BINS + 1))
        sizes, likelihoods = np.zeros((_LANES, len(self))), np.zeros(_LANES)
        sums = (histograms, sizes, likelihoods)
        in_parallel(_expect, _LANES, 16 * codes.size, codes, self.odds, sums)
        return histograms.sum(axis=0)[..., :BINS], sizes.sum(axis=0), float(likelihoods.sum())

    def stepped(self) -> "Mixture":
        """After one step of EM."""
        return Mixture(self.sample, *self._expectation[:2], self.relevant, self.floor)

    def densest_first(self) -> "Mixture":
        """The same clusters, in the order in which their rules should be tried."""
        odds = self.odds
        peaks = odds.prior + np.bincount(odds.owners, odds.tables[:, :BINS].max(axis=1), len(self))
        return self.select(np.r_[0, 1 + np.argsort(-peaks[1:], kind="stable")])

    def select(self, which: np.ndarray) -> "Mixture":
        """A copy with only these components, in this order."""
        histograms, sizes = self.histograms[which], self.sizes[which]
        return replace(self, histograms=histograms, sizes=sizes, relevant=self.relevant[which])

    @property
    def score(self) -> float:
        """The log-likelihood, less a price for each cluster and each interval."""
        background, cost = self._background
        baseline = (self.sample.counts * np.log(np.maximum(background, 1e-12))).sum()
        price = self.relevant.sum(axis=1) @ (np.log(2 + self.sizes) + _NATS_PER_INTERVAL)
        price += (len(self) - 1) * np.log(self.sample.codes.size)
        return float(self._expectation[2] + baseline - cost - price)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.odds.classify(self.sample.codes)[0]


@kernel
def _smooth_peaks(
    counts: np.ndarray, lows: np.ndarray, highs: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """A kernel density of each histogram, from the bins around its central run alone.

    Distance is measured in the background's mass, where a cluster has the same shape in any units.
    """
    density = np.zeros(counts.shape)
    middles, weights = np.empty(BINS), np.empty(BINS)
    for entry in range(len(counts)):
        widths, low, high, reached = background[entry], lows[entry], highs[entry], 0.0
        for index in range(BINS):
            middles[index], reached = reached + widths[index] / 2, reached + widths[index]
        span = middles[high] - middles[low]
        first, last = max(0, low - 1), min(BINS - 1, high + 1)
        while first > 0 and middles[first] > middles[low] - span / 2:
            first -= 1
        while last < BINS - 1 and middles[last] < middles[high] + span / 2:
            last += 1
        total = counts[entry, first : last + 1].sum() + 1e-12
        sharpness = 1 / (8 * (_BANDWIDTH * span * total**_BANDWIDTH_POWER) ** 2 + 1e-18)
        for source in range(first, last + 1):
            spread = 1e-300
            for target in range(first, last + 1):
                offset = middles[target] - middles[source]
                weights[target] = widths[target] / (1 + sharpness * offset**2) ** 4
                spread += weights[target]
            for target in range(first, last + 1):
                density[entry, target] += weights[target] / spread * counts[entry, source] / total
    return density


@kernel
def _posterior(code: np.ndarray, odds: Odds, out: np.ndarray) -> tuple[int, float, float]:
    """Fills `out` with one row's odds for each component, relative to the best.

    Returns the best component, its log odds, and the sum of `out`.
    """
    prior, owners, columns, tables = odds
    entry, best, top, total = np.uint64(0), 0, -np.inf, 0.0
    for component in range(len(out)):
        nats = prior[component]
        while entry < len(owners) and owners[entry] == component:
            nats += tables[entry, code[np.uint64(columns[entry])]]
            entry += np.uint64(1)
        out[component] = nats
        best, top = component if nats > top else best, max(nats, top)
    for component in range(len(out)):
        lag = top - out[component]
        out[component] = 1.0 if component == best else np.exp(-lag) if lag < _NEGLIGIBLE_NATS else 0
        total += out[component]
    return best, top, total


@kernel
def _classify_rows(
    start: int, stop: int, codes: np.ndarray, odds: Odds, labels: np.ndarray, chances: np.ndarray
) -> None:
    relative = np.empty(len(odds.prior))
    for row in range(start, stop):
        labels[row], _, total = _posterior(codes[row], odds, relative)
        chances[row] = 1 / total


@kernel
def _expect(
    start: int, stop: int, codes: np.ndarray, odds: Odds, sums: tuple[np.ndarray, ...]
) -> None:
    histograms, sizes, likelihoods = sums
    relative = np.empty(len(odds.prior))
    for lane in range(start, stop):
        likelihood, weights = 0.0, np.zeros(len(relative))
        for row in range(len(codes) * lane // _LANES, len(codes) * (lane + 1) // _LANES):
            _, top, total = _posterior(codes[row], odds, relative)
            likelihood += top + np.log(total)
            for component in range(len(relative)):
                share = relative[component] / total
                if share > _NEGLIGIBLE_SHARE:
                    weights[component] += share
                    for column in range(codes.shape[1]):
                        histograms[lane, component, column, codes[row, column]] += share
        likelihoods[lane] = likelihood
        for component in range(len(relative)):
            sizes[lane, component] = weights[component]
