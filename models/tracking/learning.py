"""Searches the memory as a file is searched, for the clusters that single windows are too small to show."""

import numpy as np

from subflock.models.kernels.neighbours import nearest_neighbours
from subflock.models.model import NOISE
from subflock.models.rphash.discovery.communities import FEWEST_ROWS
from subflock.models.rphash.discovery.groups import Group
from subflock.models.rphash.discovery.search import dense_labels, groups_in_noise
from subflock.models.rphash.discovery.view import View
from subflock.models.tracking.change import evidence, spans
from subflock.models.tracking.regrouping import Regrouping

# The evidence that a group's rows are recent, or old, and so that it was not there all along. It is
# one test and no scan, so three standard deviations do.
_TO_BE_UNEVEN = 4.5
_NOISE_SEARCHED = 4096  # The latest rows of it. More find slower trickles, and take longer.
_CLUMP_RADII = 1.5  # The rows of a cluster are about 1.4 of its radii from each other.
_SMALLEST_PART = 12  # A smaller one would now and then die by chance.
_STALE_SHARE = 0.4  # A group with under this share of its expected recent rows has gone.


def add_clusters_in_noise(groups: Regrouping, view: View, lone_radius: float) -> None:
    """The quick part of the search, for any window that adds a row to a clump in the noise."""
    noise = np.flatnonzero((groups.labels == NOISE) & ~groups.is_usual)[:_NOISE_SEARCHED]
    if len(noise) < FEWEST_ROWS or not len(own := noise[noise < groups.current]):
        return
    scales = nearest_neighbours(view.points[own], view.points[noise], FEWEST_ROWS)[1][:, -1]
    if scales.min() > _CLUMP_RADII * lone_radius * groups.metric.scale:
        return
    for members in groups_in_noise(view, groups.labels, noise):
        is_recent, is_stale = _timing(groups.ages[members], groups.ages[~groups.is_usual])
        if groups.ages[members].min() == 0 and not is_stale:
            groups.add(members, was_there=not is_recent)


def add_clusters_found(
    groups: Regrouping, view: View, lone_radius: float, share_moved: float, rng: np.random.Generator
) -> None:
    """Adds each cluster of the search that no known one stands for.

    One among the noise is always added. Parts of known clusters are added up to `share_moved` of the
    rows, and only until there are as many as the search found, so that its whims do not pile up.
    """
    rows = np.flatnonzero(~groups.is_usual)
    labels = dense_labels(groups.rows[rows], groups.metric, rng, lone_radius)
    known, count, ages = groups.labels[rows], labels.max() + 1, groups.ages[rows]
    overlaps = np.zeros((groups.size + 1, count + 1))  # The last row and column are the noise.
    np.add.at(overlaps, (known, labels), 1)
    sizes = overlaps.sum(axis=0)[:-1]
    is_noise = 2 * overlaps[-1, :-1] > sizes
    matches = overlaps[:-1].argmax(axis=1)[overlaps[:-1].any(axis=1)]
    room, movable = count - len(matches), share_moved * len(rows)
    for label in np.argsort(-sizes, kind="stable").tolist():
        if label in matches:
            continue
        is_recent, is_stale = _timing(ages[labels == label], ages)
        is_part = room > 0 and _SMALLEST_PART <= sizes[label] <= movable and not is_recent
        # What has been noise all along stays so, wherever the clusters drift.
        radius = Group.of(view.full, rows[labels == label]).radius / groups.metric.scale
        is_dense = is_recent or not 0 < lone_radius < radius
        if (is_dense if is_noise[label] else is_part) and not is_stale:
            groups.add(rows[labels == label], was_there=not is_recent)
            room, movable = room - 1, movable - sizes[label] * (not is_noise[label])


def _timing(own: np.ndarray, ages: np.ndarray) -> tuple[bool, bool]:
    """Whether a group's rows, by their ages among all the rows', have only come lately, or have ceased."""
    recent = np.array([np.count_nonzero(own < span) for span in spans(ages)])
    shares = np.array([np.mean(ages < span) for span in spans(ages)])
    is_recent = not ages.any() or (evidence(recent, len(own), shares) >= _TO_BE_UNEVEN).any()
    is_old = evidence(len(own) - recent, len(own), 1 - shares) >= _TO_BE_UNEVEN
    return bool(is_recent), bool((is_old & (recent < _STALE_SHARE * shares * len(own))).any())
