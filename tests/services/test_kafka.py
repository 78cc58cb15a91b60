import json
import random
import signal
import threading
import time

import numpy as np
import pytest

from subflock import P3C, RPHash
from tests.posts import is_about, posts
from tests.services.servers import PASSWORD, eventually
from tests.support import assignments, blobs, json_lines, strict_json, timed_frame

ROWS, _ = blobs(3000, 4)
START = 1_767_225_600


def messages(times):
    return [
        json.dumps({"id": i, "time": START + float(t), "vector": ROWS[i % 3000].tolist()}).encode()
        for i, t in enumerate(times)
    ]


def totals(folder, name="used"):
    return [window["rows"][name] for window in json_lines(folder, "windows")]


@pytest.fixture
def stream(tmp_path):
    return lambda source, *flags: [
        "stream",
        source,
        "--clusters",
        3,
        "--output",
        tmp_path / "out",
        *flags,
    ]


def test_an_uneven_backlog_with_a_future_stamp_and_odd_messages(kafka, subflock, stream, tmp_path):
    topic = kafka.topic(3)
    topic.send(messages(np.arange(60_000) / 100), partition=0)
    topic.send([*messages([86_400]), None, b"", *messages(np.arange(600))], partition=1)
    subflock(*stream(topic.url, "--stop_after_idle", "1s"))
    assert totals(tmp_path / "out") == [6060] * 10 + [1]
    assert [sum(totals(tmp_path / "out", name)) for name in ("late", "skipped", "rejected")] == [
        0,
        1,
        1,
    ]
    assert [
        (r["file"], r["row"], r["reason"]) for r in json_lines(tmp_path / "out", "rejects")
    ] == [(f"{topic.name}/1", 2, "the message is empty")]


def test_windows_close_with_idle_partitions_and_go_to_a_topic(kafka, background):
    source, sink = kafka.topic(3), kafka.topic()
    source.send(messages(np.arange(300) / 100), partition=1)
    job = background("stream", source.url, "--clusters", 3, "--window", "1s", "--output", sink.url)
    eventually(lambda: job.assert_running() or len(sink.messages()) == 3)
    assert [message.key().decode() for message in sink.messages()] == [
        f"/2026-01-01T00:00:0{s}Z" for s in range(3)
    ]
    assert [strict_json(message.value())["rows"]["used"] for message in sink.messages()] == [
        100
    ] * 3


def test_generate_feeds_raw_floats_and_latest_skips_them(kafka, subflock, stream, tmp_path):
    topic = kafka.topic(2)
    subflock(
        "generate",
        "--output",
        topic.url,
        "--rows",
        500,
        "--rate",
        1000,
        "--message_format",
        "float32",
    )
    flags = ["--message_format", "float32", "--stop_after_idle", "1s"]
    assert "500 used" in subflock(*stream(topic.url, *flags)).out
    assert "0 rows read" in subflock(*stream(topic.url, *flags, "--start=latest", "--output=-")).err


@pytest.mark.parametrize("estimator", [RPHash(3), P3C()])
def test_assign_labels_a_topic_with_either_model(kafka, subflock, tmp_path, estimator):
    estimator.fit(ROWS).model_.save(tmp_path / "m.avro")
    topic = kafka.topic()
    topic.send(messages(range(3000)))
    subflock(
        "assign",
        tmp_path / "m.avro",
        topic.url,
        "--output",
        tmp_path / "out",
        "--stop_after_idle",
        "1s",
    )
    assert assignments(tmp_path / "out")["cluster"].tolist() == estimator.labels_.tolist()


def test_sasl_from_a_file_and_no_secret_in_what_is_printed(kafka, subflock, stream, tmp_path):
    topic = kafka.topic()
    topic.send(messages(range(20)))
    command = stream(
        f"kafka://127.0.0.1:{kafka.sasl_port}/{topic.name}",
        "--kafka_config",
        tmp_path / "k",
        "--stop_after_idle",
        "1s",
    )
    for password, expected in [(PASSWORD, "20 used"), (PASSWORD + "!", "refused us")]:
        login = kafka.login(f'\\\n  username="reader" password="{password}"')
        (tmp_path / "k").write_text(
            f"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={login}\n"
        )
        printed = "".join(subflock(*command, "--output=-", fails=password != PASSWORD))
        assert expected in printed
        assert PASSWORD not in printed


def test_a_missing_topic_is_named(kafka, subflock, stream):
    assert (
        "no topic 'nonesuch'"
        in subflock(*stream(f"kafka://{kafka.servers}/nonesuch"), fails=True).err
    )


