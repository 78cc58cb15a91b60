"""Births: the new regions that the test of change finds, unless a known cluster explains them."""

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.discovery.groups import Group, distances_from, is_background
from subflock.models.rphash.discovery.view import View
from subflock.models.rphash.profiles import extents
from subflock.models.tracking.change import Ball, new_regions
from subflock.models.tracking.regrouping import Regrouping

# Of a larger window, so many rows are compared with the memory, and so many of those are tried as
# the centres of balls. These bound the work.
_ROWS_COMPARED, _ROWS_TRIED = 8192, 1024
_LEAST_CONTRAST = 2.0  # A region must have risen this many times as much as the cluster around it.
_SHIFT_RADII = 0.7  # The leading edge of a drifting cluster is no further from its centre.
_INSIDE_RADII, _MARGIN_INSIDE = 1.15, 3.0  # Rows this near need so much more evidence.
_LEAST_OPPOSITE = 0.35  # Under a half, since the region was chosen for having many rows.
_AROUND_RADII = 3.0  # Even noise has several times a ball's rows within so many of its radii.
_COPIES_RADIUS = 0.2  # Rows within this share of their cluster's radius are copies of one.
# A region is another side of a young cluster within so many of its radii, and within this share of
# its distance to most clusters. The second pair is for a region that began with that cluster, or
# took over two windows to show.
_BESIDE = ((1.7, 0.55), (2.8, 0.82))
_CLUSTERS_TO_COMPARE = 7  # With fewer, the distance to most of them says nothing.


