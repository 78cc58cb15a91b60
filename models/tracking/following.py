"""Finds each known cluster again among a window's rows: Lloyd's iteration from the last centres."""

from typing import NamedTuple

import numpy as np

from subflock.models.kernels.groups import group_quantiles
from subflock.models.model import NOISE
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.discovery.communities import FEWEST_ROWS
from subflock.models.rphash.metric import totals
from subflock.models.tracking.tracks import Tracks

_STEPS = 2  # Of Lloyd's iteration. The last window's centres are already close.
# A cluster with under this share of its expected rows may have drifted out of its own reach, which
# is then widened by this factor. A wider one takes in more noise.
_SHORT_SHARE, _WIDER = 0.5, 1.5
# Rows beyond so many radii are outside a cluster, and it is faint with under this share of its
# expected rows. Stricter values give up sooner on a cluster that drifts or shrinks.
_OUTSIDE_RADII, _FAINT_SHARE = 1.3, 0.25
_CHANCE_VARIANCES = 3  # A mean that moves by fewer of its own variances has not drifted.
# Earlier rows count double, which steadies the borders of clusters that overlap.
_INERTIA = 2


class Followed(NamedTuple):
    labels: np.ndarray  # Noise where no cluster that is present owns the row.
    nearest: np.ndarray  # The same, except that absent clusters keep the rows nearest to them.
    missing: np.ndarray  # The clusters that should have had rows, and had none of their own.


def follow(tracks: Tracks, coreset: Coreset) -> Followed:
    rows, metric, count = coreset.candidates, coreset.metric, len(tracks)
    reaches = tracks.reaches if coreset.settings.leaves_noise else None

    def locate(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places, distances = metric.locate(rows.points, centers, reaches)
        return tracks.owning(places, coreset.is_usual), distances

    labels, distances = locate(tracks.centers)
    if not count:
        return Followed(labels, labels, np.zeros(0, np.bool_))
    expected = tracks.rates * min(1, coreset.rows / max(1, tracks.rates.sum()))
    short = totals(rows.counts, labels, count) < _SHORT_SHARE * expected
    if reaches is not None and short.any():
        reaches = np.where(short, _WIDER * reaches, reaches)
        labels, distances = locate(tracks.centers)
    present = _are_present(tracks, coreset, labels, distances, expected)
    for _ in range(_STEPS):
        centers = moved_centers(tracks, coreset, _only(present, labels))
        labels, distances = locate(centers)
    # Where a cluster had no rows a step ago, any that it has now come from its neighbours.
    present &= totals(None, labels, count) > 0
    return Followed(_only(present, labels), labels, ~present & (expected >= FEWEST_ROWS))


def _only(present: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(np.append(present, False)[labels], labels, NOISE)


def _are_present(
    tracks: Tracks,
    coreset: Coreset,
    labels: np.ndarray,
    distances: np.ndarray,
    expected: np.ndarray,
) -> np.ndarray:
    """Which clusters have rows of their own, and not only rows that happen to lie nearest to them.

    The latter are either far from the centre, or few and around the cluster's edge.
    """
    rows, count = coreset.candidates, len(tracks)
    members, owned = totals(None, labels, count), labels != NOISE
    shifts = coreset.metric.distances(coreset.metric.means(rows, labels, count), tracks.centers)
    shifts = np.sqrt(np.maximum(0, shifts**2 - _chance_shifts(tracks, members)))
    middle, inner = (
        group_quantiles(distances[owned], rows.weights[owned], labels[owned], count, share)
        for share in (0.5, 0.0)
    )
    outside = _OUTSIDE_RADII * tracks.radii
    has_left = (shifts > tracks.max_shifts()) & (inner > outside)
    is_faint = totals(rows.counts, labels, count) < _FAINT_SHARE * expected
    is_fringe = is_faint & ((middle > outside) | (shifts > tracks.radii / 2))
    is_known = tracks.masses >= FEWEST_ROWS
    return (members > 0) & ~(is_known & (has_left | is_fringe))


def _chance_shifts(tracks: Tracks, members: np.ndarray) -> np.ndarray:
    """A squared distance that the mean of so many rows seldom strays from their centre."""
    return _CHANCE_VARIANCES * tracks.radii**2 / np.maximum(1, members)


def real_shares(tracks: Tracks, shifts: np.ndarray, members: np.ndarray) -> np.ndarray:
    """How much of each shift of a mean of so many rows is no chance: the James-Stein estimator."""
    by_chance = _chance_shifts(tracks, members) / np.maximum(shifts**2, 1e-300)
    return np.maximum(0, 1 - by_chance) * (members > 0)


def moved_centers(tracks: Tracks, coreset: Coreset, labels: np.ndarray) -> np.ndarray:
    """A centre is a running mean, except that it follows a drift at once."""
    metric, members = coreset.metric, totals(None, labels, len(tracks))
    means = metric.means(coreset.candidates, labels, len(tracks))
    real = real_shares(tracks, metric.distances(means, tracks.centers), members)
    gains = np.maximum(members / np.maximum(members + _INERTIA * tracks.masses, 1), real)
    return metric.on_sphere(tracks.centers + gains[:, None] * (means - tracks.centers))
