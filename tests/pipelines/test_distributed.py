"""The graph that runners get, on replays and under TestStream. `tests/services` runs it on Flink."""

import json
from collections import Counter
from itertools import groupby

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.testing.test_stream import TestStream
from apache_beam.transforms.window import TimestampedValue

from subflock.cli.parser import parse
from subflock.cli.settings import stream_job
from subflock.pipelines import stream as graph
from subflock.pipelines.engine import Engine
from subflock.transforms.messages import Message
from tests.posts import is_about, posts
from tests.support import assignments, blobs, description, json_lines, scene, story, timed_frame

ROWS, _ = blobs(20_000, 4)
SUBSCRIPTION = "pubsub://projects/example-project/subscriptions/in"
SETTINGS = [
    ["--clusters=auto"],
    ["--clusters=3", "--key_field=site"],
    ["--clusters=auto", "--slide=30s"],
]


def messages(time, rows):
    records = ({"id": i, "time": time, "vector": row} for i, row in enumerate(rows.tolist()))
    return [
        TimestampedValue(Message("topic/0", offset, json.dumps(record).encode()), time)
        for offset, record in enumerate(records)
    ]


def windows_in(folder):
    return sorted(json_lines(folder, "windows"), key=lambda w: (w["start"], w["key"] or ""))


def changing_frame(settings):
    """A death, a birth, a long silence and a return."""
    shares = [[5, 3, 2, 0]] * 2 + [[5, 3, 0, 1]] * 5
    minutes = [rows for rows, _ in scene(shares, rows=300, width=12, drift=0.05)]
    frame = timed_frame([*minutes, *[None] * 9, minutes[0]])
    return frame.assign(site=frame.id % 2) if "--key_field=site" in settings else frame


@pytest.fixture
def on_runner(monkeypatch):
    def run(source, *flags, runner="BundleBasedDirectRunner"):
        monkeypatch.setattr(graph, "ReadMessages", lambda *_: source | beam.Map(lambda m: m))
        monkeypatch.setattr(graph, "_require_runnable", lambda *_: None)
        options, engine = parse(["stream", SUBSCRIPTION, *flags]), Engine([f"--runner={runner}"])
        graph.run_stream_job(stream_job(options, SUBSCRIPTION, None), engine)
        return engine.result

    return run


def test_every_row_is_accounted_for_in_the_windows(on_runner, tmp_path):
    odd = [TimestampedValue(Message("topic/1", 0, value), 20) for value in (None, b"{")]
    stream = (
        TestStream()
        .add_elements(messages(10, ROWS) + odd)
        .advance_watermark_to(62)
        .add_elements(messages(59, ROWS[:5]))  # Within the allowance.
        .advance_watermark_to(70)
        .advance_watermark_to(71)
        .add_elements(messages(30, ROWS[:9000]) + messages(75, ROWS[:100]))
        .advance_watermark_to(80)
        .advance_watermark_to(200)
        .advance_watermark_to_infinity()
    )
    on_runner(stream, "--clusters=3", f"--output={tmp_path}")
    assert [window["rows"] for window in windows_in(tmp_path)] == [
        {"read": 20_007, "used": 20_005, "rejected": 1, "late": 0, "skipped": 1},
        {"read": 9100, "used": 100, "rejected": 0, "late": 9000, "skipped": 0},
    ]
    assert sorted(row["id"] for row in json_lines(tmp_path, "late")) == list(range(9000))
    assert [row["record"] for row in json_lines(tmp_path, "rejects")] == ["{"]
    assert len(description(tmp_path)["clusters"]) == 3


