"""Step two of the adaptive variant: a locality-sensitive hash that fits the data.

A row's bucket is its nearest anchor in projected space. Anchors are filed under a few cells, so
a row is compared with the cells, then with one cell's anchors, and never with all of them.
"""

from dataclasses import dataclass

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.distances import (
    halved_norms,
    lowest_score,
    nearest,
    project_rows,
    squared_distance,
)
from subflock.models.kernels.groups import group_by, group_means
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.panels import PANEL, TILE, aligned, multiply_tile, pack
from subflock.models.kernels.threads import in_parallel
from subflock.models.rphash.projection import Projection

_FOLD = 256  # Wider rows are folded to this many columns, which bounds the cost of projecting one.
# Larger cells miss the nearest anchor less often, and take longer to search.
_ANCHORS_IN_A_CELL, _ANCHORS_IN_A_SMALL_CELL = 48, 20
_ROWS_SORTED_TOGETHER = 4096  # Enough to fill each cell's tiles, and few enough to stay in cache.


@dataclass(frozen=True)
class AnchorIndex:
    """The projection and the anchors. Group 0 of `panels` is the cells; group c + 1 is cell c."""

    normalization: Normalization
    basis: np.ndarray
    panels: np.ndarray
    half_norms: np.ndarray
    first_panel: np.ndarray
    first_bucket: np.ndarray

    @property
    def buckets(self) -> int:
        return int(self.first_bucket[-1])

    def hash(self, rows: np.ndarray) -> tuple[np.ndarray, bool]:
        """Each row's bucket, and whether any value was NaN, infinite or immense."""
        out, clipped = np.empty(len(rows), np.int64), np.zeros(1, np.bool_)
        anchors = (self.panels, self.half_norms, self.first_panel, self.first_bucket)
        inputs = (frozen(rows), *self.normalization.like(rows), self.basis, *anchors)
        work = self.basis.size + 16 * rows.shape[1] + 4096
        in_parallel(_hash_rows, len(rows), work, *inputs, out, clipped)
        return out, bool(clipped[0])


def build_index(
    points: np.ndarray,
    weights: np.ndarray,
    normalization: Normalization,
    dimensions: int,
    buckets: int,
    rng: np.random.Generator,
) -> tuple[AnchorIndex, np.ndarray]:
    """An index with anchors wherever the points are, and each point's bucket. No bucket is empty."""
    projection = Projection.fit(points, normalization, dimensions, _FOLD, rng)
    projected = projection(points)
    cells, cell_of = _choose_cells(projected, _cell_count(buckets), rng)
    order, starts = group_by(cell_of, len(cells))
    anchor_of = np.empty(len(points), np.int64)
    draws = rng.random(max(buckets, len(cells)))
    anchor_of[order] = _choose_anchors(projected[order], weights[order], starts, draws)
    chosen, bucket_of = np.unique(anchor_of, return_inverse=True)
    anchors = group_means(projected, weights, bucket_of, len(chosen))[0].astype(np.float32)
    first_bucket = np.searchsorted(chosen, starts)
    groups = [cells, *np.split(anchors, first_bucket[1:-1])]
    panels = [pack(group) for group in groups]
    # Padding is infinitely far from every row.
    norms = [
        np.append(halved_norms(g), np.full(-len(g) % PANEL, np.inf, np.float32)) for g in groups
    ]
    first_panel = np.cumsum([0, *map(len, panels)])
    index = (aligned(np.concatenate(panels)), np.concatenate(norms), first_panel, first_bucket)
    return AnchorIndex(projection.normalization, pack(projection.basis), *index), bucket_of


