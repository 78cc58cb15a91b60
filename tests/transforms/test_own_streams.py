"""A user's own pipeline has all that the `stream` command has."""

import json

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.test_stream import TestStream
from apache_beam.transforms.window import FixedWindows, Sessions, SlidingWindows, TimestampedValue

from subflock import InputError
from subflock.models.stored.container import FORMAT_VERSION
from subflock.transforms import (
    AssignClusters,
    AssignLatest,
    Block,
    DecodeMessages,
    FitP3C,
    FitRPHash,
    LabelledBlock,
    LateRow,
    LimitKeys,
    ReadVectors,
    Reject,
    TrackClusters,
    WindowRows,
)
from tests.support import blobs, run, run_windowed, same_partition

STREAMING = {"runner": "BundleBasedDirectRunner", "flags": ["--streaming"]}
ROWS, LABELS = blobs(120, 4)
KEYS = ["a", 7, ("b", 1), None]


def events(pairs):
    """By the end of the window, in minutes."""
    found = (
        (int(where.end) // 60, pair[0], e["type"], e["cluster"])
        for where, pair in pairs
        for e in pair[1].events
    )
    return sorted(found, key=lambda event: (event[0], event[3]))


def keyed_minutes(*minutes, keys=("a",)):
    stream = TestStream()
    for minute in minutes:
        stream.advance_watermark_to(60 * minute)
        stream.add_elements([TimestampedValue((key, ROWS), 60 * minute) for key in keys])
    return stream


def tracked(rows):
    return rows | beam.WindowInto(FixedWindows(60)) | FitRPHash.PerKey(1) | TrackClusters.PerKey(60)


@pytest.mark.parametrize("options", [{}, {"refine": 1}, {"variant": "paper", "scale": True}])
def test_each_key_gets_a_model_of_its_own_rows(options):
    pairs = [(key, row + 100 * at) for at, key in enumerate(KEYS) for row in ROWS]
    models = dict(run(lambda p: p | beam.Create(pairs) | FitRPHash.PerKey(3, **options)))
    for at, key in enumerate(KEYS):
        assert models[key].rows.used == len(ROWS)
        assert same_partition(LABELS, models[key].assign(ROWS + 100 * at))


def test_ids_are_unique_across_keys_of_any_type():
    found = events(run_windowed(lambda p: tracked(p | keyed_minutes(0, 1, keys=KEYS)), **STREAMING))
    assert [(end, kind, cluster) for end, _, kind, cluster in found] == [
        (1, "born", id_) for id_ in range(4)
    ]
    assert {key for _, key, _, _ in found} == set(KEYS)


def test_clusters_die_in_silence_and_their_ids_never_return():
    stream = keyed_minutes(0, 1).advance_watermark_to(1000)
    stream.add_elements([TimestampedValue(("a", ROWS), 1200)])
    assert events(run_windowed(lambda p: tracked(p | stream), **STREAMING)) == [
        (1, "a", "born", 0),
        (6, "a", "died", 0),
        (21, "a", "born", 1),
    ]


@pytest.mark.parametrize("idle_until", [61, 125, 250])
@pytest.mark.parametrize("stray", [[], [TimestampedValue(("a", ROWS), 4e9)]])
def test_the_end_of_time_kills_no_cluster(idle_until, stray):
    stream = keyed_minutes(0, 1).add_elements(stray).advance_watermark_to(idle_until)
    pairs = run_windowed(lambda p: tracked(p | stream.advance_watermark_to_infinity()), **STREAMING)
    assert events(pairs) == [(1, "a", "born", 0)]
    assert len(pairs) == 2 + len(stray)


@pytest.mark.parametrize("windows", [FixedWindows(60), SlidingWindows(60, 20)])
def test_each_late_row_is_put_out_once(windows):
    stream = TestStream().add_elements([TimestampedValue(row, 10) for row in ROWS.tolist()])
    stream.advance_watermark_to(100).advance_watermark_to(101)
    stream.add_elements([TimestampedValue(row, 11) for row in ROWS[:9].tolist()])
    fit = FitRPHash(3).with_rejects()
    models, late = run(lambda p: p | stream | beam.WindowInto(windows) | fit, **STREAMING)
    assert {model.rows.used for model in models} == {len(ROWS)}
    assert {type(row) for row in late} == {LateRow}
    assert sorted(row.record for row in late) == sorted(ROWS[:9].tolist())


def test_messages_to_limited_keys_and_live_labels():
    stream = TestStream()
    for minute, sites in enumerate(["a", "ab", "ab"]):
        records = (
            {"id": site, "site": site, "time": 60 * minute + 9, "v": row}
            for site in sites
            for row in ROWS.tolist()
        )
        stream.advance_watermark_to(60 * minute + 6).advance_watermark_to(60 * minute + 7)
        stream.add_elements([TimestampedValue(json.dumps(r).encode(), r["time"]) for r in records])

    def build(pipeline):
        blocks = pipeline | stream | DecodeMessages(key_field="site") | beam.FlatMap(Block.by_key)
        rows, surplus = blocks | LimitKeys(1, window=60).with_rejects()
        models = (
            rows | WindowRows.PerKey(60, lateness=5) | FitRPHash.PerKey(3) | TrackClusters.PerKey()
        )
        return rows | AssignLatest.PerKey(models), surplus

    labels, surplus = run(build, **STREAMING)
    assert [reject.id for reject in surplus] == ["b"] * 2 * len(ROWS)
    assert [(key, found.version) for key, found in labels] == [("a", None), ("a", 1), ("a", 2)]
    assert same_partition(LABELS, labels[-1][1].clusters)


def test_outputs_are_typed_and_their_coders_name_no_class():
    def build(pipeline):
        rows = pipeline | beam.Create([*ROWS.tolist(), [np.inf] * 4])
        models, rejects = rows | FitRPHash(3).with_rejects()
        outputs.extend(
            [
                models,
                rejects,
                rows | FitP3C(),
                rows | "Rows" >> AssignClusters(models),
                rows | "Blocks" >> AssignClusters(models, batched=True),
            ]
        )
        return tuple(outputs)

    outputs = []
    for values, output in zip(run(build), outputs, strict=True):
        coder = beam.coders.registry.get_coder(output.element_type)
        encoded = coder.encode(values[0])
        assert type(coder.decode(encoded)) is type(values[0]) is output.element_type
        assert b"subflock.models" not in encoded
        assert coder.encode(coder.decode(encoded)) == encoded
    with pytest.raises(InputError, match="upgrade subflock"):
        beam.coders.registry.get_coder(LabelledBlock).decode(bytes([FORMAT_VERSION + 1]))
    assert outputs[1].element_type is Reject


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda files, _: files | FitRPHash(3, columns=["x0"]), InputError, "give columns to"),
        (lambda files, _: files | FitP3C(missing="reject"), InputError, "give missing to"),
        (
            lambda files, _: files | AssignClusters(files | FitP3C(), id_field="a"),
            InputError,
            "id_field",
        ),
        (lambda *_: FitP3C(weight_field="w"), TypeError, "weight_field"),
        (lambda *_: FitRPHash(3, time_field="t"), TypeError, "time_field"),
        (lambda *_: FitRPHash(3, columns="a,b"), InputError, "list of names"),
        (
            lambda _, sessions: sessions | AssignClusters(sessions | FitRPHash(3)),
            InputError,
            "session",
        ),
        (lambda _, sessions: sessions | FitP3C(), InputError, "do not merge"),
        (
            lambda _, sessions: sessions | FitRPHash(3) | TrackClusters(),
            InputError,
            "fixed or sliding",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_as_the_graph_is_built(tmp_path, build, error, message):
    np.save(tmp_path / "rows.npy", ROWS)
    pipeline = beam.Pipeline("FnApiRunner")
    sessions = pipeline | beam.Create(ROWS.tolist()) | beam.WindowInto(Sessions(10))
    with pytest.raises(error, match=message):
        build(pipeline | ReadVectors(tmp_path / "rows.npy"), sessions)
