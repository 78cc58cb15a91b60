"""Finds the clusters of a sample: proposes cores, and keeps each that EM shows to be worth its price."""

from dataclasses import replace

import numpy as np

from subflock.models.p3c.adaptive.binning import BINS, BinnedSample
from subflock.models.p3c.adaptive.cores import CoreGrower, opposite, rows_in
from subflock.models.p3c.adaptive.inspection import relevant_columns
from subflock.models.p3c.adaptive.mixture import Mixture
from subflock.models.p3c.adaptive.pairs import PairGrids, searched_columns
from subflock.models.p3c.adaptive.redundancy import cheapest_merge, duplicate_of
from subflock.models.p3c.adaptive.segments import find_segments
from subflock.models.p3c.adaptive.spikes import find_spike

MAX_CLUSTERS = 64
# Work is counted in table cells visited, not seconds, so that a slow machine finds the same clusters.
WORK_BUDGET = 4e9
_CLEANUP_BUDGET = 1.5  # In work budgets, so that a search that was cut short is still filtered.
_SWEEPS = 8  # Each looks for cores inside the clusters of the last, so this bounds their nesting.
_FAILURES_IN_A_ROW = 4  # Seeds come best first, so after a few failures the rest seldom pay.
# Steps of EM: more give a fairer score for more work. A new cluster has the furthest to move, and
# the merge of two duplicates the least.
_NEW_STEPS, _STEPS, _DUPLICATE_STEPS = 4, 3, 2
# At the end no interval needs to grow, so a lower floor sharpens the clusters' edges.
_FINAL_STEPS, _FINAL_FLOOR = 8, 1e-5
# The smallest cluster, in rows and as a share of the sample: rare clusters against chance ones.
_LEAST_ROWS, _LEAST_SHARE = 8, 0.002
_SEED_CHI_SQUARE = 10  # What a seed needs beyond the chance best of so many pairs of columns.
# A new cluster starts with this share of its rows. The parent keeps the rest, so that EM can hand
# rows back to it.
_CORE_SHARE, _PROMOTED_SHARE = 0.9, 0.999
# Like the paper's effect size: in a large sample, a gain can be significant and still not matter.
_LEAST_GAIN_A_ROW = 0.05
# A core that displaces another must beat what more steps of EM would have gained, so it is charged
# for this multiple of its rows, and this many more.
_DISPLACING_FACTOR, _DISPLACING_ROWS = 5, 200
# Making the noise a cluster explains nothing new, so it may lose these nats a row, and in all.
_PROMOTION_LOSS_A_ROW, _PROMOTION_LOSS = 0.01, 10
# A merge that is estimated to lose more nats a row and a column than these is not worth running EM.
_MERGE_LOSS_A_ROW, _MERGE_LOSS_A_COLUMN = 0.5, 30
# One column is weak evidence, so a spike needs this share of the sample, and a gain of so many nats
# plus so many for each sampled row.
_SPIKE_SHARE, _SPIKE_GAIN, _SPIKE_GAIN_A_ROW = 0.02, 25, 0.01