def _cell_count(buckets: int) -> int:
    """How many cells: whole panels of them, or so few that each cell's anchors fit in one panel."""
    panels = buckets // (_ANCHORS_IN_A_CELL * PANEL)
    return PANEL * panels or int(np.clip(buckets // _ANCHORS_IN_A_SMALL_CELL, 1, PANEL))


def _choose_cells(
    points: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Random points moved once to their cells' means, and each point's cell."""
    cells = points[rng.choice(len(points), min(count, len(points)), replace=False)]
    means, sizes = group_means(points, np.ones(len(points)), nearest(points, cells)[0], len(cells))
    cells = means[sizes > 0].astype(np.float32)
    used, cell_of = np.unique(nearest(points, cells)[0], return_inverse=True)
    return cells[used], cell_of


@kernel
def _choose_anchors(
    points: np.ndarray, weights: np.ndarray, starts: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """k-means++ in which an anchor serves only its own cell. Gives each point's anchor."""
    cells = len(starts) - 1
    anchor_of = np.empty(len(points), np.int64)
    costs = np.full(len(points), np.inf)
    cell_costs = np.zeros(cells)
    for step, draw in enumerate(draws):
        if step < cells:
            cell, anchor = step, starts[step]
        elif cell_costs.sum() > 0:
            cell, rest = _pick(cell_costs, draw * cell_costs.sum())
            anchor = starts[cell] + _pick(costs[starts[cell] : starts[cell + 1]], rest)[0]
        else:
            break
        cell_costs[cell] = 0
        for point in range(starts[cell], starts[cell + 1]):
            cost = weights[point] * squared_distance(points[point], points[anchor])
            if cost < costs[point]:
                costs[point], anchor_of[point] = cost, anchor
            cell_costs[cell] += costs[point]
    return anchor_of


@kernel
def _pick(shares: np.ndarray, mark: float) -> tuple[int, float]:
    """The share in which `mark` falls when they are laid end to end, and how far into it."""
    for index in range(len(shares) - 1):
        if mark < shares[index]:
            return index, mark
        mark -= shares[index]
    return len(shares) - 1, mark


@kernel
def _search(
    points: np.ndarray,
    members: np.ndarray,
    panels: np.ndarray,
    half_norms: np.ndarray,
    out: np.ndarray,
) -> None:
    """Adds to `out`, for each member, the place of its nearest vector in the panels."""
    tile = np.zeros((TILE, points.shape[1]), np.float32)
    products = np.empty((TILE, len(half_norms)), np.float32)
    for first in range(0, len(members), TILE):
        batch = members[first : first + TILE]
        for row, member in enumerate(batch):
            for column in range(points.shape[1]):
                tile[row, column] = points[member, column]
        for panel in range(len(panels)):
            multiply_tile(tile, panels, panel, products, tile)
        for row, member in enumerate(batch):
            out[member] += lowest_score(products[row], half_norms)[1]


@kernel
def _hash_rows(
    start: int,
    stop: int,
    rows: np.ndarray,
    origin: np.ndarray,
    scale: np.ndarray,
    basis: np.ndarray,
    panels: np.ndarray,
    half_norms: np.ndarray,
    first_panel: np.ndarray,
    first_bucket: np.ndarray,
    out: np.ndarray,
    clipped: np.ndarray,
) -> None:
    cells = len(first_bucket) - 1
    projected = np.empty((min(stop - start, _ROWS_SORTED_TOGETHER), panels.shape[1]), np.float32)
    for first in range(start, stop, _ROWS_SORTED_TOGETHER):
        count = min(stop - first, _ROWS_SORTED_TOGETHER)
        if project_rows(np.int64(0), count, rows[first:], origin, scale, basis, projected):
            clipped[0] = True
        found = out[first : first + count]
        found[:] = 0
        if cells > 1:
            top = first_panel[1]
            _search(projected, np.arange(count), panels[:top], half_norms[: top * PANEL], found)
        order, starts = group_by(found, cells)
        for cell in range(cells):
            members = order[starts[cell] : starts[cell + 1]]
            low, high = first_panel[cell + 1], first_panel[cell + 2]
            for member in members:
                found[member] = first_bucket[cell]
            norms = half_norms[low * PANEL : high * PANEL]
            _search(projected, members, panels[low:high], norms, found)
