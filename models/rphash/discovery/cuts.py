"""Looks for a line along which a group of rows falls in two."""

from typing import NamedTuple

import numpy as np

from subflock.models.kernels.distances import halved_norms, nearest, project
from subflock.models.kernels.groups import group_means
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.threads import serial_blas
from subflock.models.rphash.discovery.valleys import best_valley
from subflock.models.rphash.seeding import seed_centers

FEWEST_ROWS_TO_CUT = 30  # With fewer, too few are held out for any valley to be significant.
_ROWS_IN_A_CELL = 10  # Training rows: with fewer, a cell's mean is mostly noise.
_LLOYD_STEPS = 4  # The cells only suggest lines, so they need not converge.
_RIDGE = 0.1  # Of the mean variance. More gives steadier lines that discount less variation.
_NEIGHBOURS = 3  # Lines go to each cell's nearest few, since longer ones cross other cells.
# A tube holds this many cells' worth of points. A wider one has more evidence, but takes in more
# of other groups. Its squared radius is at least the squared length over the second number.
_CELLS_IN_A_TUBE, _THINNEST_TUBE = 2.5, 100


class ValleyThreshold(NamedTuple):
    """What a valley must reach to count."""

    significance: float
    depth: float


class CutFinder:
    """Fits k-means cells to a third of the points, and tests lines through them on the others.

    Any sample has gaps along a line that was fitted to it, so the test uses held-out points only.
    """

    def __init__(self, points: np.ndarray, cells: int, rng: np.random.Generator) -> None:
        self.holdout = rng.permutation(len(points)) % 3 > 0
        self._middle = points.mean(axis=0)
        self._points = points - self._middle
        train = self._points[~self.holdout]
        weights = np.ones(len(train))
        means = seed_centers(train, weights, min(cells, len(train) // _ROWS_IN_A_CELL + 1), rng)
        for _ in range(_LLOYD_STEPS):
            means, sizes = group_means(train, weights, nearest(train, means)[0], len(means))
            means = means[sizes > 0]
        self.cells = means.astype(np.float32)
        self._lines = np.concatenate([self.cells, self._discriminants()])
        self.heights = self.heights_of(points)

    def heights_of(self, points: np.ndarray) -> np.ndarray:
        """For each line, how far each point lies along it from the middle."""
        centred = Normalization(self._middle, np.ones(len(self._middle)))
        return project(points, centred, self._lines).T

    def _discriminants(self) -> np.ndarray:
        """Fisher's line for each cell against the rest, which discounts ordinary variation."""
        train = self._points[~self.holdout].astype(np.float64)
        with serial_blas():
            scatter = train.T @ train / len(train)
            ridge = np.trace(scatter) / len(scatter) * (_RIDGE + len(scatter) / len(train)) or 1
            lines = np.linalg.solve(scatter / ridge + np.eye(len(scatter)), self.cells.T)
        return np.ascontiguousarray(lines.T, np.float32)

    def cut(self, threshold: ValleyThreshold) -> np.ndarray | None:
        """Which points lie beyond the best valley, if any reaches the threshold."""
        found = self._cut_between_cells(threshold)
        return self._cut_off_a_cell(threshold) if found is None else found

    def _cut_off_a_cell(self, threshold: ValleyThreshold) -> np.ndarray | None:
        lines = self.heights[:, self.holdout]
        valleys = [best_valley(line, threshold.depth, -np.inf, np.inf) for line in lines]
        best = max(range(len(valleys)), key=lambda cell: valleys[cell].significance)
        is_cut = valleys[best].significance >= threshold.significance
        return self.heights[best] > valleys[best].level if is_cut else None

    def _cut_between_cells(self, threshold: ValleyThreshold) -> np.ndarray | None:
        """Only the points in a tube around the line count, so other groups do not fill the valley.

        A tube is convex, and so shows no valley in a log-concave density (Prekopa, 1973).
        """
        products = np.einsum("ij,kj->ik", self.cells, self.cells)
        norms, heights = np.diag(products), self.heights[: len(self.cells), self.holdout]
        apart = norms[:, None] + norms - 2 * products
        squared = 2 * halved_norms(self._points[self.holdout]) - 2 * heights + norms[:, None]
        in_tube = min(heights.shape[1] - 1, int(_CELLS_IN_A_TUBE * heights.shape[1] / len(norms)))
        neighbours = enumerate(np.argsort(apart, kind="stable")[:, 1 : 1 + _NEIGHBOURS].tolist())
        best, sides = threshold.significance, None
        for one, other in sorted({(min(a, b), max(a, b)) for a, near in neighbours for b in near}):
            if not apart[one, other] > 0:
                continue
            start = products[other, one] - norms[one]
            along = (heights[other] - heights[one] - start) / apart[one, other]
            across = squared[one] - along**2 * apart[one, other]
            least = apart[one, other] / _THINNEST_TUBE
            tube = across <= max(np.partition(across, in_tube)[in_tube], least)
            valley = best_valley(along[tube], threshold.depth, 0, 1)
            if valley.significance >= best:
                best = valley.significance
                sides = products[other] - products[one] - start > valley.level * apart[one, other]
        # Whole cells go to one side, so that the cut does not slice through other groups.
        if sides is None:
            return None
        return sides[(norms[:, None] - 2 * self.heights[: len(norms)]).argmin(axis=0)]
