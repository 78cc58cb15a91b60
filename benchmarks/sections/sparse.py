"""TF-IDF rows of real text: RPHash beside scikit-learn. `SUBFLOCK_TEST_DATA` names the texts' folder."""

import math
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks import datasets, targets
from benchmarks.findings import Findings, Table, Target, figure, score
from benchmarks.in_memory import BATCH_SIZES, WARM_UP_ROWS
from benchmarks.sections import Scale
from benchmarks.trials import Job, SelfTimed, Trial, fastest, measure
from subflock import RPHash

_OURS = "RPHash, `refine=1`"
_MINIBATCH = {
    f"MiniBatchKMeans, batches of {size:,}": partial(MiniBatchKMeans, batch_size=size)
    for size in BATCH_SIZES
}
_METHODS = {"KMeans": KMeans, **_MINIBATCH, "RPHash": RPHash, _OURS: partial(RPHash, refine=1)}
_SEEDS = 3
_AMI_MARGIN = 0.03


def run(scale: Scale) -> Findings:
    (rows, classes), table = datasets.tfidf(scale.rows(100_000)), []
    for k in (20, 100):
        trials, amis = {}, {}
        for name, method in _METHODS.items():
            trials[name], amis[name] = _measured(method, rows, classes, k)
            trial, error = trials[name], trials[name].score / trials["KMeans"].score
            memory = figure(trial.gigabytes, " GB")
            table.append([k, name, trial.time, memory, score(error), score(amis[name])])
        ours, minibatch = trials[_OURS], fastest(trials[name] for name in _MINIBATCH)
        yield targets.speedup(f"k = {k}, speed over MiniBatchKMeans's", ours, minibatch, 2)
        yield targets.wcsse_within(f"k = {k}, WCSSE against KMeans's", ours, trials["KMeans"], 0.01)
        gain = amis[_OURS] - amis["KMeans"]
        yield Target(
            f"k = {k}, AMI against KMeans's: at least {-_AMI_MARGIN}",
            f"{gain:+.3f}",
            None if math.isnan(gain) else gain >= -_AMI_MARGIN,
        )
        yield targets.at_most(f"k = {k}, memory", ours.gigabytes, 2, " GB")
    yield Table("sparse", ["k", "Method", "Time", "Memory", "WCSSE over KMeans's", "AMI"], table)


def _measured(
    method: Callable[..., Any], rows: Any, classes: np.ndarray, k: int
) -> tuple[Trial, float]:
    """Medians of the trials and of their AMI. Every seed is run, since the AMI varies with it."""
    trials, amis = [], []
    with tempfile.TemporaryDirectory() as folder:
        labels = Path(folder, "labels.npy")
        for seed in range(_SEEDS):
            trial = measure(_fitting, partial(method, random_state=seed), rows, k, labels, runs=1)
            if math.isnan(trial.seconds):
                return trial, math.nan
            trials.append(trial[:3])
            amis.append(adjusted_mutual_info_score(classes, np.load(labels)))
    return Trial(*map(statistics.median, zip(*trials, strict=True))), statistics.median(amis)


def _fitting(method: Callable[..., Any], rows: Any, k: int, labels: Path) -> Job:
    def fit(_: int) -> SelfTimed:
        start = time.perf_counter()
        estimator = method(k).fit(rows)
        seconds = time.perf_counter() - start
        np.save(labels, estimator.labels_)
        kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return SelfTimed(estimator.inertia_, seconds, kibibytes * 1024 / 1e9)

    method(10).fit(rows[:WARM_UP_ROWS])
    return Job(fit, float)
