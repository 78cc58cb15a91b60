from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from apache_beam.testing.test_stream import TestStream
from apache_beam.transforms import trigger, window

from subflock import InputError, RPHash
from subflock.transforms import AssignClusters, CountMinCombineFn, FitRPHash, ReadVectors
from tests.support import blobs, run, run_windowed, same_partition, wcsse

ROWS, LABELS = blobs(300, 4)
STREAMING = {
    "runner": "BundleBasedDirectRunner",
    "flags": ["--streaming", "--allow_unsafe_triggers"],
}


class Reading(NamedTuple):
    id: int
    zip_code: str
    vector: list[float]


ELEMENTS = {
    "lists": ROWS.tolist(),
    "tuples": list(map(tuple, ROWS.tolist())),
    "numpy rows": list(ROWS),
    "matrices": np.array_split(ROWS, 7),
    "schema rows": [
        beam.Row(id=i, a=a, b=b, c=c, d=d) for i, (a, b, c, d) in enumerate(ROWS.tolist())
    ],
    "named tuples": [Reading(i, "02139", row) for i, row in enumerate(ROWS.tolist())],
    "dicts": [
        dict(list(zip("abcd", row, strict=True))[:: (-1) ** i])
        for i, row in enumerate(ROWS.tolist())
    ],
    "Arrow batches": pa.table(dict(zip("abcd", ROWS.T, strict=True))).to_batches(70),
    "data frames": [pd.DataFrame(part, columns=list("abcd")) for part in np.array_split(ROWS, 3)],
}


def stamped(rows, time):
    return [window.TimestampedValue(row, time) for row in rows.tolist()]


@pytest.mark.parametrize("elements", ELEMENTS.values(), ids=ELEMENTS)
def test_takes_what_beam_users_have(elements):
    def build(pipeline):
        rows = pipeline | beam.Create(elements)
        model = rows | FitRPHash(n_clusters=3)
        return model, rows | AssignClusters(model)

    (model,), labels = run(build)
    assert same_partition(LABELS, model.assign(ROWS))
    assert np.bincount([label.cluster for label in labels]).tolist() == model.sizes.tolist()


@pytest.mark.parametrize("variant", ["adaptive", "paper"])
def test_beam_on_two_workers_finds_the_estimators_partition(variant):
    rows, _ = blobs(40_000, 400, 10)
    fit = FitRPHash(10, variant=variant)
    (model,) = run(
        lambda p: (
            p
            | beam.Create(range(8))
            | beam.Map(lambda part: blobs(40_000, 400, 10)[0][part::8])
            | fit
        ),
        flags=["--direct_num_workers=2"],
    )
    assert model.rows.used == model.sizes.sum() == len(rows)
    assert same_partition(
        model.assign(rows), RPHash(10, variant=variant, random_state=0).fit_predict(rows)
    )


def test_the_count_min_combiner_counts_keys():
    keys = ["a", "b", "a", ("a", 5), np.array([7, 7, 8]), 7]
    (sketch,) = run(lambda p: p | beam.Create(keys) | beam.CombineGlobally(CountMinCombineFn()))
    assert [sketch.estimate(key) for key in ("a", "b", 7, 8, "c")] == [7, 1, 3, 1, 0]


def test_bad_rows_are_rejected_with_reasons_and_leave_the_model_alone():
    bad = [[1.0] * 8, [1, np.nan, 1, 1], [1, None, 1, 1], "text", []]
    models, rejects = run(
        lambda p: (
            p | beam.Create(bad + ROWS.tolist(), reshuffle=False) | FitRPHash(3).with_rejects()
        )
    )
    (clean,) = run(lambda p: p | beam.Create(ROWS.tolist()) | FitRPHash(3))
    assert np.array_equal(models[0].centers, clean.centers)
    assert (models[0].rows.read, models[0].rows.rejected, len(rejects)) == (305, 5, 5)
    assert ("the row has 8 values where 4 are expected", bad[0]) in [
        (r.reason, r.record) for r in rejects
    ]


def test_assignments_keep_their_rows_timestamps_and_use_their_windows_model():
    def build(pipeline):
        rows = (
            pipeline
            | beam.Create([(5, 0.0), (7, 2.0), (65, 100.0), (66, np.nan)])
            | beam.MapTuple(lambda t, x: window.TimestampedValue([x], t))
        )
        rows |= beam.WindowInto(window.FixedWindows(60))
        labels, rejects = rows | AssignClusters(rows | FitRPHash(1)).with_rejects()
        return labels | beam.Map(
            lambda label, t=beam.DoFn.TimestampParam: (int(t), label.element, label.score)
        ), rejects

    labels, rejects = run(build)
    assert sorted(labels) == [(5, [0], 1), (7, [2], 1), (65, [100], 0)]
    assert [reject.reason for reject in rejects] == ["x0 is missing or NaN"]


