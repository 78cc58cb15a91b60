"""What is guessed from the first rows is checked against the others, once for a job."""

import dataclasses
import json
import logging
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from subflock import InputError
from subflock.cli.commands import _files
from subflock.io import decoding
from subflock.io.columns.choice import ColumnChoice, choose_layout
from subflock.io.formats.messages import MessageFormat, Messages
from subflock.io.formats.records import chunk_of
from subflock.io.input import Input
from subflock.io.sources import Delivery
from subflock.models.stream.windowing import Windowing
from subflock.transforms import FitRPHash, ReadVectors
from tests.support import assignments, description, run

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(4000, 3)), columns=["a", "b", "spend"])
LATE = FRAME.assign(spend=FRAME.spend.where(FRAME.index >= 1500))
GAPPY = FRAME.assign(b=FRAME.b.where((FRAME.index < 1500) | (FRAME.index % 3 > 0)))
NOW = 1_767_225_600


def save(frame, path):
    if path.suffix == ".jsonl":
        rows = ({k: v for k, v in row.items() if pd.notna(v)} for row in frame.to_dict("records"))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)
    return path


@pytest.mark.parametrize("surveyed_bytes", [0, 1 << 22])
@pytest.mark.parametrize("frame", [LATE, GAPPY], ids=["column", "gaps"])
@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.parquet"])
def test_a_command_uses_what_only_later_rows_show(
    subflock, tmp_path, monkeypatch, name, frame, surveyed_bytes
):
    monkeypatch.setattr(_files, "_QUICKLY_SURVEYED_BYTES", surveyed_bytes)
    subflock("rphash", save(frame, tmp_path / name), "--clusters=2", "--output", tmp_path / "out")
    found = description(tmp_path / "out")
    assert (found["columns"], found["rows"]["used"]) == (["a", "b", "spend"], 4000)


@pytest.mark.parametrize(("frame", "cause"), [(LATE, "numbers in 'spend'"), (GAPPY, "empty cells")])
def test_a_pipeline_on_a_large_input_stops_with_the_cause(tmp_path, frame, cause):
    source = Input.open(save(frame, tmp_path / "in.csv"), ColumnChoice(), surveyed_bytes=0)
    with pytest.raises(Exception, match=cause):
        run(lambda p: p | ReadVectors(source) | FitRPHash(2))


def test_a_column_of_later_files_only_is_reported(tmp_path):
    save(FRAME[["a", "b"]], tmp_path / "1.parquet"), save(FRAME, tmp_path / "2.parquet")
    assert Input.open(tmp_path, ColumnChoice()).layout.left_out == {
        "spend": "not in the first file"
    }


def test_partition_folders_are_columns(subflock, tmp_path):
    frame = FRAME.assign(
        size=RNG.choice([1, 50], 4000), city=RNG.choice(["São Paulo", "a/b"], 4000)
    )
    frame.to_parquet(table := tmp_path / "run=7" / "table", partition_cols=["size", "city"])
    subflock(
        "rphash", table, "--clusters=2", "--keep_columns=city,size", "--output", tmp_path / "out"
    )
    assert description(tmp_path / "out")["columns"] == ["a", "b", "spend", "size"]
    found = assignments(tmp_path / "out")
    assert found.value_counts(["city", "size"]).equals(frame.value_counts(["city", "size"]))


def layout_of(records):
    return choose_layout(chunk_of(records, range(len(records)), None), ColumnChoice(), timed=True)


