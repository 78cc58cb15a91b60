"""Step four: from a coreset to a model."""

from dataclasses import replace

import numpy as np

from subflock.models.kernels.sparse import is_sparse
from subflock.models.model import NOISE, Limit, RowCounts, is_positional
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.discovery.search import confidence, dense_labels, reassigned
from subflock.models.rphash.hartigan import sparse_kmeans
from subflock.models.rphash.kmeans import kmeans
from subflock.models.rphash.metric import totals
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.profiles import extents, traits, typical_ids
from subflock.models.rphash.topics import topics


def fit(coreset: Coreset) -> RPHashModel:
    """Clusters are numbered from the largest."""
    labels = first_labels(coreset)
    count = labels.max() + 1
    order = np.argsort(-totals(coreset.candidates.weights, labels, count), kind="stable")
    labels = np.append(np.argsort(order), NOISE)[labels]
    model = model_of(coreset, coreset.metric.means(coreset.candidates, labels, count), labels)
    return replace(model, coreset=coreset)


def first_labels(coreset: Coreset) -> np.ndarray:
    """Each candidate's cluster, with no earlier model to start from."""
    rows, settings = coreset.candidates, coreset.settings

    def by_kmeans(some: Candidates, count: int) -> np.ndarray:
        rng = np.random.default_rng(settings.seed)
        if is_sparse(some.points):
            return sparse_kmeans(some, count, rng, coreset.metric)
        return kmeans(some, count, rng, coreset.units, spherical=coreset.metric.spherical)

    if settings.count and not settings.noise:
        return by_kmeans(rows, settings.count)
    labels = dense_labels(rows, coreset.metric, coreset.random())
    if settings.count is None or labels.max() + 1 == settings.count:
        return labels
    dense = (labels != NOISE) | (labels.max() == NOISE)
    labels[dense] = by_kmeans(rows[dense], settings.count)
    return reassigned(rows, labels, coreset.metric)


def model_of(coreset: Coreset, centers: np.ndarray, labels: np.ndarray) -> RPHashModel:
    """Measures and describes the clusters that these labels give the candidates."""
    rows, settings, metric, count = (
        coreset.candidates,
        coreset.settings,
        coreset.metric,
        len(centers),
    )
    distances = metric.distances(rows.points, centers, labels) if count else np.zeros(len(rows))
    radii, reaches = extents(rows, labels, distances, count, metric.scale)
    spread, is_dense = rows.spread(), not is_sparse(rows.points)
    has_traits = is_dense and not is_positional(coreset.columns)
    return RPHashModel(
        columns=coreset.columns,
        ids=np.arange(count),
        next_id=count,
        rows=RowCounts(coreset.rows, skipped=coreset.usual_rows),
        limits=_constants(coreset, spread) if is_dense else (),
        sizes=coreset.sizes(labels, count),
        variant=settings.variant,
        metric=settings.metric,
        centers=centers,
        spread=spread,
        units=coreset.units,
        radii=radii,
        reaches=reaches,
        noise=settings.leaves_noise,
        typical=typical_ids(rows, labels, distances, count),
        traits=traits(rows, labels, centers, spread) if has_traits else [[] for _ in centers],
        topics=[] if rows.texts is None else topics(rows.texts, labels, distances, count),
        confidence=None if settings.count else confidence(rows, labels, metric, coreset.random()),
    )


def _constants(coreset: Coreset, spread: np.ndarray) -> tuple[Limit, ...]:
    """Distances can miss a change in a column that never varied, so it is watched on its own."""
    first = coreset.candidates.points[0]
    # On the unit sphere only a zero says what the rows themselves held.
    constant = (spread == 0) & ((first == 0) | (not coreset.metric.spherical))
    return tuple(
        Limit(coreset.columns[at], float(first[at]), float(first[at]))
        for at in np.flatnonzero(constant)
    )
