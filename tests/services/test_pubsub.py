import json
import random
import threading
import time

import numpy as np
import pytest
from google.cloud import pubsub_v1

from tests.services.servers import eventually
from tests.services.test_kafka import ROWS, messages, totals
from tests.support import strict_json


def test_an_unordered_backlog_goes_from_a_subscription_to_a_topic(pubsub, subflock):
    source, sink = pubsub(), pubsub()
    source.send(messages(np.arange(3000) / 10))
    subflock(
        "stream",
        f"pubsub://{source.subscription}",
        "--clusters",
        3,
        "--output",
        f"pubsub://{sink.topic}",
        "--stop_after_idle",
        "2s",
    )
    windows = {
        message.attributes["key"]: strict_json(message.data)["rows"]["used"]
        for message in sink.pull()
    }
    assert windows == {f"/2026-01-01T00:0{minute}:00Z": 600 for minute in range(5)}
    assert not source.pull()


@pytest.mark.parametrize("kills", [2, pytest.param(10, marks=pytest.mark.long)])
def test_kills_lose_no_row_and_repeat_none(pubsub, background, subflock, tmp_path, kills):
    source, rows = pubsub(), messages(np.arange(1200 * kills) / 10)
    command = [
        "stream",
        f"pubsub://{source.subscription}",
        "--clusters",
        3,
        "--output",
        tmp_path / "out",
        "--checkpoint",
        tmp_path / "state",
    ]

    def feed():
        for start in range(0, len(rows), 40):
            source.send(rows[start : start + 40])
            time.sleep(0.2)

    feeder, moments = threading.Thread(target=feed), random.Random(kills)
    feeder.start()
    for _ in range(kills):
        with background(*command) as job:
            time.sleep(moments.uniform(4, 7))
            job.assert_running()
    feeder.join()
    assert (tmp_path / "state" / "checkpoint.avro").exists()
    subflock(*command, "--stop_after_idle", "2s")
    assert totals(tmp_path / "out") == totals(tmp_path / "out", "read") == [600] * (2 * kills)


def test_the_direct_runner_emits_windows_from_a_live_subscription(pubsub, background, tmp_path):
    source = pubsub()
    job = background(
        "stream",
        f"pubsub://{source.subscription}",
        "--clusters",
        3,
        "--window",
        "2s",
        "--output",
        tmp_path / "out",
        "--runner=DirectRunner",
    )
    moment = time.time() + 8
    source.send(
        [json.dumps({"time": moment, "vector": row}).encode() for row in ROWS[:60].tolist()]
    )
    assert eventually(lambda: job.assert_running() or totals(tmp_path / "out")) == [60]


def test_without_a_checkpoint_an_open_windows_rows_come_again(
    pubsub, background, subflock, tmp_path
):
    source, rows = pubsub(), messages(np.arange(900) / 10)
    command = [
        "stream",
        f"pubsub://{source.subscription}",
        "--clusters",
        3,
        "--window",
        "60s",
        "--output",
    ]
    source.send(rows[:600])
    with background(*command, tmp_path / "first", "--lateness", "20s"):
        time.sleep(8)  # So that the two windows are not pulled together.
        source.send(rows[600:])
        assert eventually(lambda: totals(tmp_path / "first")) == [600]
        time.sleep(1)
    time.sleep(11)  # Its leases run out.
    subflock(*command, tmp_path / "second", "--stop_after_idle", "2s")
    assert totals(tmp_path / "second") == [300]


def test_inspect_hands_its_messages_back(pubsub, subflock):
    source = pubsub()
    source.send(messages(np.arange(50)))
    assert "vector of 4" in subflock("inspect", f"pubsub://{source.subscription}").out
    assert len(source.pull()) == 50


def test_a_backlog_that_comes_in_short_pulls_makes_no_row_late(
    pubsub, subflock, tmp_path, monkeypatch
):
    """The service may return fewer messages than were asked for at any time."""
    source, rows, pull = pubsub(), messages(np.arange(6000) / 10), pubsub_v1.SubscriberClient.pull
    random.Random(0).shuffle(rows)
    source.send(rows)
    monkeypatch.setattr(
        pubsub_v1.SubscriberClient,
        "pull",
        lambda self, **call: pull(self, **call | {"max_messages": 20}),
    )
    subflock(
        "stream",
        f"pubsub://{source.subscription}",
        "--clusters=3",
        "--output",
        tmp_path / "out",
        "--stop_after_idle=2s",
    )
    assert totals(tmp_path / "out") == totals(tmp_path / "out", "read") == [600] * 10
