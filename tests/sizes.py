"""Measures the largest element and state value of a pipeline."""

import pickle
from unittest.mock import patch

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pipeline import PipelineVisitor
from apache_beam.testing.test_stream import TestStream
from apache_beam.transforms.window import FixedWindows, TimestampedValue

from subflock.models.stored import container
from subflock.transforms import FitRPHash, TrackClusters, coders, ordering, shards

WIDTH, CLUSTERS, BLOCK_ROWS = 1536, 100, 2000
_largest, _models = {}, []


def _note(label, size):
    _largest[label] = max(size, _largest.get(label, 0))


def _measure(element, label):
    _note(label, len(pickle.dumps(element, 5)))


def _dumps(codec, value):
    _note("state", len(data := container.dumps(codec, value)))
    return data


def _block(seed, dtype):
    rng, centers = np.random.default_rng(seed), np.random.default_rng(0).random((CLUSTERS, WIDTH))
    noise = rng.random((BLOCK_ROWS, WIDTH), np.float32)
    return (3 * centers[rng.integers(CLUSTERS, size=BLOCK_ROWS)] + noise).astype(dtype)


def _keep(model):
    _models.append(model)


def largest_values(rows, *, is_stream, dtype=np.float32, clusters=CLUSTERS):
    """The most bytes in each PCollection of one window's fit and tracking; and its model."""
    _largest.clear()
    seeds = [TimestampedValue(seed, 1) for seed in range(1, 1 + rows // BLOCK_ROWS)]
    stream = TestStream()
    for first in range(0, len(seeds), 25):
        stream.add_elements(seeds[first : first + 25])
    source = stream if is_stream else beam.Impulse() | beam.FlatMap(lambda _: seeds)
    runner, flags = (
        ("BundleBasedDirectRunner", ["--streaming"]) if is_stream else ("FnApiRunner", [])
    )
    pipeline, found = beam.Pipeline(runner, PipelineOptions(flags)), []

    class Outputs(PipelineVisitor):
        def visit_value(self, value, producer):
            if any(name in producer.full_label for name in ("FitRPHash", "TrackClusters")):
                found.append((value, producer.full_label))

    blocks = pipeline | source | beam.Map(_block, dtype) | beam.WindowInto(FixedWindows(60))
    _ = blocks | FitRPHash(clusters) | TrackClusters() | beam.Map(_keep)
    pipeline.visit(Outputs())
    for number, (value, label) in enumerate(found):
        # A group is handed over item by item, and a lifted Combine's inner steps do not run.
        if isinstance(value, beam.PCollection) and not label.endswith("GroupByKey"):
            _ = value | f"Measure{number}" >> beam.Map(_measure, label)
    with (
        patch.object(ordering, "dumps", _dumps),
        patch.object(shards, "dumps", _dumps),
        patch.object(coders, "dumps", _dumps),
    ):
        pipeline.run().wait_until_finish()
    return dict(_largest), _models.pop()
