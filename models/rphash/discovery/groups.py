"""Which groups of rows are clusters: those that a valley parts from the others, and from the noise."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from subflock.models.kernels.distances import halved_norms
from subflock.models.kernels.groups import group_by
from subflock.models.model import NOISE
from subflock.models.rphash.discovery.valleys import valley_between

# What a valley must reach: standard deviations, and a share of its lower peak. The first is high
# because communities part at whatever gaps chance has left.
_SIGNIFICANCE, _DEPTH = 5.0, 0.35
# A lone group has only the noise to stand out from, so it needs a deeper valley.
_LONE_SIGNIFICANCE, _LONE_DEPTH = 4.0, 0.6
_FAR_DEVIATIONS = 5.0  # The pieces of one cloud are up to about four apart.
_NEIGHBOURS_TESTED = 3  # A group that is apart from its nearest few is taken to be apart from all.
# A group is background if it is this many times as wide as usual, and has more than one in so many
# of the other groups' rows within so many of its radii. Lower values drop more loose clusters.
_BACKGROUND_WIDTH, _ENCLOSED_ONE_IN, _ENCLOSING_RADII = 1.6, 10, 1.3
_ONE_PLACE = 0.5  # Centres within this share of the usual radius.
_FEWEST_LOOSE_ROWS = 30  # A wide group of fewer is background wherever it lies.


def distances_from(center: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.sqrt(2 * halved_norms(points - center))


class Group(NamedTuple):
    members: np.ndarray
    center: np.ndarray
    radius: float

    @classmethod
    def of(cls, points: np.ndarray, members: np.ndarray) -> "Group":
        center = (own := points[members]).mean(axis=0)
        distances = np.sort(distances_from(center, own))
        return cls(members, center, float(distances[len(own) // 2]))


def groups_of(points: np.ndarray, labels: np.ndarray) -> list[Group]:
    """One for each label in use."""
    order, starts = group_by(labels - NOISE, labels.max(initial=NOISE) + 2)
    return [Group.of(points, own) for own in np.split(order, starts[1:-1])[1:] if len(own)]


def joined(
    points: np.ndarray,
    groups: list[Group],
    may_join: Callable[[np.ndarray, np.ndarray], bool] = lambda *_: True,
) -> list[Group]:
    """Joins each group, smallest first, to a near one with no valley between them.

    `may_join` is asked first, with the two groups' members.
    """
    living = dict(enumerate(groups))
    centers, waiting = np.array([group.center for group in groups]), set(living)
    while waiting:
        waiting.remove(one := min(waiting, key=lambda place: (len(living[place].members), place)))
        allowed = (p for p in _by_distance(centers, one) if may_join(living[one][0], living[p][0]))
        for other in islice(allowed, _NEIGHBOURS_TESTED):
            if not are_apart(points, living[one], living[other]):
                members = np.append(living[other].members, living.pop(one).members)
                living[other] = Group.of(points, members)
                centers[other], centers[one] = living[other].center, np.inf
                waiting.add(other)
                break
    return list(living.values())


def _by_distance(centers: np.ndarray, place: int) -> list[int]:
    """The places of the other centres, nearest first. An infinite one is left out."""
    distances = distances_from(centers[place], centers)
    distances[place] = np.inf
    return np.argsort(distances, kind="stable")[: np.isfinite(distances).sum()].tolist()


def _usual_radius(radii: np.ndarray, sizes: np.ndarray) -> float:
    return float(np.quantile(radii, 0.5, weights=sizes, method="inverted_cdf"))


def joined_specks(
    points: np.ndarray, members: list[np.ndarray], known: Sequence[Group]
) -> list[np.ndarray]:
    """Joins groups that lie at one place, as the known ones' radii go. Near-copies have gaps at any scale."""
    if len(members) < 2 or not known:
        return members
    groups = sorted((Group.of(points, own) for own in members), key=lambda g: -len(g.members))
    radii, sizes = np.array([(group.radius, len(group.members)) for group in known]).T
    centers, least = np.array([g.center for g in groups]), _ONE_PLACE * _usual_radius(radii, sizes)
    kept, is_free = [], np.ones(len(groups), np.bool_)
    for place, group in enumerate(groups):
        if is_free[place]:
            near = np.flatnonzero(is_free & (distances_from(group.center, centers) <= least))
            kept.append(np.concatenate([groups[other].members for other in near]))
            is_free[near] = False
    return kept


