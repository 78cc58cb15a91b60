"""With automatic k: clusters split, merge, and appear inside others. The bars are higher than
those that found the first clusters, so that a close call does not go back and forth."""

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.rphash.discovery.cuts import FEWEST_ROWS_TO_CUT, CutFinder, ValleyThreshold
from subflock.models.rphash.discovery.groups import Group, are_apart
from subflock.models.rphash.discovery.valleys import g_test_z
from subflock.models.rphash.metric import totals
from subflock.models.tracking.regrouping import Regrouping

_TO_SPLIT = ValleyThreshold(significance=5.0, depth=0.8)
_TO_BE_NEW = 5.5
_RARER_BEFORE = 3.0
_RADII_TO_SPLIT = 2.0
# A cluster that only grows wider has new rows too, but all around it.
_RADII_TO_BE_NEW = 0.5
_APPROACH = 0.6


def merge_close_clusters(groups: Regrouping, points: np.ndarray) -> None:
    """Those that have come far nearer than they were, with no valley left between them."""
    tracks = groups.tracks
    if len(tracks) < 2:
        return
    touched: set[int] = set()
    neighbours, distances = groups.metric.neighbours(groups.centers()[: len(tracks)])
    limits = _APPROACH * np.minimum(tracks.clearances, tracks.clearances[neighbours])
    for one in np.flatnonzero(distances < limits).tolist():
        pair = {one, int(neighbours[one])}
        members = [groups.members(group) for group in pair]
        if pair & touched or not all(map(len, members)):
            continue
        if not are_apart(points, *(Group.of(points, own) for own in members)):
            groups.merge(*pair)
            touched |= pair


def split_clusters(
    groups: Regrouping,
    points: np.ndarray,
    past: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
    *,
    is_young: bool,
) -> None:
    """At a gap, or where a part has come that is rare among the `past` points and their tracks.

    A young stream is still learning its clusters, and splits at any deep valley.
    """
    sizes = totals(None, groups.labels, groups.size)[: len(groups.tracks)]
    best, newcomer = _TO_BE_NEW, None
    for group in np.flatnonzero(sizes >= FEWEST_ROWS_TO_CUT).tolist():
        members = groups.members(group)
        own, is_current = points[members], members < groups.current
        finder = CutFinder(own, int(np.clip(len(own) // 60, 3, 16)), rng)
        beyond = finder.cut(_TO_SPLIT)
        is_cut = beyond is not None and 0 < beyond[is_current].sum() < is_current.sum()
        if beyond is not None and is_cut and (is_young or _gap(own, beyond) > _RADII_TO_SPLIT):
            groups.split(group, beyond)
        elif len(earlier := past[0][past[1] == group]) >= FEWEST_ROWS_TO_CUT:
            significance, beyond = _newest_part(finder, earlier)
            if significance > best and _gap(own, beyond) > _RADII_TO_BE_NEW:
                best, newcomer = significance, (members[beyond], group)
    # One new thing shows in each of the clusters around it.
    if newcomer:
        groups.add(*newcomer)


def _newest_part(finder: CutFinder, earlier: np.ndarray) -> tuple[float, np.ndarray]:
    heights = finder.heights
    now, before = np.sort(heights[:, finder.holdout]), np.sort(finder.heights_of(earlier))
    tails = [_newest_tail(frozen(a), frozen(b)) for a, b in zip(now, before, strict=True)]
    line = max(range(len(tails)), key=lambda line: tails[line][0])
    return tails[line][0], heights[line] >= tails[line][1]


@kernel
def _newest_tail(now: np.ndarray, before: np.ndarray) -> tuple[float, float]:
    """The level above which these sorted heights most outnumber the earlier ones, and by how much."""
    drift = max(0.0, now[len(now) // 8] - before[len(before) // 8])
    best, passed = (0.0, np.inf), 0
    for row in range(len(now) // 8, len(now)):
        while passed < len(before) and before[passed] + drift < now[row]:
            passed += 1
        many, few = float(len(now) - row), float(len(before) - passed)
        if many * passed > _RARER_BEFORE * few * row:
            share = len(now) / (len(now) + len(before))
            below = g_test_z(float(passed), float(row), 1 - share)
            significance = np.hypot(g_test_z(many, few, share), below)
            if significance > best[0]:
                best = (significance, float(now[row]))
    return best


def _gap(points: np.ndarray, beyond: np.ndarray) -> float:
    """Between the two parts' centres, in radii of the larger part."""
    parts = [Group.of(points, np.flatnonzero(side)) for side in (beyond, ~beyond)]
    radius = max(parts, key=lambda part: len(part.members)).radius
    return float(np.linalg.norm(parts[0].center - parts[1].center)) / max(radius, 1e-12)
