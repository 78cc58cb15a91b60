"""Blocks of sparse rows on Beam."""

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.test_stream import TestStream
from apache_beam.transforms.window import FixedWindows, TimestampedValue
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from subflock.models.block import Block
from subflock.transforms import AssignClusters, FitP3C, FitRPHash, TrackClusters
from tests.support import blobs, documents, run, same_partition


def blocks_of(rows, count=4):
    return [
        Block(sparse.csr_array(rows[some]), rows=some)
        for some in np.array_split(np.arange(rows.shape[0]), count)
    ]


def fitted_and_assigned(blocks, fit):
    def build(pipeline):
        rows = pipeline | beam.Create(blocks).with_output_types(Block)
        models, rejects = rows | fit.with_rejects()
        return models, rejects, rows | AssignClusters(models)

    (model,), rejects, found = run(build)
    return model, rejects, [one.cluster for one in sorted(found, key=lambda one: one.row)]


@pytest.mark.parametrize("options", [{}, {"metric": "cosine", "refine": 1}])
def test_wide_rows_are_fitted_and_assigned_and_a_bad_one_is_a_reject(options):
    rows, topics = documents(4000, 200_000)
    rows.data[0] = np.inf
    model, (reject,), labels = fitted_and_assigned(blocks_of(rows), FitRPHash(5, **options))
    assert (model.rows.used, model.centers.shape) == (3999, (5, 200_000))
    assert (reject.row, reject.reason) == (0, f"x{rows.indices[0]} is infinity")
    assert adjusted_rand_score(topics[1:], labels) > 0.99


@pytest.mark.parametrize("fit", [FitP3C(), FitRPHash("auto")], ids=["p3c", "auto"])
def test_what_needs_dense_rows_takes_narrow_ones_and_refuses_wide_ones(fit):
    rows, truth = blobs(2000)
    assert adjusted_rand_score(truth, fitted_and_assigned(blocks_of(rows), fit)[2]) > 0.95
    with pytest.raises(Exception, match="5,000 columns are too wide"):
        fitted_and_assigned(blocks_of(documents(100, 5000)[0]), fit)


@pytest.mark.parametrize("bounded", [True, False])
def test_narrow_rows_are_tracked(bounded):
    rows, truth = blobs()
    stamped = [TimestampedValue(block, 60 * at) for at, block in enumerate(blocks_of(rows, 2))]

    def build(pipeline):
        if bounded:
            blocks = pipeline | beam.Create([0]) | beam.FlatMap(lambda _: stamped)
        else:
            blocks = pipeline | TestStream().add_elements(stamped)
        return blocks | beam.WindowInto(FixedWindows(60)) | FitRPHash(3) | TrackClusters(60)

    engine = {} if bounded else {"runner": "BundleBasedDirectRunner", "flags": ["--streaming"]}
    first, second = run(build, **engine)
    assert same_partition(truth, first.assign(rows))
    assert np.array_equal(first.assign(rows), second.assign(rows))
