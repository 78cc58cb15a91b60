"""With a fixed k: a cluster can appear only in the place of one that is missing or can be merged."""

import numpy as np

from subflock.models.kernels.distances import nearest
from subflock.models.model import NOISE
from subflock.models.rphash.discovery.communities import FEWEST_ROWS
from subflock.models.rphash.metric import totals
from subflock.models.rphash.repair import Repair, cheapest_merges
from subflock.models.tracking.regrouping import Regrouping

_ROUNDS = 24  # Bounds the rounds of splits in one window.
# A split must gain this many times what its merge loses, or clusters would trade places for ever.
_MARGIN = 3.0
# Halves this far apart hardly overlap, so one may take the place of a cluster that has no rows.
_RADII_IN_A_GAP = 2.0


def keep_count(
    groups: Regrouping, count: int, missing: np.ndarray, *, noise: bool, is_learning: bool
) -> None:
    """Splits, merges and drops groups until there are `count`, and no trade of places pays.

    `missing` marks the tracks that got no rows. They are the first to be dropped. Once the stream
    has learnt its clusters, only one that has a gap in it is worth a trade, and its events.
    """
    points = groups.metric.normalized(groups.rows.points[: groups.latest])
    rounds = 0
    while _Round(groups, points, missing, noise, is_learning).run(count, rounds < _ROUNDS):
        rounds += 1


def _overlap(groups: Regrouping) -> bool:
    """Whether some two of the known clusters have no gap between them."""
    tracks = groups.tracks
    return bool(
        (groups.metric.neighbours(tracks.centers)[1] < _RADII_IN_A_GAP * tracks.radii).any()
    )


class _Round:
    """Changes each group at most once. Clusters are numbered by their place among the living."""

    def __init__(
        self,
        groups: Regrouping,
        points: np.ndarray,
        missing: np.ndarray,
        noise: bool,
        is_learning: bool,
    ) -> None:
        self._groups, self._points, self._noise = groups, points, noise
        self._living, self._is_learning = groups.living, is_learning
        rows, tracks = groups.rows[: groups.latest], groups.tracks
        owned = np.flatnonzero(groups.labels[: groups.latest] != NOISE)
        labels = np.searchsorted(self._living, groups.labels[owned])
        # A cluster that is small in this window may be so by chance.
        usual = tracks.rates / max(1, tracks.rates.sum()) * rows.weights.sum()
        sizes = totals(rows.weights, groups.labels[: groups.latest], groups.size)
        sizes[: len(tracks)] = np.maximum(sizes[: len(tracks)], usual)
        sizes = np.maximum(sizes[self._living], 1e-9 * rows.weights.sum())
        centers = groups.metric.normalized(groups.centers()[self._living])
        self._repair = Repair(points[owned], rows.weights[owned], labels, centers, sizes)
        self._touched = np.zeros(len(self._living), np.bool_)
        self._missing = np.flatnonzero(np.isin(self._living, np.flatnonzero(missing))).tolist()
        if _overlap(groups):  # Then one pair is as good as another, and a newcomer gets its place.
            is_new = groups.newcomers[self._living]
            if 1 < len(old := np.flatnonzero(~is_new)) < len(is_new):
                partners, self._repair.losses[old] = cheapest_merges(centers[old], sizes[old])
                self._repair.partners[old], self._repair.losses[is_new] = old[partners], np.inf
        self._cheapest = np.argsort(self._repair.losses, kind="stable").tolist()

    def run(self, count: int, may_split: bool) -> bool:
        """Drops or merges surplus clusters, then makes the splits that pay. True if any changed."""
        spare = count - len(self._living)
        while spare < 0 and (self._drop_missing() or self._merge_cheapest(np.inf)):
            spare += 1
        gains = self._repair.gains
        for loose in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains) * may_split]:
            if not self._touched[loose] and spare >= 0 and self._split(loose, is_free=spare > 0):
                spare = max(0, spare - 1)
        return bool(self._touched.any())

    def _split(self, loose: int, *, is_free: bool) -> bool:
        halves, budget = self._repair.halves[loose], self._repair.gains[loose] / _MARGIN
        group, tracks = self._living[loose], self._groups.tracks
        radius = np.median(tracks.radii) if self._groups.is_new(group) else tracks.radii[group]
        gap = _RADII_IN_A_GAP * radius * self._groups.metric.scale
        has_gap = np.linalg.norm(halves[0] - halves[1]) > gap
        may_replace = bool(self._missing) and has_gap
        may_trade = (has_gap or self._is_learning) and budget > self._repair.losses.min()
        if not (is_free or may_replace or may_trade):
            return False
        beyond = nearest(self._points[self._groups.members(group)], halves)[0] == 1
        if min(beyond.sum(), (~beyond).sum()) < (1 if is_free else FEWEST_ROWS):
            return False
        self._touched[loose] = True
        if is_free or (may_replace and self._drop_missing()) or self._merge_cheapest(budget):
            self._groups.split(group, beyond)
            return True
        self._touched[loose] = False
        return False

    def _drop_missing(self) -> bool:
        self._missing = [place for place in self._missing if not self._touched[place]]
        if self._missing:
            self._touched[self._missing[0]] = True
            self._groups.drop(self._living[self._missing[0]])
        return bool(self._missing)

    def _merge_cheapest(self, budget: float) -> bool:
        pairs = ([one, self._repair.partners[one]] for one in self._cheapest)
        pair = next((pair for pair in pairs if not self._touched[pair].any()), None)
        if pair is None or not self._repair.losses[pair[0]] < budget:
            return False
        self._touched[pair] = True
        older, newer = np.sort(self._living[pair])
        if self._noise and self._groups.is_new(newer) and not self._groups.is_new(older):
            self._groups.drop(newer)
        else:
            self._groups.merge(older, newer)
        return True