ENVELOPES = {
    "debezium": lambda i, row: {
        "payload": {"after": row, "op": "c", "ts_ms": 1000 * (NOW + i), "source": {"pos": i * i}}
    },
    "cloudevents": lambda i, row: {"specversion": "1.0", "data": row, "priority": i % 3},
    "mongodb": lambda i, row: {
        "operationType": "insert",
        "clusterTime": {"$timestamp": {"t": NOW + i // 3, "i": i % 3}},
        "fullDocument": {"a": {"$numberDouble": str(row["a"])}, "b": row["b"], "__v": i % 2},
    },
    "otlp": lambda i, row: (
        row
        | {
            "timeUnixNano": str(10**9 * (NOW + i * i)),
            "startTimeUnixNano": str(10**9 * NOW),
            "severityNumber": i % 9,
            "flags": i % 2,
        }
    ),
    "kafka": lambda i, row: row | {"offset": i * i, "partition": i % 3, "schema_version": i % 2},
    "ids": lambda i, row: row | {"CLIENTNUM": i * i, "CUSTOMERID": i % 7, "PolicyNo": i * i},
}


@pytest.mark.parametrize("name", ENVELOPES)
def test_envelopes_and_ids_are_no_features(name):
    rows = FRAME[["a", "b"]][:50].to_dict("records")
    layout = layout_of([ENVELOPES[name](i, row) for i, row in enumerate(rows)])
    assert [column[-1] for column in layout.columns] == ["a", "b"]


def test_measurements_with_such_names_are_features():
    names = ["amount_paid", "uric_acid", "education-num", "time", "response_time"]
    frame = pd.DataFrame(RNG.integers(0, 30, (50, 5)), columns=names).assign(created=NOW)
    layout = layout_of(frame.to_dict("records"))
    assert (layout.columns, layout.time_field) == (tuple(names), "created")


@pytest.mark.parametrize("at_once", [1, 8, 3000])
def test_a_streams_columns_do_not_depend_on_its_speed(monkeypatch, caplog, at_once):
    rows = [
        {"time": NOW + i / 100, "n": i, "a": a, "b": b if i > 150 else None}
        | ({"new": b} if i > 1100 else {})
        for i, (a, b) in enumerate(RNG.normal(size=(1200, 2)).tolist())
    ]
    monkeypatch.setattr(decoding, "monotonic", lambda: 0)
    caplog.set_level(logging.INFO, "subflock")
    decoder, used = decoding.Decoder(MessageFormat(), ColumnChoice()), 0
    for first in range(0, len(rows), at_once):
        values = [json.dumps(row).encode() for row in rows[first : first + at_once]]
        numbers = first + np.arange(len(values))
        delivery = Delivery([Messages("p", values, numbers, numbers)])  # The source is idle.
        used += sum(map(len, decoder.decode(delivery, Windowing(60_000_000, 60_000_000)).items))
    assert (decoder.layout.columns, used) == (("a", "b"), 1200)
    assert (caplog.text.count("Using a, b."), caplog.text.count("numbers in 'new'")) == (1, 1)


def test_a_stream_warns_once_about_scale(subflock, tmp_path):
    frame = FRAME.assign(spend=FRAME.spend * 1e4, time=NOW + FRAME.index / 10)
    done = subflock("stream", save(frame, tmp_path / "in.csv"), "--clusters=2", "--output=-")
    assert done.err.count("spend will decide nearly everything") == 1


class Place(NamedTuple):
    b: float
    spend: float


@dataclasses.dataclass
class Visit:
    a: float
    place: Place


@pytest.mark.parametrize(
    "make",
    [
        lambda a, b, c: {"a": a, "place": {"b": b, "spend": c}},
        lambda a, b, c: beam.Row(a=a, place=beam.Row(b=b, spend=c)),
        lambda a, b, c: Visit(a, Place(b, c)),
    ],
)
def test_all_batches_of_nested_rows_get_the_same_columns(make):
    rows = [
        make(a, b, c if i > 2500 else None) for i, (a, b, c) in enumerate(FRAME.values.tolist())
    ]
    (model,) = run(lambda p: p | beam.Impulse() | beam.FlatMap(lambda _: rows) | FitRPHash(2))
    assert (model.columns, model.rows.used) == (("a", "place.b", "place.spend"), 4000)


def test_a_sparse_matrix_is_a_batch_of_rows():
    (model,) = run(lambda p: p | beam.Create([csr_matrix(FRAME.values)]) | FitRPHash(2))
    assert (len(model.columns), model.rows.used) == (3, 4000)


def test_a_data_frames_index_is_no_feature(tmp_path):
    frame = FRAME.set_index("spend")
    (model,) = run(lambda p: p | beam.Create([frame]) | FitRPHash(2))
    frame.to_parquet(tmp_path / "in.parquet")
    assert model.columns == Input.open(tmp_path, ColumnChoice()).layout.columns == ("a", "b")


def test_a_named_column_that_is_no_number_is_refused(tmp_path):
    with pytest.raises(InputError, match="'name' holds text, such as 'x'"):
        Input.open(save(FRAME.assign(name="x"), tmp_path / "in.csv"), ColumnChoice(["a", "name"]))