def backgrounds(groups: list[Group]) -> np.ndarray:
    """Which of the groups are only scattered rows, beside the others."""
    centers, radii = (np.array([group[field] for group in groups]) for field in (1, 2))
    sizes, places = np.array([len(group.members) for group in groups]), np.arange(len(groups))
    found = [
        is_background(g, centers, radii, sizes * (places != at)) for at, g in enumerate(groups)
    ]
    return np.array(found, np.bool_)


def is_apart_from(points: np.ndarray, members: np.ndarray, others: Sequence[Group]) -> bool:
    if not others:
        return True
    group = Group.of(points, members)
    near = _by_distance(np.array([other.center for other in [*others, group]]), len(others))
    return all(are_apart(points, group, others[place]) for place in near[:_NEIGHBOURS_TESTED])


def is_background(group: Group, centers: np.ndarray, radii: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether the group is far wider than these others, and lies around them or is small."""
    if not sizes.any():
        return False
    if group.radius <= _BACKGROUND_WIDTH * _usual_radius(radii, sizes):
        return False
    inside = distances_from(group.center, centers) < _ENCLOSING_RADII * group.radius
    surrounds = sizes[inside].sum() > sizes.sum() / _ENCLOSED_ONE_IN
    return bool(surrounds or len(group.members) < _FEWEST_LOOSE_ROWS)


def are_apart(points: np.ndarray, one: Group, other: Group, depth: float = _DEPTH) -> bool:
    """A few rows cannot make a significant valley, and must lie far out instead."""
    lower, upper = heights_between(points, one, other)
    is_far = upper.mean() - lower.mean() > _FAR_DEVIATIONS * max(lower.std(), upper.std())
    return bool(is_far or valley_between(lower, upper, depth).significance >= _SIGNIFICANCE)


def heights_between(points: np.ndarray, one: Group, other: Group) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place on the line between the other rows' means. With its own, any groups would part."""
    line, heights = other.center - one.center, []
    for group, sign in ((one, 1), (other, -1)):
        offsets = points[group.members] - group.center
        pull = sign * 2 * halved_norms(offsets) / max(1, len(offsets) - 1)
        heights.append(np.einsum("ij,j->i", offsets, line) + pull)
    return heights[0], heights[1] + 2 * halved_norms(line)


def stands_out(points: np.ndarray, group: Group) -> bool:
    """Whether a valley parts a lone group from the other rows, unlike a heavy tail."""
    if len(group.members) == len(points):
        return False
    heights = np.log(np.maximum(distances_from(group.center, points), group.radius or 1e-6))
    valley = valley_between(heights[group.members], np.delete(heights, group.members), _LONE_DEPTH)
    return valley.significance >= _LONE_SIGNIFICANCE


def mean_valley_depth(points: np.ndarray, labels: np.ndarray) -> float:
    """The depth of the valley between a cluster and the nearest other, averaged over the rows."""
    groups, depths = groups_of(points, labels), []
    centers = np.array([group.center for group in groups])
    for place, group in enumerate(groups):
        others = (groups[other] for other in _by_distance(centers, place)[:1])
        valleys = (valley_between(*heights_between(points, group, other), 0.0) for other in others)
        depths.append(min((valley.depth for valley in valleys), default=1))
    return float(np.average(depths, weights=[len(g.members) for g in groups])) if groups else 0.0
