"""The libraries that find topics in embeddings."""

from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

_DIMENSIONS = 32  # river's rows are dicts, and all 384 columns would take it hours.
_ANNOUNCED_WEIGHT = 5


def evoc(rows: np.ndarray, seed: int) -> np.ndarray:
    """Without a seed, since with one it uses a single core."""
    from evoc import EVoC

    return EVoC().fit_predict(rows)


def dbstream_births(windows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """river has no events, so a micro-cluster counts as born when it first weighs five rows."""
    from river.cluster import DBSTREAM

    model = DBSTREAM(0.8, fading_factor=0.0005, cleanup_interval=500, intersection_factor=0.9)
    projection, known = None, {}
    for rows in windows:
        projection = projection or PCA(_DIMENSIONS, random_state=0).fit(rows)
        points = normalize(projection.transform(rows))
        for point in points.tolist():
            model.learn_one(dict(enumerate(point)))
        heavy = (c for c in model.micro_clusters.values() if c.weight >= _ANNOUNCED_WEIGHT)
        born = {id(cluster): cluster for cluster in heavy if id(cluster) not in known}
        known |= born
        centers = np.array([list(c.center.values()) for c in born.values()]).reshape(
            -1, _DIMENSIONS
        )
        # Each is judged by the mean of its nearest few rows, in all the columns.
        yield rows[np.argsort(-(centers @ points.T), axis=1)[:, :_ANNOUNCED_WEIGHT]].mean(axis=1)