def test_sigterm_keeps_open_windows_and_the_checkpoint_is_locked(
    kafka, background, subflock, stream, tmp_path
):
    topic, rows = kafka.topic(), messages(np.arange(1200) / 10)
    command = stream(topic.url, "--checkpoint", tmp_path / "state")
    topic.send(rows[:900])
    job = background(*command)
    eventually(lambda: topic.committed() == 900)
    assert "another process" in subflock(*command, fails=True).err
    job.process.send_signal(signal.SIGTERM)
    assert (job.process.wait(30), totals(tmp_path / "out")) == (0, [600])
    topic.send(rows[900:])
    subflock(*command, "--stop_after_idle", "1s")
    assert totals(tmp_path / "out") == [600, 600]


@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=pytest.mark.long)])
def test_kills_and_a_broker_restart_leave_every_window_once(
    kafka, background, subflock, stream, tmp_path, kills
):
    topic, windows = kafka.topic(3), 12 * kills
    rows = messages(np.arange(windows * 300) / 5)
    command = stream(topic.url, "--checkpoint", tmp_path / "state")

    def feed():
        for start in range(0, len(rows), 90):
            for partition in range(3):
                topic.send(rows[start + partition : start + 90 : 3], partition)
            time.sleep(0.08)

    feeder, moments = threading.Thread(target=feed), random.Random(kills)
    feeder.start()
    for kill in range(kills):
        job = background(*command)
        time.sleep(moments.uniform(2.5, 5))
        if kill == kills // 2:
            kafka.server.kill()
            eventually(lambda job=job: "waiting for Kafka" in job.log.read_text())
            kafka.start()
            eventually(lambda job=job: "is back" in job.log.read_text())
        job.assert_running()
        job.kill()
    feeder.join()
    assert 0 < len(totals(tmp_path / "out")) < windows
    subflock(*command, "--stop_after_idle", "1s")
    assert totals(tmp_path / "out") == totals(tmp_path / "out", "read") == [300] * windows
    assert len({window["start"] for window in json_lines(tmp_path / "out", "windows")}) == windows


def test_inspect_moves_no_offset(kafka, subflock):
    topic = kafka.topic(2)
    topic.send(messages(np.arange(3000)))
    before = topic.committed()
    found = strict_json(subflock("inspect", topic.url, "--format=json").out)
    assert [(c["name"], c["width"]) for c in found["columns"] if c["used"]] == [("vector", 4)]
    assert topic.committed() == before


@pytest.mark.parametrize("config", [{}, {"max.message.bytes": "100000"}])
def test_a_window_over_the_topics_limit_goes_in_parts(kafka, subflock, tmp_path, config):
    sink = kafka.topic(config=config)
    timed_frame([blobs(500, 1536, 100)[0]] * 2).to_parquet(tmp_path / "in.parquet")
    subflock("stream", tmp_path / "in.parquet", "--clusters=100", "--output", sink.url)
    subflock("stream", tmp_path / "in.parquet", "--clusters=100", "--output", tmp_path / "out")
    windows = json_lines(tmp_path / "out", "windows")

    def received():
        parts = {message.key(): strict_json(message.value()) for message in sink.messages()}
        by_window = [
            sorted((p for p in parts.values() if p["start"] == w["start"]), key=lambda p: p["part"])
            for w in windows
        ]
        return by_window if all(own and len(own) == own[0]["parts"] for own in by_window) else None

    for parts, window in zip(eventually(received, 30), windows, strict=True):
        assert [cluster for part in parts for cluster in part["clusters"]] == window["clusters"]
        assert [event for part in parts for event in part["events"]] == window["events"]
        assert sum(part["rows"]["used"] for part in parts) == 500


def test_events_with_text_go_from_a_topic_to_a_topic(kafka, subflock, tmp_path):
    source, alerts = kafka.topic(), kafka.topic()
    source.send(
        post.encode() for post in posts().to_json(orient="records", lines=True).splitlines()
    )
    flags = ["--text_field=text", "--clusters=auto", "--stop_after_idle=1s", "--events", alerts.url]
    subflock("stream", source.url, *flags, "--output", tmp_path)
    eventually(lambda: len(alerts.messages()) == 4)
    *_, birth = alerts.messages()
    assert birth.key() == b"/1970-01-01T00:04:00Z/born/3"
    assert is_about("outage", strict_json(birth.value()))
