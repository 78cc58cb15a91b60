"""Where k-means starts: greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

import numpy as np

from subflock.models.kernels.compiling import kernel
from subflock.models.kernels.distances import halved_norms, squared_distance
from subflock.models.kernels.panels import PANEL, TILE, multiply_tile, pack

# Candidates tried for each centre, and the number of centres from which half as many will do,
# because no single choice matters much.
_TRIALS, _MANY = 24, 200
# Later centres hardly affect one another, so a round of trials yields one more for every so many
# chosen, while it has so many trials for each.
_CHOSEN_PER_EXTRA, _TRIALS_PER_CENTER = 8, 4
# A distance below this share of the squared norm has lost its digits, and is worked out again.
_CANCELLATION = np.float32(1e-4)


def seed_centers(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` of the points, spread out. Fewer if no more are distinct."""
    panels, half_norms = pack(points), halved_norms(points)
    shares = (weights / weights.sum()).astype(np.float32)
    costs = np.full(len(points), np.inf, np.float32)
    tried = _TRIALS if count < _MANY else _TRIALS // 2
    tile = np.zeros((tried, points.shape[1]), np.float32)
    distances = np.empty((tried, len(panels) * PANEL), np.float32)
    chosen: list[int] = []
    while len(chosen) < count:
        odds = np.cumsum(weights * costs if chosen else weights)
        if odds[-1] == 0:
            break
        trials = np.searchsorted(odds, rng.random(tried) * odds[-1], side="right")
        tile[:] = points[trials]
        wanted = min(1 + len(chosen) // _CHOSEN_PER_EXTRA, tried // _TRIALS_PER_CENTER)
        _measure_trials(tile, points, panels, half_norms, distances)
        for _ in range(min(wanted, count - len(chosen))):
            best = trials[_keep_best_trial(distances, shares, costs, trials)]
            if best not in chosen:
                chosen.append(best)
    return points[chosen]


@kernel
def _measure_trials(
    trials: np.ndarray,
    points: np.ndarray,
    panels: np.ndarray,
    half_norms: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each trial's squared distance to each point."""
    for panel in range(len(panels)):
        for first in range(0, len(trials), TILE):
            multiply_tile(trials[first:], panels, panel, out[first:], trials)
    origin = np.zeros(points.shape[1], np.float32)
    for trial in range(len(trials)):
        norm = squared_distance(trials[trial], origin)
        for point in range(len(points)):
            out[trial, point] = norm + np.float32(2) * (half_norms[point] - out[trial, point])
        for point in range(len(points)):
            if out[trial, point] < _CANCELLATION * norm:
                out[trial, point] = squared_distance(trials[trial], points[point])


@kernel
def _keep_best_trial(
    distances: np.ndarray, shares: np.ndarray, costs: np.ndarray, trials: np.ndarray
) -> int:
    """The trial that leaves the least total cost. Lowers `costs` to match."""
    best, least = 0, np.inf
    for trial in range(len(trials)):
        total = np.float32(0)
        for point in range(len(costs)):
            total += shares[point] * min(costs[point], distances[trial, point])
        if total < least and costs[trials[trial]] > 0:
            best, least = trial, float(total)
    for point in range(len(costs)):
        costs[point] = min(costs[point], distances[best, point])
    return best
