"""Jobs on an array: subflock's estimators, and the harness that they share with the peers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.trials import Job, Trial, fastest, measure
from benchmarks.workloads import Workload
from subflock import P3C, RPHash

Fit = Callable[[np.ndarray, int, int], Any]  # Of rows, k and a seed.

BATCH_SIZES = (1024, 4096, 16384)
WARM_UP_ROWS = 2500


def fitting(fit: Fit, data: Workload, k: int = 10) -> Job:
    """A fit of a few rows comes first, to load libraries and kernels. None has no score."""
    rows = data.load()
    fit(rows[:WARM_UP_ROWS], 10, 0)
    return Job(partial(fit, rows, k), lambda found: np.nan if found is None else data.score(found))


def on_best_batch_size(fit: Callable[..., Any], data: Workload, k: int) -> Trial:
    return fastest(measure(fitting, partial(fit, batch=size), data, k) for size in BATCH_SIZES)


def batches(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def fed(estimator: Any, rows: np.ndarray, batch: int) -> Any:
    for some in batches(rows, batch):
        estimator.partial_fit(some)
    return estimator


def plain_read(rows: np.ndarray, *_: int) -> None:
    rows.sum()


def rphash(
    rows: np.ndarray, k: int, seed: int, batch: int = 16384, copies: int = 1, **options: Any
) -> np.ndarray:
    """One pass, and the final centres."""
    estimator = RPHash(k, random_state=seed, **options)
    for _ in range(copies):
        fed(estimator, rows, batch)
    return estimator.cluster_centers_


def rphash_pass(rows: np.ndarray, k: int, seed: int) -> None:
    fed(RPHash(k, random_state=seed), rows, BATCH_SIZES[-1])


def rphash_refined(rows: np.ndarray, k: int, seed: int, passes: int) -> np.ndarray:
    return RPHash(k, refine=passes, random_state=seed).fit(rows).cluster_centers_


def p3c(rows: np.ndarray, _k: int, seed: int, variant: str = "adaptive") -> Any:
    """A whole fit, with the labels."""
    return P3C(variant=variant, random_state=seed).fit(rows).model_