def test_metrics(on_runner, tmp_path):
    """On the other engine, since the one that runs TestStream counts only a step's first bundle."""
    odd = [TimestampedValue(Message("t/0", 0, value), 10) for value in (None, b"{")]
    source = beam.Create([0]) | beam.FlatMap(lambda _: odd + messages(10, ROWS[:50]))
    result = on_runner(source, "--clusters=3", f"--output={tmp_path}", runner="FnApiRunner")
    metrics = Counter()
    for counter in result.metrics().query()["counters"]:
        metrics[counter.key.metric.name] += counter.committed
    assert metrics == {"rows_read": 52, "rows_used": 50, "rows_rejected": 1, "rows_skipped": 1}


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_live_graph_tells_the_same_story_as_the_local_stream(
    subflock, on_runner, tmp_path, settings
):
    frame = changing_frame(settings)
    frame.to_json(tmp_path / "in.jsonl", orient="records", lines=True)
    stream, lines = TestStream(), (tmp_path / "in.jsonl").read_bytes().splitlines()
    for _, own in groupby(lines, lambda line: json.loads(line)["time"] // 30):
        rows = [(json.loads(line), line) for line in own]
        stream.advance_watermark_to(rows[0][0]["time"])
        stream.add_elements(
            [TimestampedValue(Message("t/0", row["id"], line), row["time"]) for row, line in rows]
        )
    flags = [*settings, "--half_life=60s"]
    on_runner(stream, *flags, f"--output={tmp_path / 'graph'}", f"--labels={tmp_path / 'labels'}")
    subflock("stream", tmp_path / "in.jsonl", *flags, "--output", tmp_path / "local")
    local, live = windows_in(tmp_path / "local"), windows_in(tmp_path / "graph")
    assert {"born", "died"} <= {event["type"] for window in local for event in window["events"]}
    assert story(live) == story(local)
    assert [(w["rows"], w["version"]) for w in live] == [(w["rows"], w["version"]) for w in local]
    labels = pd.DataFrame(json_lines(tmp_path / "labels", "assignments")).sort_values("id")
    assert labels.id.tolist() == frame.id.tolist()
    assert labels.cluster[:100].isna().all()
    assert labels.cluster[900:2100].notna().all()


@pytest.mark.parametrize(
    "settings",
    [
        *SETTINGS,
        ["--clusters=3", "--key_field=site", "--max_keys=2", "--lateness=1s"],
        ["--clusters=3", "--variant=paper"],
    ],
)
def test_a_replay_on_a_runner_equals_the_local_one(subflock, tmp_path, settings):
    frame = changing_frame(settings)
    frame.loc[[5, 700], "c0"] = np.inf
    frame.loc[[900, 2399], "time"] = 10, 86_400
    if "site" in frame:
        frame.loc[frame.id % 50 == 49, "site"] = 2
    frame.to_parquet(tmp_path / "in.parquet")
    local, graph = tmp_path / "local", tmp_path / "graph"
    for out, flags in [
        (local, []),
        (graph, ["--runner=FnApiRunner"]),
        (graph, ["--runner=FnApiRunner"]),
    ]:
        command = ["stream", tmp_path / "in.parquet", *settings, "--half_life=60s", *flags]
        subflock(*command, "--output", out, "--labels", out)
    assert story(windows_in(graph)) == story(windows_in(local))
    for name in ("start", "key", "rows", "version"):
        assert [w[name] for w in windows_in(graph)] == [w[name] for w in windows_in(local)]
    for kind in ("late", "rejects"):
        assert sorted(json_lines(graph, kind), key=str) == sorted(json_lines(local, kind), key=str)
    labels = pd.DataFrame(json_lines(graph, "assignments")).sort_values("row")
    np.testing.assert_array_equal(labels.cluster, assignments(local).cluster)
    assert description(graph)["rows"] == description(local)["rows"]


@pytest.mark.parametrize("clusters", ["auto", 4])
def test_text_reaches_the_events_of_a_live_stream(on_runner, tmp_path, clusters):
    stream = TestStream()
    for minute, frame in posts().groupby(lambda row: row // 200):
        lines = frame.to_json(orient="records", lines=True).encode().splitlines()
        sent = (Message("topic/0", offset, line) for offset, line in enumerate(lines))
        stream.add_elements([TimestampedValue(message, 60 * minute) for message in sent])
        stream.advance_watermark_to(60 * minute + 70)
    places = [f"--output={tmp_path / 'out'}", f"--events={tmp_path / 'alerts'}"]
    flags = ["--text_field=text", f"--clusters={clusters}", *places]
    on_runner(stream.advance_watermark_to_infinity(), *flags)
    last = json_lines(tmp_path / "alerts", "events")[-1]
    assert (last["type"], last["end"]) == ("born", "1970-01-01T00:05:00Z")
    assert is_about("outage", last)