@pytest.mark.parametrize("variant", ["adaptive", "paper"])
def test_a_window_comes_out_while_the_stream_is_open(variant):
    stream = (
        TestStream()
        .add_elements(stamped(ROWS[:100], 70))  # Out of order.
        .add_elements(stamped(ROWS, 10))
        .advance_watermark_to(61)
        .advance_watermark_to(62)
        .add_elements(stamped(ROWS[:9], 20))  # Late: its window has come out.
        .add_elements(stamped(ROWS[:50], 200))  # After an empty window.
        .advance_watermark_to_infinity()
    )
    fit = FitRPHash(3, variant=variant)
    found = run_windowed(
        lambda p: p | stream | beam.WindowInto(window.FixedWindows(60)) | fit, **STREAMING
    )
    assert sorted((int(where.start), model.rows.used) for where, model in found) == [
        (0, 300),
        (60, 100),
        (180, 50),
    ]
    assert int(found[0][0].start) == 0
    assert same_partition(LABELS, found[0][1].assign(ROWS))
    assert found[0][1].candidates.weights.sum() == 300


def test_sliding_windows_count_each_row_once():
    stream = (
        TestStream()
        .add_elements(stamped(ROWS[:100], 10))
        .add_elements(stamped(ROWS[100:], 40))
        .advance_watermark_to_infinity()
    )
    found = run_windowed(
        lambda p: p | stream | beam.WindowInto(window.SlidingWindows(60, 30)) | FitRPHash(3),
        **STREAMING,
    )
    assert {int(where.start): model.sizes.sum() for where, model in found} == {
        -30: 100,
        0: 300,
        30: 200,
    }


@pytest.mark.parametrize(
    ("early", "mode", "expected"),
    [
        (trigger.AfterCount(100), trigger.AccumulationMode.ACCUMULATING, [100, 200, 300]),
        (trigger.AfterCount(100), trigger.AccumulationMode.DISCARDING, [100, 100, 100]),
        (trigger.AfterProcessingTime(5), trigger.AccumulationMode.ACCUMULATING, [100, 200, 300]),
    ],
)
def test_early_firings(early, mode, expected):
    stream = TestStream()
    for step, part in enumerate(np.array_split(ROWS, 3)):
        stream.add_elements(stamped(part, 10)).advance_watermark_to(step).advance_processing_time(
            10
        )
    windows = beam.WindowInto(window.FixedWindows(60), trigger.AfterWatermark(early=early), mode)
    models = run(
        lambda p: p | stream.advance_watermark_to_infinity() | windows | FitRPHash(3), **STREAMING
    )
    assert [model.rows.used for model in models][:3] == expected


def test_refining_a_stream_is_refused_when_the_graph_is_built():
    with pytest.raises(InputError, match="bounded"):
        beam.Pipeline("BundleBasedDirectRunner") | TestStream() | FitRPHash(3, refine=1)


@pytest.fixture(scope="module")
def overlapping(tmp_path_factory):
    rows, _ = blobs(60_000, 300, 30, spread=0.15)
    folder = tmp_path_factory.mktemp("overlapping")
    np.save(folder / "whole.npy", rows)
    for index, part in enumerate(np.array_split(rows[::-1], 7)):
        np.save(folder / f"part{index}.npy", part)
    return rows, folder


@pytest.mark.parametrize("parts", [4, 20])
def test_the_same_files_give_the_same_model_on_any_number_of_workers(overlapping, parts):
    one, three = (
        run(
            lambda p: p | ReadVectors(overlapping[1] / "whole.npy", parts=parts) | FitRPHash(10),
            flags=[f"--direct_num_workers={workers}"],
        )[0]
        for workers in (1, 3)
    )
    assert one.rows.used == 60_000
    assert np.array_equal(one.centers, three.centers)


def test_one_file_or_seven_in_another_order_are_as_good_and_refining_is_better(overlapping):
    rows, folder = overlapping

    def cost(pattern, **options):
        return wcsse(
            rows,
            run(lambda p: p | ReadVectors(folder / pattern, parts=7) | FitRPHash(10, **options))[
                0
            ].centers,
        )

    assert cost("part*.npy") == pytest.approx(cost("whole.npy"), rel=0.01)
    assert cost("whole.npy", refine=2) < cost("whole.npy")
