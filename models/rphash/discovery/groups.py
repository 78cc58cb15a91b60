"""Finds dense groups of rows: grows balls, cuts them at density valleys, and joins what is not apart."""

from typing import NamedTuple

import numpy as np

from subflock.models.kernels.normalization import Normalization
from subflock.models.model import NOISE
from subflock.models.rphash.discovery.cuts import FEWEST_ROWS_TO_CUT, CutFinder, ValleyThreshold
from subflock.models.rphash.discovery.islands import FEWEST_ROWS, distances_from, islands
from subflock.models.rphash.discovery.valleys import Valley, g_test_z, valley_between
from subflock.models.rphash.projection import Projection

# These bound the work, which grows with the square of the rows and of the groups.
ROWS_SEARCHED, MOST_GROUPS = 8192, 500
# The projection's output and folded input. More keep finer gaps, and cost more.
_DIMENSIONS, _FOLD = 64, 1024
# A cut is the best of many lines, so it needs more evidence than the one line between two groups.
_TO_CUT = ValleyThreshold(significance=4.5, depth=0.4)
_TO_STAY_APART = ValleyThreshold(significance=3.5, depth=0.35)
_LONE_DEPTH = 0.6  # A lone group has only the noise to stand out from, so it needs a deeper valley.
_SMALL_GROUP_PEAK = 0.9  # A small group is apart if this share of it lies beside an empty valley.
_CELL_COUNTS = (3, 6, 12, 24, 48)  # Tried in turn: few cells are cheap, and many find small parts.
_NEIGHBOURS_TESTED = 3  # A group that is apart from its nearest few is taken to be apart from all.
# A column is discrete if so many rows show at most so many levels. Its jitter is capped at so many
# standard deviations, so that a rare level stays apart.
_ROWS_FOR_LEVELS, _MOST_LEVELS, _MOST_JITTER = 256, 64, 4
_ROWS_MEASURED = 512  # Of a group, for its radius in all dimensions: time against precision.
# A group is background if it is this many times as wide as usual, and has more than one in so many
# of the other groups' rows within so many of its radii. Lower values drop more loose clusters.
_BACKGROUND_WIDTH, _ENCLOSED_ONE_IN, _ENCLOSING_RADII = 1.6, 10, 1.3
_MOST_IMBALANCE = 20  # Groups more unequal in size are not worth a second search for a valley.


class View(NamedTuple):
    """Rows twice over: projected `points` for finding gaps, and in `full` for measuring widths."""

    points: np.ndarray
    full: np.ndarray

    @classmethod
    def of(cls, plain: np.ndarray, rng: np.random.Generator) -> "View":
        full, normalization = jittered(plain, rng), Normalization.identity(plain.shape[1])
        if full.shape[1] <= _DIMENSIONS:
            return cls(full, full)
        return cls(Projection.fit(full, normalization, _DIMENSIONS, _FOLD, rng)(full), full)

    def first(self, count: int) -> "View":
        return View(self.points[:count], self.full[:count])


