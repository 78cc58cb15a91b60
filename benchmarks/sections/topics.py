"""Topics in real texts: automatic k beside EVoC, births beside river, and how steady a stream is."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.preprocessing import normalize

from benchmarks import datasets, peers, topics
from benchmarks.findings import Findings, Table, figure, score
from benchmarks.peers.topics import dbstream_births, evoc
from benchmarks.sections import Scale
from benchmarks.trials import Job, measure
from subflock import RPHash

_SEEDS = 3
_TRACKERS = {
    "subflock, `auto`": partial(topics.births, "auto"),
    "subflock, k = 20": partial(topics.births, 20),
    "river's DBSTREAM": dbstream_births,
}


def run(scale: Scale) -> Findings:
    peers.install("evoc", "river")
    files, births, steady = [], [], []
    for name in scale.few(datasets.TEXTS):
        rows, classes = datasets.embedded_texts(name)
        for label, method in {"subflock": _ours, "EVoC": evoc}.items():
            found = [_nearest_centers(rows, method(rows, seed)) for seed in range(_SEEDS)]
            count = round(np.mean([len(set(labels)) for labels in found]))
            metrics = (adjusted_mutual_info_score, adjusted_rand_score)
            ami, ari = (np.mean([metric(classes, own) for own in found]) for metric in metrics)
            time = measure(_fitting, method, name).time
            files.append([name, label, count, score(ami), score(ari), time])
        for label, announcer in _TRACKERS.items():
            seeds = range(1 if scale.quick else _SEEDS * (1 if "river" in label else 3))
            runs = [topics.announced(announcer, rows, classes, seed) for seed in seeds]
            in_time, others, windows = np.sum(runs, axis=0)
            late = topics.LATE_CLASSES * len(runs)
            births.append([name, label, f"{in_time} of {late}", figure(10 * others / windows)])
        stream = topics.steadiness("auto", rows, classes, 10 if scale.quick else 200)
        kept = f"{stream.mean_kept:.1%} / {stream.least_kept:.1%}"
        steady.append([name, stream.clusters, score(stream.ami), kept, stream.events])
    yield Table("topics", ["Texts", "Method", "Clusters", "AMI", "ARI", "Time"], files)
    header = ["Texts", "Method", "Born within two windows", "Other births in ten windows"]
    yield Table("births", header, births)
    header = ["Texts", "Clusters", "AMI", "Rows that keep their id", "Events in 200 windows"]
    yield Table("steadiness", header, steady)


def _ours(rows: np.ndarray, seed: int) -> np.ndarray:
    return RPHash("auto", metric="cosine", random_state=seed).fit_predict(rows)


def _fitting(method: Callable[[np.ndarray, int], np.ndarray], name: str) -> Job:
    rows, _ = datasets.embedded_texts(name)
    method(rows[:3000], 0)
    return Job(partial(method, rows))


def _nearest_centers(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Gives each row of noise to the nearest cluster."""
    used = np.unique(labels[labels >= 0])
    centers = normalize(np.array([rows[labels == label].mean(axis=0) for label in used]))
    return np.where(labels >= 0, labels, used[(rows @ centers.T).argmax(axis=1)])
