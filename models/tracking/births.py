"""Births: the new regions that the test of change finds, unless a known cluster explains them."""

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.discovery.view import View
from subflock.models.rphash.profiles import extents
from subflock.models.tracking.change import new_regions
from subflock.models.tracking.explanations import Region
from subflock.models.tracking.regrouping import Regrouping

# Of a larger window, so many rows are compared with the memory, and so many of those are tried as
# the centres of balls. These bound the work.
_ROWS_COMPARED, _ROWS_TRIED = 8192, 1024
# A region is another side of a young cluster within so many of its radii, and within this share of
# its distance to most clusters. The second pair is for a region that began with that cluster, or
# took over two windows to show.
_BESIDE = ((1.7, 0.55), (2.8, 0.82))
_CLUSTERS_TO_COMPARE = 7  # With fewer, the distance to most of them says nothing.


def add_births(
    groups: Regrouping, view: View, centers: np.ndarray, rng: np.random.Generator
) -> None:
    """Rows that a baseline found usual are sampled apart from the others, and so tested apart."""
    centers = groups.metric.normalized(centers)
    is_taken = np.zeros(len(groups.rows), np.bool_)
    for kind in (~groups.is_usual, groups.is_usual):
        own = _fair_sample(groups, np.flatnonzero(kind & (groups.ages == 0)), rng)
        earlier = np.flatnonzero(kind & (groups.ages > 0))
        if not (len(own) and len(earlier)):
            continue
        rows, tried = np.append(own, earlier), _worth_trying(groups, own)
        is_open = ~is_taken[rows]
        for ball in new_regions(view.points[rows], groups.ages[rows], tried, is_open):
            if not Region(groups, view.plain, centers, rows, ball).is_explained():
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
