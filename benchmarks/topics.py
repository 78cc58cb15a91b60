"""Streams of real texts' embeddings, some of whose classes start late, and how a tracker does on them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from subflock.models.block import Block
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.settings import ClusterCount, RPHashSettings
from subflock.models.rphash.steps import first_step
from subflock.models.steps import PassAccumulator
from subflock.models.tracking.keyed import KeyedTrackers, TrackingSettings

WINDOW, NEW_ROWS, LATE_CLASSES = 700, 25, 8
_QUIET_WINDOWS, _WARM_UP = 6, 12
_NEAREST = 15  # A cluster is of the class that most of so many rows around its centre have.

# From windows of rows to, for each window, the centres of the clusters that it announces.
Announcer = Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]]


def tracked(windows: Iterable[np.ndarray], clusters: ClusterCount) -> Iterator[RPHashModel]:
    step: Any = first_step(RPHashSettings(n_clusters=clusters, metric="cosine"))
    trackers = KeyedTrackers(TrackingSettings(3 * 10**6))
    for at, rows in enumerate(windows):
        summary = PassAccumulator().add_strictly(step, Block(rows))
        yield trackers.update(None, step.coreset_of(summary), at * 10**6, (at + 1) * 10**6)


def births(clusters: ClusterCount, windows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for model in tracked(windows, clusters):
        born = [event["cluster"] for event in model.events if event["type"] == "born"]
        yield model.centers[np.isin(model.ids, born)]


class Announced(NamedTuple):
    in_time: int
    others: int
    windows: int


def announced(announcer: Announcer, rows: np.ndarray, classes: np.ndarray, seed: int) -> Announced:
    """By the seed, the late classes start all at once, one in each window, or one in every other."""
    rng, sizes = np.random.default_rng(seed), np.bincount(classes)
    late = rng.choice(np.flatnonzero((sizes >= 75) & (sizes < 1000)), LATE_CLASSES, replace=False)
    starts = {label: _QUIET_WINDOWS + seed % 3 * at for at, label in enumerate(late.tolist())}
    count = max(starts.values()) + 4
    usual = _drawn(np.flatnonzero(~np.isin(classes, late)), count, WINDOW, rng)
    own = {c: _drawn(np.flatnonzero(classes == c), count, NEW_ROWS, rng) for c in starts}

    def window(at: int) -> np.ndarray:
        new = [own[label][at - start] for label, start in starts.items() if at >= start]
        return rows[rng.permutation(np.concatenate([usual[at, NEW_ROWS * len(new) :], *new]))]

    found, others = set(), 0
    for at, centers in enumerate(announcer(map(window, range(count)))):
        for center in centers if at >= _QUIET_WINDOWS else ():
            votes = np.bincount(classes[np.argsort(-(rows @ center))[:_NEAREST]])
            label = int(votes.argmax())
            is_due = label in starts and 0 <= at - starts[label] < 2 and label not in found
            if is_due and 2 * votes[label] > _NEAREST:
                found.add(label)
            else:
                others += 1
    return Announced(len(found), others, count - _QUIET_WINDOWS)


class Steadiness(NamedTuple):
    """All but `events` are of the model after 8,400 rows, or of those from it on."""

    clusters: int
    ami: float
    mean_kept: float
    least_kept: float
    events: int


def steadiness(
    clusters: ClusterCount, rows: np.ndarray, classes: np.ndarray, windows: int
) -> Steadiness:
    """Nothing changes in this stream, so any event after the warm-up is a false one."""
    rng = np.random.default_rng(0)
    first = _drawn(np.arange(len(rows)), _WARM_UP, WINDOW, rng)
    order = np.r_[first, rng.integers(len(rows), size=(windows, WINDOW))]
    models = [m.without_coreset() for m in tracked((rows[own] for own in order), clusters)]
    probes = rng.permutation(rows)[:2000]
    labels = [model.assign(probes) for model in models[_WARM_UP - 2 :]]
    kept = [np.mean(old == new) for old, new in pairwise(labels)]
    warm, events = models[_WARM_UP - 1], sum(len(model.events) for model in models[_WARM_UP:])
    ami = adjusted_mutual_info_score(classes, warm.assign(rows))
    return Steadiness(len(warm.ids), ami, float(np.mean(kept)), float(min(kept)), events)


def _drawn(rows: np.ndarray, windows: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """No row comes again until all have come."""
    rounds = [rng.permutation(rows) for _ in range(1 + windows * size // len(rows))]
    return np.concatenate(rounds)[: windows * size].reshape(windows, size)
