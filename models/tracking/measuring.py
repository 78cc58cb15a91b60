"""Measures the tracks on a window's rows and the memory's, once their groups are settled."""

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.metric import totals
from subflock.models.rphash.profiles import extents
from subflock.models.tracking.regrouping import Regrouping
from subflock.models.tracking.tracks import Tracks

_LLOYD_STEPS = 3
_ROWS_ENOUGH = 64  # A cluster with fewer in the window is measured on its earlier rows too.


def settle(tracks: Tracks, groups: Regrouping, rows_now: int) -> None:
    """After a search has added clusters: Lloyd's iteration over all the rows that have one."""
    metric, rows, is_owned = groups.metric, groups.rows, groups.labels != NOISE
    for _ in range(_LLOYD_STEPS):
        has_rows = totals(None, groups.labels, len(tracks))[:, None] > 0
        means = metric.means(rows, groups.labels, len(tracks))
        tracks.centers = np.where(has_rows, means, tracks.centers)
        groups.labels = np.where(is_owned, metric.locate(rows.points, tracks.centers)[0], NOISE)
    tracks.masses = totals(groups.ages > 0, groups.labels, len(tracks))
    tracks.rates = totals(None, groups.labels, len(tracks)) / len(rows) * rows_now


def measure(tracks: Tracks, groups: Regrouping, *, leaves_noise: bool) -> None:
    """Sets the radii and reaches, and gives each earlier row to the track that now reaches it."""
    metric, rows, labels, is_earlier = groups.metric, groups.rows, groups.labels, groups.ages > 0
    if groups.parents:
        nearest = metric.locate(rows.points, tracks.centers)[0]
        labels = np.where(is_earlier & (labels != NOISE), nearest, labels)
    members = totals(~is_earlier, labels, len(tracks))
    used = np.where(is_earlier & (members >= _ROWS_ENOUGH)[labels], NOISE, labels)
    distances = metric.distances(rows.points, tracks.centers, used)
    radii, reaches = extents(rows, used, distances, len(tracks), metric.scale)
    if tracks.takes_usual.any():
        # Among a baseline's usual rows a cluster has no edge, and would grow without end.
        np.maximum.at(furthest := np.zeros(len(tracks) + 1), used, distances)
        limits = np.where(tracks.reaches > 0, tracks.reaches, furthest[:-1])
        reaches = np.where(tracks.takes_usual, limits, reaches)
    is_measured = (members > 0) | (tracks.reaches == 0) | bool(groups.found)
    is_measured &= totals(None, used, len(tracks)) > 0
    tracks.radii = np.where(is_measured, radii, tracks.radii)
    tracks.reaches = np.where(is_measured, reaches, tracks.reaches)
    if len(tracks) > 1:
        nearest = metric.neighbours(tracks.centers)[1]
        # A neighbour that has only now appeared has not come any nearer.
        widest = 0 if groups.parents else tracks.neighbour_distances
        tracks.neighbour_distances = np.maximum(widest, nearest)
    edges = tracks.reaches if leaves_noise else None
    labels[is_earlier] = metric.locate(rows.points[groups.current :], tracks.centers, edges)[0]
    groups.labels = tracks.owning(labels, groups.is_usual)
