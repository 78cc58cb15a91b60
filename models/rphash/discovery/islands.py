"""Finds islands: balls of rows with far emptier space around them."""

from collections.abc import Iterator

import numpy as np

from subflock.models.kernels.distances import halved_norms
from subflock.models.kernels.threads import serial_blas
from subflock.models.rphash.profiles import reach_of

FEWEST_ROWS = 5  # The smallest group. Fewer rows lie close together too often by chance.
_GROWTH_STEPS = 40  # Bounds the work on a ball that keeps growing.
_NEIGHBOURHOOD = 48  # Rows that estimate the local dimension: more are steadier, but less local.
_ODDS = 1e4  # Against an empty shell's being chance. Higher odds join more balls.
_ROWS_AT_ONCE = 256  # Bounds the memory of the distance matrix.


def islands(points: np.ndarray) -> Iterator[np.ndarray]:
    """The members of each, densest first. Evenly scattered rows come last, as one wide island."""
    if len(points) < FEWEST_ROWS:
        return
    free, seeds = np.arange(len(points)), np.argsort(_sparseness(points), kind="stable")
    taken = np.zeros(len(points), np.bool_)
    while len(free) >= FEWEST_ROWS:
        members = free[_grown(points[free], points[seeds[~taken[seeds]][0]])]
        taken[members] = True
        free = np.flatnonzero(~taken)
        yield members


def _sparseness(points: np.ndarray) -> np.ndarray:
    """Half the squared distance within which each point has enough neighbours to be a group."""
    half_norms, found = halved_norms(points), []
    with serial_blas():
        for start in range(0, len(points), _ROWS_AT_ONCE):
            scores = half_norms - points[start : start + _ROWS_AT_ONCE] @ points.T
            scores.partition(FEWEST_ROWS - 1, axis=1)
            found.append(scores[:, FEWEST_ROWS - 1].copy())
    return np.concatenate(found) + half_norms


def _grown(points: np.ndarray, seed: np.ndarray) -> np.ndarray:
    """Which points a ball around the seed holds, once it has grown until none is within its reach."""
    distances = distances_from(seed, points)
    order = np.argsort(distances, kind="stable")
    inside = distances <= distances[order[FEWEST_ROWS - 1]]
    dimensions = _local_dimensions(points[order[:_NEIGHBOURHOOD]])
    for _ in range(_GROWTH_STEPS):
        members = points[inside]
        distances = distances_from(members[0] + (members - members[0]).mean(axis=0), points)
        own = np.sort(distances[inside])
        median = own[len(own) // 2]
        deviation = np.sort(np.abs(own - median))[len(own) // 2]
        # A shell f times as wide as a ball of n rows is empty by chance once in f^(n d) times.
        chance_factor = (_ODDS * len(points)) ** (1 / ((len(own) - 1) * dimensions))
        next_few = min(2 * len(own), len(points) - 1)
        chance_reach = min(chance_factor * own[-1], np.partition(distances, next_few)[next_few])
        wider = inside | (distances <= max(reach_of(median, deviation, len(own)), chance_reach))
        if wider.sum() == len(own):
            break
        inside = wider
    return inside


def _local_dimensions(points: np.ndarray) -> float:
    """How many directions share the points' variance: the participation ratio."""
    offsets = points - points.mean(axis=0, dtype=np.float64)
    scatter = np.einsum("ij,kj->ik", offsets, offsets)
    return float(np.trace(scatter) ** 2 / (scatter**2).sum()) if scatter.any() else 1.0


def distances_from(center: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.sqrt(2 * halved_norms(points - center))