def jittered(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Adds uniform noise to discrete columns, so that the steps between levels are not valleys."""
    some = points[:: 1 + len(points) // _ROWS_FOR_LEVELS]
    steps = np.diff(np.sort(some, axis=0), axis=0)
    levels = 1 + (steps > 0).sum(axis=0)
    stepped = np.flatnonzero((levels > 1) & (levels <= min(_MOST_LEVELS, len(some) // 2)))
    widths = np.where(steps > 0, steps, np.inf)[:, stepped].min(axis=0, initial=np.inf)
    widths = np.minimum(widths, _MOST_JITTER * some[:, stepped].std(axis=0))
    points = points.copy()
    points[:, stepped] += (rng.random((len(points), len(stepped)), np.float32) - 0.5) * widths
    return points


class Group(NamedTuple):
    members: np.ndarray
    center: np.ndarray
    radius: float

    @classmethod
    def of(cls, points: np.ndarray, members: np.ndarray) -> "Group":
        center = points[members].mean(axis=0)
        return cls(members, center, float(np.median(distances_from(center, points[members]))))


def groups_of(points: np.ndarray, labels: np.ndarray) -> list[Group]:
    """One for each label in use."""
    used = np.unique(labels[labels != NOISE])
    return [Group.of(points, np.flatnonzero(labels == label)) for label in used]


def new_groups(
    view: View, labels: np.ndarray, rng: np.random.Generator, lone_radius: float = 0.0
) -> list[np.ndarray]:
    """The members of the groups that the rows now labelled as noise form, largest first.

    One group with nothing to stand out from is no structure, unless it is within `lone_radius`.
    """
    points, free = view.points, np.flatnonzero(labels == NOISE)[:ROWS_SEARCHED]
    found = [
        group
        for island in islands(points[free])
        for group in joined(points, _parts(points, free[island], rng), [], rng)
        if len(group.members) >= FEWEST_ROWS
    ]
    if not found:
        return []
    known = groups_of(points, labels)
    found = joined(points, _dense(view.full, found, known), known, rng)
    if len(found) == 1 and not known and not stands_alone(view.full, found[0].members, lone_radius):
        return []
    return sorted((group.members for group in found), key=len, reverse=True)[:MOST_GROUPS]


def _parts(points: np.ndarray, members: np.ndarray, rng: np.random.Generator) -> list[Group]:
    """Cuts at valleys until none is left."""
    whole, uncut = [], [members]
    while uncut:
        members = uncut.pop()
        if (beyond := _cut(points[members], rng)) is None:
            whole.append(Group.of(points, members))
        else:
            uncut += [members[beyond], members[~beyond]]
    return whole


def _cut(points: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    counts = [cells for cells in _CELL_COUNTS if len(points) >= FEWEST_ROWS_TO_CUT * cells / 3]
    cuts = (CutFinder(points, cells, rng).cut(_TO_CUT) for cells in counts)
    return next((cut for cut in cuts if cut is not None and 0 < cut.sum() < len(cut)), None)


def _dense(full: np.ndarray, found: list[Group], known: list[Group]) -> list[Group]:
    """Leaves out the background: groups far wider than the others, which lie inside them."""
    groups = [Group.of(full, group.members[:_ROWS_MEASURED]) for group in found + known]
    centers, radii = np.array([g.center for g in groups]), np.array([g.radius for g in groups])
    sizes, by_radius = np.array([len(g.members) for g in found + known]), np.argsort(radii)

    def is_background(index: int) -> bool:
        others = by_radius[by_radius != index]
        if not len(others):
            return False
        usual = radii[others[np.searchsorted(np.cumsum(sizes[others]), sizes[others].sum() / 2)]]
        inside = distances_from(centers[index], centers[others]) < _ENCLOSING_RADII * radii[index]
        surrounds = sizes[others][inside].sum() > sizes[others].sum() / _ENCLOSED_ONE_IN
        is_wide = radii[index] > _BACKGROUND_WIDTH * usual
        return bool(is_wide and (surrounds or sizes[index] < FEWEST_ROWS_TO_CUT))

    return [group for index, group in enumerate(found) if not is_background(index)]


def joined(
    points: np.ndarray, found: list[Group], known: list[Group], rng: np.random.Generator
) -> list[Group]:
    """Joins each group to a near one with no valley between. Drops one that joins a known group."""
    apart: list[Group] = []
    waiting = sorted(found, key=lambda group: -len(group.members))
    while waiting:
        group, others = waiting.pop(), [*waiting, *apart, *known]
        for place in _nearest_few(group, others):
            other = others[place]
            if not (are_apart(points, group, other) or _can_be_cut(points, group, other, rng)):
                if place < len(waiting) + len(apart):
                    waiting = [g for g in waiting if g is not other]
                    apart = [g for g in apart if g is not other]
                    waiting.append(Group.of(points, np.append(other.members, group.members)))
                break
        else:
            apart.append(group)
    return apart


def _nearest_few(group: Group, others: list[Group]) -> list[int]:
    if not others:
        return []
    distances = distances_from(group.center, np.array([other.center for other in others]))
    return np.argsort(distances, kind="stable")[:_NEIGHBOURS_TESTED].tolist()


def are_apart(points: np.ndarray, one: Group, other: Group) -> bool:
    valley = _valley(points, one, other, _TO_STAY_APART.depth)
    return _is_significant(valley, min(len(one.members), len(other.members)))


def _can_be_cut(points: np.ndarray, one: Group, other: Group, rng: np.random.Generator) -> bool:
    """Two large, loose groups can touch along the line between them, and still part elsewhere."""
    fewer, more = sorted([len(one.members), len(other.members)])
    is_wide = np.linalg.norm(one.center - other.center) > max(one.radius, other.radius) / 2
    if not is_wide or fewer < max(FEWEST_ROWS_TO_CUT, more / _MOST_IMBALANCE):
        return False
    return _cut(points[np.append(one.members, other.members)], rng) is not None


def _valley(points: np.ndarray, one: Group, other: Group, depth: float) -> Valley:
    line = other.center - one.center
    lower, upper = (
        np.einsum("ij,j->i", points[g.members] - one.center, line) for g in (one, other)
    )
    return valley_between(lower, upper, depth)


def _is_significant(valley: Valley, rows: int) -> bool:
    """A few rows cannot reach the threshold, and need an empty valley instead."""
    attainable = g_test_z(_SMALL_GROUP_PEAK * rows, 0.0, 0.5)
    return valley.significance >= min(_TO_STAY_APART.significance, attainable)


def stands_alone(points: np.ndarray, members: np.ndarray, lone_radius: float) -> bool:
    """Whether a lone group is a cluster: a valley parts it from the noise, unlike a heavy tail."""
    group = Group.of(points, members)
    if group.radius <= lone_radius or len(group.members) == len(points):
        return group.radius <= lone_radius
    heights = np.log(np.maximum(distances_from(group.center, points), group.radius or 1e-6))
    valley = valley_between(heights[members], np.delete(heights, members), _LONE_DEPTH)
    return _is_significant(valley, len(members))


def mean_valley_depth(points: np.ndarray, labels: np.ndarray) -> float:
    """The depth of the valley between a cluster and the nearest other, averaged over the rows."""
    groups, depths = groups_of(points, labels), []
    for group in groups:
        others = [other for other in groups if other is not group]
        near = [others[place] for place in _nearest_few(group, others)]
        depths.append(min((_valley(points, group, other, 0.0).depth for other in near), default=1))
    return float(np.average(depths, weights=[len(g.members) for g in groups])) if groups else 0.0
