"""How rows are compared with centres: in which units, and whether on the unit sphere."""

from dataclasses import dataclass

import numpy as np

from subflock.models.kernels.distances import (
    nearest,
    normalized,
    squared_distances_to,
    squared_distances_to_all,
)
from subflock.models.kernels.groups import group_means
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.rows import unit_rows
from subflock.models.kernels.sparse import Matrix
from subflock.models.model import NOISE
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.repair import cheapest_merges


@dataclass(frozen=True)
class Metric:
    """Distances are Euclidean, after each column is divided by its unit."""

    normalization: Normalization
    scale: float  # A distance of one is this long in the normalization.
    spherical: bool

    @classmethod
    def around(cls, points: Matrix, units: np.ndarray | None, *, spherical: bool) -> "Metric":
        if not isinstance(points, np.ndarray):  # They are measured in float64, and centred there.
            scale = np.ones(points.shape[1]) if units is None else 1 / units
            return cls(Normalization(np.zeros(len(scale)), scale), 1.0, spherical)
        normalization = Normalization.around(points, units)
        length = normalization.scale[0] * (1 if units is None else units[0])
        return cls(normalization, length, spherical)

    def locate(
        self, points: Matrix, centers: np.ndarray, reaches: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's nearest centre that reaches it, or noise; and its distance from that centre.

        For noise, the distance is from the nearest centre, or zero if there is none.
        """
        if not len(centers):
            return np.full(points.shape[0], NOISE), np.zeros(points.shape[0])
        places, squared = nearest(points, centers, self.normalization)
        distances = np.sqrt(squared, dtype=np.float64) / self.scale
        if reaches is None:
            return places, distances
        places[distances > reaches[places]] = NOISE
        # A wide cluster may reach a row that is nearer to a narrow one.
        for wide in np.argsort(reaches, kind="stable"):
            if len(pending := np.flatnonzero((places == NOISE) & (distances <= reaches[wide]))):
                further = self.distances(points[pending], centers, np.full(len(pending), wide))
                inside = further <= reaches[wide]
                places[pending[inside]], distances[pending[inside]] = wide, further[inside]
        return places, distances

    def distances(
        self, points: Matrix, centers: np.ndarray, places: np.ndarray | None = None
    ) -> np.ndarray:
        """From each point to the centre at its place; by default, to the centre beside it."""
        places = np.arange(points.shape[0]) if places is None else places
        squared = squared_distances_to(points, centers, places, self.normalization)
        return np.sqrt(squared) / self.scale

    def distances_to_all(self, points: Matrix, centers: np.ndarray) -> np.ndarray:
        """From each point to every centre, of shape (points, centres)."""
        return np.sqrt(squared_distances_to_all(points, centers, self.normalization)) / self.scale

    def neighbours(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each centre's nearest other, and how far that is: infinitely, if there is none."""
        others, losses = cheapest_merges(self.normalized(centers), np.ones(len(centers)))
        distances = self.distances(centers, centers, others)
        return others, np.where(np.isfinite(losses), distances, np.inf)

    def means(self, rows: Candidates, labels: np.ndarray, count: int) -> np.ndarray:
        """Each group's weighted mean, or zeros if it is empty. Noise is left out."""
        return self.on_sphere(group_means(rows.points, rows.weights, labels + 1, count + 1)[0][1:])

    def on_sphere(self, centers: np.ndarray) -> np.ndarray:
        """The centres, moved onto the unit sphere if the metric is cosine."""
        return unit_rows(centers) if self.spherical else centers

    def normalized(self, points: np.ndarray) -> np.ndarray:
        """The points as float32 in the normalization, where no column needs a unit."""
        return normalized(points, self.normalization, points.shape[1])


def totals(values: np.ndarray | None, labels: np.ndarray, count: int) -> np.ndarray:
    """The sum of the values in each group, or the number of its members. Noise is in none."""
    return np.bincount(labels + 1, values, count + 1)[1:].astype(np.float64)
