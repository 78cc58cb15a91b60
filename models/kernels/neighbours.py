"""Exact nearest neighbours, built on the tile product."""

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.distances import halved_norms
from subflock.models.kernels.panels import PANEL, TILE, multiply_tile, pack
from subflock.models.kernels.threads import in_parallel

_PANELS_AT_ONCE = 16  # These stay in cache while every query passes by.


def nearest_neighbours(
    queries: np.ndarray, points: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places of each query's nearest points, nearest first, and their distances.

    Both arrays are float32. Of points that are equally far, the earlier comes first.
    """
    panels, count = pack(points), min(count, len(points))
    half_norms = np.full(len(panels) * PANEL, np.inf, np.float32)
    half_norms[: len(points)] = halved_norms(points)
    tiles = np.zeros((-(-len(queries) // TILE), TILE, points.shape[1]), np.float32)
    tiles.reshape(-1, points.shape[1])[: len(queries)] = queries
    places = np.zeros((len(tiles) * TILE, count), np.int64)
    scores = np.full(places.shape, np.inf, np.float32)
    in_parallel(_search, len(tiles), TILE * panels.size, tiles, panels, half_norms, places, scores)
    squares = 2 * (scores[: len(queries)] + halved_norms(queries)[:, None])
    return places[: len(queries)], np.sqrt(np.maximum(0, squares))


@kernel
def _search(
    start: int,
    stop: int,
    tiles: np.ndarray,
    panels: np.ndarray,
    half_norms: np.ndarray,
    places: np.ndarray,
    scores: np.ndarray,
) -> None:
    products = np.empty((TILE, _PANELS_AT_ONCE * PANEL), np.float32)
    for first in range(0, len(panels), _PANELS_AT_ONCE):
        some, norms = panels[first : first + _PANELS_AT_ONCE], half_norms[first * PANEL :]
        for tile in range(start, stop):
            for panel in range(len(some)):
                multiply_tile(tiles[tile], some, panel, products, tiles[tile])
            for row in range(TILE):
                query = tile * TILE + row
                for low in range(0, len(some) * PANEL, PANEL):
                    # Most panels have no point that is near enough, which one vector test shows.
                    worst, hits = scores[query, -1], np.int32(0)
                    for lane in range(PANEL):
                        at = np.uint64(low + lane)
                        hits += np.int32(norms[at] - products[row, at] < worst)
                    for column in range(low, low + PANEL if hits else low):
                        score = norms[column] - products[row, column]
                        if score < scores[query, -1]:
                            _insert(scores, places, query, score, first * PANEL + column)


@kernel
def _insert(scores: np.ndarray, places: np.ndarray, query: int, score: float, place: int) -> None:
    at = scores.shape[1] - 1
    while at and scores[query, at - 1] > score:
        scores[query, at], places[query, at] = scores[query, at - 1], places[query, at - 1]
        at -= 1
    scores[query, at], places[query, at] = score, place


def shared_neighbours(neighbours: np.ndarray) -> np.ndarray:
    """For each point and each of its neighbours, how many neighbours the two have in common."""
    return _count_shared(frozen(neighbours))


@kernel
def _count_shared(neighbours: np.ndarray) -> np.ndarray:
    shared, marks = np.zeros(neighbours.shape, np.int32), np.full(len(neighbours), -1)
    for point, own in enumerate(neighbours):
        for other in own:
            marks[other] = point
        for place, other in enumerate(own):
            for theirs in neighbours[other]:
                shared[point, place] += marks[theirs] == point
    return shared