def add_births(
    groups: Regrouping,
    view: View,
    centers: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Rows that a baseline found usual are sampled apart from the others, and so tested apart."""
    plain, centers = view.plain, groups.metric.normalized(centers)
    is_taken = np.zeros(len(groups.rows), np.bool_)
    for kind in (~groups.is_usual, groups.is_usual):
        own = _fair_sample(groups, np.flatnonzero(kind & (groups.ages == 0)), rng)
        earlier = np.flatnonzero(kind & (groups.ages > 0))
        if not (len(own) and len(earlier)):
            continue
        rows, tried = np.append(own, earlier), _worth_trying(groups, own)
        is_open = ~is_taken[rows]
        for ball in new_regions(view.points[rows], groups.ages[rows], tried, is_open):
            is_scatter = _is_scatter(groups, plain, rows, ball)
            if not (is_scatter or _is_known(groups, plain, centers, rows, ball)):
                is_taken[_add(groups, rows[ball.recent])] = True
                is_open &= ~is_taken[rows]


def _fair_sample(groups: Regrouping, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A summary keeps some kinds of row more often than others, and the memory does not."""
    if not len(counts := groups.rows.counts[rows]):
        return rows
    usual = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
    return rng.permutation(rows[rng.random(len(rows)) * usual < counts])[:_ROWS_COMPARED]


def _worth_trying(groups: Regrouping, rows: np.ndarray) -> np.ndarray:
    """Places among the rows: half by chance, and half for being furthest from any cluster."""
    if len(rows) <= _ROWS_TRIED:
        return np.arange(len(rows))
    distances = groups.metric.locate(groups.rows.points[rows], groups.tracks.centers)[1]
    half = _ROWS_TRIED // 2
    return np.r_[:half, half + np.argsort(-distances[half:], kind="stable")[:half]]


def _is_scatter(groups: Regrouping, points: np.ndarray, rows: np.ndarray, ball: Ball) -> bool:
    """Whether the region is a patch of noise, with more recent noise all around it."""
    members, recent = rows[ball.recent], rows[ball.is_recent]
    if np.mean(groups.labels[members] == NOISE) < 0.5 or groups.is_usual[members].any():
        return False
    group, noise = Group.of(points, members), recent[groups.labels[recent] == NOISE]
    around = distances_from(group.center, points[noise]) <= _AROUND_RADII * group.radius
    if around.sum() > 2 * len(members):
        return True
    tracks, metric = groups.tracks, groups.metric
    known = metric.normalized(tracks.centers), tracks.radii * metric.scale, tracks.masses
    return is_background(group, *known)


def _is_known(
    groups: Regrouping, points: np.ndarray, centers: np.ndarray, rows: np.ndarray, ball: Ball
) -> bool:
    """Whether the region is only a change in the nearest cluster."""
    if not len(centers):
        return False
    group, labels = Group.of(points, members := rows[ball.recent]), groups.labels[rows]
    nearest = (distances := distances_from(group.center, centers)).argmin()
    radius, rates = groups.tracks.radii[nearest] * groups.metric.scale, groups.tracks.rates
    if nearest not in groups.labels[: groups.current]:
        return False
    if np.mean(groups.labels[members] == nearest) >= 0.5:
        # A cluster that has only shifted has no more rows than usual.
        recent = labels[ball.is_recent & (labels != NOISE)]
        gain = np.sum(recent == nearest) - len(recent) * rates[nearest] / max(1, rates.sum())
        has_shifted = distances[nearest] < _SHIFT_RADII * radius and gain < len(members) / 2
        # One that is itself new, or has surged, has many recent rows in every part.
        others = np.setdiff1d(np.flatnonzero(labels == nearest), ball.members)
        odds, usual = _odds(ball.is_recent[others]), _odds(ball.is_recent)
        has_surged = odds > _LEAST_CONTRAST * usual and ball.is_recent[others].sum() > 2 * len(
            members
        )
        has_surged |= _odds(ball.is_recent[ball.members]) < _LEAST_CONTRAST * odds
        # Its own rows have the most chances to clump, and a false birth would cut it in two for good.
        is_inside = (
            np.median(distances_from(centers[nearest], points[members])) < _INSIDE_RADII * radius
        )
        is_chance = is_inside and ball.margin < _MARGIN_INSIDE
        if has_shifted or has_surged or is_chance or group.radius <= _COPIES_RADIUS * radius:
            return True
    # One that widens, narrows or splits has about as great an excess on its opposite side.
    reach = distances_from(group.center, points[members]).max() * len(members) / (len(members) - 1)
    is_opposite = distances_from(2 * centers[nearest] - group.center, points)[rows] <= reach
    share = ball.is_recent.mean()
    excess = (ball.is_recent[is_opposite].sum() - share * is_opposite.sum()) / (1 - share)
    return bool(excess >= _LEAST_OPPOSITE * len(members))


def _odds(is_recent: np.ndarray) -> float:
    return float((is_recent.sum() + 0.5) / ((~is_recent).sum() + 1))


def _add(groups: Regrouping, members: np.ndarray) -> np.ndarray:
    """Makes the rows a cluster, with the window's others that are nearer to it than to their own.

    A topic shows its sides one by one, so rows right beside a young cluster join that one instead.
    """
    metric, centers, lone = groups.metric, groups.centers(), np.zeros(len(members), np.int64)
    center = metric.means(rows := groups.rows[members], lone, 1)
    inside = metric.distances(rows.points, center, lone)
    (radius,), (reach,) = extents(rows, lone, inside, 1, metric.scale)
    points, own = groups.rows.points[: groups.current], groups.labels[: groups.current]
    limits = np.where(own == NOISE, reach, metric.distances(points, np.r_[centers, center], own))
    is_nearer = metric.locate(points, center)[1] < np.minimum(limits, reach)
    members = np.union1d(members, np.flatnonzero(is_nearer & ~groups.is_usual[: groups.current]))
    apart = metric.distances_to_all(center, centers)[0]
    is_many = len(apart) >= _CLUSTERS_TO_COMPARE
    ages = np.append(groups.track_ages, np.zeros(len(groups.parents)))
    is_as_old = (ages > 0) & (groups.ages[members].max() >= np.minimum(ages, 2))
    radii, share = np.array(_BESIDE)[(is_many & is_as_old).astype(np.int64)].T
    limit = np.minimum(radii * radius, share * np.median(apart) if is_many else np.inf)
    if len(hosts := np.flatnonzero(groups.newcomers & (apart < limit))):
        groups.labels[members] = hosts[apart[hosts].argmin()]
    else:
        groups.add(members)
    return members


def reclaim_moved(groups: Regrouping, missing: np.ndarray) -> None:
    """A missing cluster takes over a new group within a stride of it, as the place it has moved to."""
    tracks, waiting = groups.tracks, missing.copy()
    if not len(tracks) or not groups.parents:
        return
    places, distances = groups.metric.locate(groups.centers()[len(tracks) :], tracks.centers)
    for new in np.flatnonzero(distances <= tracks.max_shifts()[places]).tolist():
        if groups.parents[new] == NOISE and waiting[places[new]]:
            groups.drop(len(tracks) + new, places[new])
            waiting[places[new]] = False
