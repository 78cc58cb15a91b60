"""Tables in which most columns go together, as measurements of one thing do.

Their clusters are not boxes on a background of independent columns, and a search for boxes would
cut them into chains. They are cut into a few broad segments instead, unless correlation is all
that there is to them.
"""

import numpy as np
from scipy.special import ndtri

from subflock.models.kernels.threads import serial_blas
from subflock.models.p3c.adaptive.binning import BinnedSample
from subflock.models.p3c.adaptive.pairs import MOST_COLUMNS

_MOST_ROWS = 2000  # Ward's tree and the silhouette take memory in the square of this.
# Segments are few and broad: each count that is tried costs a run of Lloyd's iteration.
_MOST_SEGMENTS, _ROWS_PER_SEGMENT = 16, 10
_LLOYD_STEPS = 5  # They only tidy the borders of Ward's clusters.
_DIRECTIONS = 6  # The skewness test takes time in the cube of this.
# A table is not Gaussian if its skewness, in nats a row, is this far above what chance gives
# within so many standard deviations.
_SKEWNESS_EFFECT, _DEVIATIONS = 0.05, 4


def find_segments(sample: BinnedSample, linked: np.ndarray) -> np.ndarray | None:
    """Each row's segment; or None if this is not such a table."""
    correlated = linked.any(axis=0)
    if 2 * correlated.sum() <= min(sample.varying.sum(), MOST_COLUMNS):
        return None
    shares = sample.counts / np.maximum(1, sample.counts.sum(axis=1, keepdims=True))
    middles = np.c_[np.cumsum(shares, axis=1) - shares / 2, np.full(len(shares), 0.5)]
    ranks = np.take_along_axis(middles.astype(np.float32), sample.codes.T, axis=1).T
    with serial_blas():
        if _is_gaussian(ndtri(ranks[:, correlated])):
            return None
        return _best_cut(ranks[:, sample.varying])


def _is_gaussian(scores: np.ndarray) -> bool:
    """Mardia's test of skewness, with an effect size, along the main directions."""
    components = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)[0]
    whitened = components[:, :_DIRECTIONS] * np.sqrt(len(scores))
    count, width = whitened.shape
    moments = np.einsum("ni,nj,nk->ijk", whitened, whitened, whitened, optimize=True)
    skewness = (moments**2).sum() / count**2
    freedom = width * (width + 1) * (width + 2) / 6
    chance = (freedom + _DEVIATIONS * np.sqrt(2 * freedom)) / (2 * count)
    return bool(skewness / 12 < _SKEWNESS_EFFECT + chance)


def _best_cut(points: np.ndarray) -> np.ndarray:
    """Ward's tree of some rows, cut where the silhouette is best; all rows join the nearest mean."""
    from scipy.cluster.hierarchy import fcluster, ward  # Slow to load, and seldom needed.
    from scipy.cluster.vq import vq
    from scipy.spatial.distance import pdist, squareform

    some = points[:_MOST_ROWS]
    distances = pdist(some)
    tree, distances = ward(distances), squareform(distances)
    best, best_width = some[:1], -np.inf
    for count in range(2, min(_MOST_SEGMENTS, len(some) // _ROWS_PER_SEGMENT) + 1):
        labels = fcluster(tree, count, "maxclust") - 1
        for _ in range(_LLOYD_STEPS):
            members = labels[:, None] == np.unique(labels)
            means = members.T @ some / members.sum(axis=0)[:, None]
            labels = vq(some, means)[0]
        if (width := _silhouette(distances, labels)) > best_width:
            best, best_width = means, width
    return vq(points, best)[0].astype(np.int64)


def _silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """The mean of 1 - a / b, where scikit-learn's `silhouette_score` has (b - a) / max(a, b).

    That one also scores a lone row as 0 and not 1, refuses a single cluster, and is slow to import.
    """
    members = labels[:, None] == np.unique(labels)
    average = distances @ members / np.maximum(1, members.sum(axis=0) - members)
    own, other = average[members], np.where(members, np.inf, average).min(axis=1)
    return float(np.mean(1 - own / other.clip(1e-12)))
