"""Communities in the graph of nearest neighbours, as in PhenoGraph (Levine et al., 2015)."""

import numpy as np

from subflock.models.kernels.neighbours import nearest_neighbours, shared_neighbours
from subflock.models.model import NOISE

FEWEST_ROWS = 5  # The smallest group. Fewer rows lie close together too often by chance.
_NEIGHBOURS = 15  # More give steadier communities, and lose small ones.
# A row's scale is the distance within which it has a smallest group. An edge is dropped if it is so
# many scales long, and spans so many times the volume. That parts dense groups from the noise.
_SCALES_IN_A_GAP, _VOLUMES_IN_A_GAP = 2.2, 1000
# Modularity joins small communities unless its resolution grows with the root of their number
# (Fortunato and Barthelemy, 2007). This many suit a resolution of one.
_COMMUNITIES_AT_ONE = 12
_RESOLUTION_STEPS, _CLOSE_ENOUGH = 3, 1.25
# Cuts through one cloud, whether round, long, flat or skewed, sever at least this share of its edges'
# weight for each part, up to eight, and each dimension, up to ten. Communities that part more cheaply
# are the data's own. In the fewest dimensions any cut is cheap, and valleys alone decide.
_LEAST_SEVERED, _MOST_PARTS, _DIMENSIONS = 0.002, 8, (3.5, 10)


class NeighbourGraph:
    """Edges to each point's neighbours, weighted by the Jaccard overlap of the two neighbourhoods."""

    def __init__(self, points: np.ndarray) -> None:
        from scipy.sparse import csr_matrix  # Slow to load, as is Louvain.

        neighbours, distances = nearest_neighbours(points, points, 1 + _NEIGHBOURS)
        (count, degree), shared = neighbours.shape, shared_neighbours(neighbours)
        logs = np.log(np.maximum(distances[:, 1:], 1e-30))
        # The inverse of the local dimension, by maximum likelihood (Levina and Bickel, 2004).
        self._flatness = np.mean(logs[:, -1:] - logs[:, :-1], axis=1)
        nearby = np.mean(logs[:, FEWEST_ROWS - 2, None] - logs[:, : FEWEST_ROWS - 2])
        self._gap: float = max(_SCALES_IN_A_GAP, _VOLUMES_IN_A_GAP ** min(1.0, float(nearby)))
        self._scales = scales = distances[:, FEWEST_ROWS - 1]
        is_edge = distances <= self._gap * np.minimum(scales[:, None], scales[neighbours])
        weights = (
            (is_edge & (neighbours != np.arange(count)[:, None])) * shared / (2 * degree - shared)
        )
        arrays = (weights.ravel(), neighbours.ravel(), degree * np.arange(count + 1))
        edges = csr_matrix(arrays, shape=(count, count))
        self._edges = edges + edges.T

    def are_alike(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Whether two sets of points are about as dense."""
        dense, sparse = sorted(float(np.median(self._scales[own])) for own in (one, other))
        return bool(sparse <= self._gap * dense)

    def communities(self) -> np.ndarray:
        """Each point's community, or noise. A cloud with no structure is cut into communities too."""
        from sknetwork.clustering import Louvain  # The library's Leiden cannot be seeded.

        linked = np.flatnonzero(np.diff(self._edges.indptr))
        labels, resolution = np.full(len(self._flatness), NOISE), 1.0
        for _ in range(_RESOLUTION_STEPS * bool(len(linked))):
            louvain = Louvain(resolution, "newman", return_probs=False, return_aggregate=False)
            labels[linked] = louvain.fit_predict(self._edges[linked][:, linked])
            found = np.count_nonzero(np.bincount(labels[linked]) >= FEWEST_ROWS)
            resolution, last = np.sqrt(found / _COMMUNITIES_AT_ONE), resolution
            if resolution < _CLOSE_ENOUGH * last:
                break
        return labels

    def is_one_cloud(self, members: np.ndarray, labels: np.ndarray) -> bool:
        """Whether these points' communities are only what any cloud of their dimension is cut into."""
        own, flatness, (fewest, most) = labels[members], self._flatness[members].mean(), _DIMENSIONS
        if (own == own[0]).all() or flatness > 1 / fewest:
            return True
        edges = self._edges[members][:, members].tocoo()
        weights = edges.data / edges.data.sum()
        shares = np.bincount(own[edges.row], weights)
        # Against a cut at random, so that two parts compare with many.
        severed = weights[own[edges.row] != own[edges.col]].sum() / (1 - shares @ shares)
        parts = min(int(np.count_nonzero(shares)), _MOST_PARTS)
        return bool(severed >= _LEAST_SEVERED * parts / max(flatness, 1 / most))