class Search:
    """A greedy search over mixtures. `best` is the best so far, and its component 0 is the noise."""

    def __init__(self, sample: BinnedSample) -> None:
        self._sample = sample
        self._columns = searched_columns(sample)
        self._all_grids = PairGrids.of(sample, np.arange(len(sample)), self._columns)
        self._linked = self._all_grids.linked()
        self._least_size = max(_LEAST_ROWS, _LEAST_SHARE * len(sample))
        self._work = 0.0
        no_columns = np.zeros((1, len(self._linked)), np.bool_)
        self.best = Mixture.of_labels(sample, np.zeros(len(sample), np.int64), no_columns)

    @property
    def exhausted(self) -> bool:
        return self._work > WORK_BUDGET or len(self.best) > MAX_CLUSTERS

    def run(self) -> Mixture:
        if (segments := find_segments(self._sample, self._linked)) is not None:
            self._linked = np.zeros_like(self._linked)
            blank = np.zeros((segments.max() + 2, len(self._linked)), np.bool_)
            return self._settled(Mixture.of_labels(self._sample, segments + 1, blank), _NEW_STEPS)
        for _ in range(_SWEEPS):
            before = self.best
            for parent in range(len(before)):
                self._add_cores(parent)
            if self.best is before:
                self._promote_noise()
            if self.best is before or self.exhausted:
                break
            self.best = self._settled(self.best)
            self._remove_redundant()
        self.best = self._settled(self.best)
        self._add_spikes()
        final = replace(self.best, floor=_FINAL_FLOOR)
        for _ in range(_FINAL_STEPS):
            final = self._pruned(final).stepped()
        return final

    def _pruned(self, mixture: Mixture) -> Mixture:
        """Merges into the noise each cluster that is too small or has no relevant column."""
        for component in reversed(range(1, len(mixture))):
            if mixture.sizes[component] < self._least_size or not mixture.relevant[component].any():
                mixture = _merged(mixture, component, 0)
        return mixture

    def _settled(self, mixture: Mixture, steps: int = _STEPS) -> Mixture:
        """Runs steps of EM, each after retesting the columns and pruning the clusters."""
        sample = self._sample
        for _ in range(steps):
            relevant = relevant_columns(
                mixture.histograms, mixture.relevant, sample.widths, self._linked
            )
            mixture = self._pruned(replace(mixture, relevant=relevant)).stepped()
            lookups = len(sample) * mixture.relevant.sum()
            self._work += sample.codes.size + 20 * mixture.histograms.size + lookups
        return mixture

    def _add_cores(self, parent: int) -> None:
        """Grows cores from the crowded windows among the parent's rows, and keeps those that pay."""
        if parent >= len(self.best) or self.exhausted:
            return
        rows = np.flatnonzero(self.best.labels == parent)
        if len(rows) < 2 * self._least_size:
            return
        is_all = len(rows) == len(self._sample)
        grids = self._all_grids if is_all else PairGrids.of(self._sample, rows, self._columns)
        self._work += len(grids.pairs) * (len(rows) + 2000) / 2
        grower = CoreGrower(self._sample, rows, self._linked, self._least_size)
        failed: list[set[int]] = []
        least = 2 * np.log(1 + len(grids.pairs)) + _SEED_CHI_SQUARE
        for seed in grids.crowded_windows(least):
            if any(seed.keys() <= columns for columns in failed) or not grower.is_crowded(seed):
                continue
            for start in (seed, opposite(seed)):
                self._work += 8 * len(self._linked) * (len(rows) / 4 + BINS**2)
                core = grower.grow(start) if grower.is_crowded(start) else None
                if core and self._try_core(parent, rows_in(core, self._sample, rows), list(core)):
                    rows = np.flatnonzero(self.best.labels == parent)
                    grower = CoreGrower(self._sample, rows, self._linked, self._least_size)
                    failed = []
                    break
            else:
                failed.append(seed.keys() | (core or {}).keys())
            if len(failed) == _FAILURES_IN_A_ROW or self.exhausted or parent >= len(self.best):
                return

    def _try_core(self, parent: int, members: np.ndarray, columns: list[int]) -> bool:
        """Whether the core improved the mixture enough to be kept."""
        best, histograms = self.best, _CORE_SHARE * self._sample.histograms(members)
        size = max(_CORE_SHARE * len(members), self._least_size)
        start = _with_component(best, parent, histograms, size, columns)
        proposal = self._settled(start, _NEW_STEPS)
        if is_larger := len(proposal) > len(best):
            margin = _LEAST_GAIN_A_ROW * min(proposal.sizes[-1], best.sizes[parent] / 2)
        else:
            margin = _LEAST_GAIN_A_ROW * (_DISPLACING_FACTOR * size + _DISPLACING_ROWS)
        if proposal.score < best.score + margin:
            return False
        if is_larger and (duplicate := duplicate_of(proposal, len(proposal) - 1)) is not None:
            # The core is another piece of a known cluster, which may gain from taking it in.
            joined = _merged(proposal, len(proposal) - 1, duplicate)
            proposal = self._settled(joined, _DUPLICATE_STEPS)
            if proposal.score <= best.score + margin:
                return False
        self.best = proposal
        return True

    def _promote_noise(self) -> None:
        """Tries the noise as a cluster: in a table without noise, it is the last cluster left over."""
        best = self.best
        if len(best) == 1 or best.sizes[0] < self._least_size:
            return
        histograms, size = _PROMOTED_SHARE * best.histograms[0], _PROMOTED_SHARE * best.sizes[0]
        proposal = self._settled(_with_component(best, 0, histograms, size, []))
        least = best.score - _PROMOTION_LOSS_A_ROW * best.sizes[0] - _PROMOTION_LOSS
        if len(proposal) > len(best) and proposal.score > least:
            self.best = proposal

    def _remove_redundant(self) -> None:
        """The paper's redundancy filter: a cluster goes if others explain its rows nearly as well."""
        for component in reversed(range(1, len(self.best))):
            best = self.best
            if len(best) == 2 or self._work > _CLEANUP_BUDGET * WORK_BUDGET:
                return
            if component >= len(best):
                continue
            if (duplicate := duplicate_of(best, component)) is not None:
                self.best = self._settled(_merged(best, component, duplicate), _DUPLICATE_STEPS)
                continue
            target, loss = cheapest_merge(best, component)
            size, columns = best.sizes[component], best.relevant[component].sum()
            if loss > _MERGE_LOSS_A_ROW * size + _MERGE_LOSS_A_COLUMN * columns:
                continue
            proposal = self._settled(_merged(best, component, target))
            least = best.score - _LEAST_GAIN_A_ROW * min(size, best.sizes[target])
            if proposal.score > least and (target or best.sizes[0] >= self._least_size):
                self.best = proposal

    def _add_spikes(self) -> None:
        """Takes clusters of one column out of the noise, the strongest first."""
        widths, count = self._sample.widths, len(self._sample)
        least = max(self._least_size, _SPIKE_SHARE * count)
        for _ in range(MAX_CLUSTERS + 1 - len(self.best)):
            noise = self.best.histograms[0]
            spikes = {j: find_spike(noise[j].copy(), widths[j], least) for j in self._columns}
            column = max(spikes, key=lambda j: spikes[j][3], default=None)
            if column is None or spikes[column][3] < _SPIKE_GAIN + _SPIKE_GAIN_A_ROW * count:
                return
            low, high, around, _ = spikes[column]
            excess = np.maximum(0, noise[column] - around * widths[column])
            excess[:low] = excess[high + 1 :] = 0
            histograms = noise * excess.sum() / self.best.sizes[0]
            histograms[column] = excess
            self.best = _with_component(self.best, 0, histograms, excess.sum(), [column])


def _with_component(
    mixture: Mixture, parent: int, histograms: np.ndarray, size: float, columns: list[int]
) -> Mixture:
    """A new component, whose rows come out of the parent's."""
    grown, sizes = np.r_[mixture.histograms, histograms[None]], np.r_[mixture.sizes, size]
    grown[parent] = np.maximum(0, grown[parent] - histograms)
    sizes[parent] = max(0, sizes[parent] - size)
    relevant = np.r_[mixture.relevant, mixture.relevant[parent][None]]
    relevant[-1, columns] = True
    return Mixture(mixture.sample, grown, sizes, relevant)


def _merged(mixture: Mixture, component: int, target: int) -> Mixture:
    """The mixture without this component, whose rows go to the target."""
    merged = mixture.select(np.arange(len(mixture)) != component)
    place = target - (target > component)
    merged.histograms[place] += mixture.histograms[component]
    merged.sizes[place] += mixture.sizes[component]
    return merged
