"""Data and readers of results that the tests share."""

import json
import sys
import uuid
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pandas as pd
from apache_beam.options.pipeline_options import PipelineOptions
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from subflock.models.synthetic import GaussianClusters, draw_labels

COMMAND = [sys.executable, "-m", "subflock"]
_collected = {}


class Run(NamedTuple):
    out: str
    err: str


def blobs(rows=600, width=8, clusters=3, seed=0, shares=None, spread=10.0):
    """Separated unit-variance clusters, each with at least one row."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(clusters, width)) * spread
    shares = None if shares is None else np.asarray(shares) / np.sum(shares)
    labels = rng.permutation(
        np.r_[np.arange(clusters), rng.choice(clusters, rows - clusters, p=shares)]
    )
    return (centers[labels] + rng.normal(size=(rows, width))).astype(np.float32), labels


def documents(rows, width, topics=5, words=40, shares=None):
    """Sparse rows of length one: ten of a topic's own `words`, and two from anywhere."""
    rng = np.random.default_rng(0)
    labels = rng.choice(topics, rows, p=None if shares is None else shares / np.sum(shares))
    own = rng.choice(width, (topics, words), replace=False)
    chosen = own[labels[:, None], rng.integers(words, size=(rows, 10))]
    columns = np.c_[chosen, rng.integers(width, size=(rows, 2))].astype(np.int32).ravel()
    places = (np.arange(rows, dtype=np.int32).repeat(12), columns)
    counts = sparse.csr_array((np.ones(len(columns)), places), shape=(rows, width))
    return sparse.csr_array(counts / np.sqrt((counts * counts).sum(axis=1))[:, None]), labels


def same_partition(first, second):
    return adjusted_rand_score(first, second) == 1


def wcsse(rows, centers):
    rows, centers = np.asarray(rows, float), np.asarray(centers, float)
    distances = (rows**2).sum(axis=1)[:, None] - 2 * rows @ centers.T + (centers**2).sum(axis=1)
    return distances.min(axis=1).sum()


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def description(folder):
    return strict_json((folder / "clusters.json").read_text())


def json_lines(folder, kind):
    return [
        strict_json(line)
        for path in sorted(folder.glob(f"{kind}-*.jsonl"))
        for line in path.read_text().splitlines()
    ]


def assignments(folder):
    tables = [pd.read_parquet(path) for path in folder.glob("assignments-*.parquet")]
    return pd.concat(tables).sort_values(["file", "row"], ignore_index=True)


def _collect(element, token, window=beam.DoFn.WindowParam):
    _collected[token].append((window, element))


def run_windowed(build, runner="FnApiRunner", flags=()):
    """The `(window, element)` pairs of each PCollection that `build(pipeline)` returns."""
    with beam.Pipeline(runner, PipelineOptions(list(flags))) as pipeline:
        built = build(pipeline)
        outputs = built if isinstance(built, tuple) else (built,)
        tokens = [uuid.uuid4().hex for _ in outputs]
        for token, output in zip(tokens, outputs, strict=True):
            _collected[token] = []
            _ = output | token >> beam.Map(_collect, token)
    results = [_collected.pop(token) for token in tokens]
    return results if isinstance(built, tuple) else results[0]


def run(build, **engine):
    results = run_windowed(
        lambda pipeline: (lambda built: built if isinstance(built, tuple) else (built,))(
            build(pipeline)
        ),
        **engine,
    )
    elements = [[element for _, element in pairs] for pairs in results]
    return elements if len(elements) > 1 else elements[0]


def scene(shares, rows=2000, width=32, noise=0.1, drift=0.0, seed=0):
    """For each window's shares of the clusters: its rows, and their true labels."""
    rng = np.random.default_rng(seed)
    world = GaussianClusters.random(len(shares[0]), width, rng)
    for window, weights in enumerate(np.asarray(shares, float)):
        labels = draw_labels(rows, weights, noise, rng)
        values = (world.centers + drift * window * world.headings)[labels] + rng.normal(
            size=(rows, width)
        )
        values[labels < 0] = rng.uniform(-9, 9, values[labels < 0].shape)
        yield values.astype(np.float32), labels


def timed_frame(windows, start=0):
    """A table of each minute's rows. None is a minute without any."""
    frames = [
        pd.DataFrame(rows)
        .add_prefix("c")
        .assign(time=start + 60 * minute + np.arange(len(rows)) * 50 / len(rows))
        for minute, rows in enumerate(windows)
        if rows is not None
    ]
    return pd.concat(frames, ignore_index=True).rename_axis("id").reset_index()


def story(windows):
    """The ids, sizes and events of each line."""
    return [([(c["id"], c["size"]) for c in w["clusters"]], w["events"]) for w in windows]
