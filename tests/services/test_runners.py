"""The same jobs on real Flink, and on Prism, which is what DirectRunner means to most users."""

import base64
import json
import os
import re
import signal
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.p3c_cases import paper
from subflock import RPHash
from tests.pipelines.test_distributed import changing_frame, windows_in
from tests.services.servers import PASSWORD, SERVICES, Process, eventually, free_port
from tests.support import assignments, blobs, description, json_lines, story, strict_json

PRISM = ["--runner=DirectRunner", f"--prism_location={SERVICES / 'prism'}"]


@pytest.fixture(scope="session")
def flink():
    """The flags that users give, with a job-server jar that only lists the class path."""
    jar, names = (
        SERVICES / "job-server.jar",
        [f"flink/{path.name}" for path in sorted((SERVICES / "flink").iterdir())],
    )
    listing = "Class-Path: " + " ".join(names)
    folded = "\n ".join(listing[start : start + 70] for start in range(0, len(listing), 70))
    with zipfile.ZipFile(jar, "w") as archive:
        archive.writestr(
            "META-INF/MANIFEST.MF",
            f"Main-Class: org.apache.beam.runners.flink.FlinkJobServerDriver\n{folded}\n",
        )
    return ["--runner=FlinkRunner", f"--flink_job_server_jar={jar}", "--parallelism=2"]


@pytest.mark.parametrize("runner", ["flink", "direct"])
@pytest.mark.parametrize(
    "command",
    [
        ["p3c"],
        pytest.param(["p3c", "--variant", "mvb"], marks=pytest.mark.long),
        ["rphash", "--clusters", 4, "--refine", 1],
    ],
    ids=["p3c", "mvb", "rphash"],
)
def test_a_file_job_matches_the_local_result(
    subflock, background, flink, tmp_path, runner, command
):
    table = pd.DataFrame(paper(1, 40_000, clusters=3, dimensions=10).rows).add_prefix("c")
    table.to_csv(tmp_path / "t.csv", index=False)
    with (tmp_path / "t.csv").open("a") as file:
        file.write("a bad row\n")
    job = [command[0], tmp_path / "t.csv", *command[1:], "--parts", 2, "--output"]
    subflock(*job, tmp_path / "local")
    flags = flink if runner == "flink" else PRISM
    remote = background(*job, tmp_path / "remote", *flags)
    assert remote.process.wait(300) == 0, remote.log.read_text()[-4000:]
    assert (
        "Job state changed to DONE" in remote.log.read_text()
    )  # And not a fall back to Python's engine.
    assert description(tmp_path / "remote") == description(tmp_path / "local")
    pd.testing.assert_frame_equal(
        assignments(tmp_path / "remote"), assignments(tmp_path / "local"), rtol=1e-12
    )
    assert json_lines(tmp_path / "remote", "rejects") == json_lines(tmp_path / "local", "rejects")


def test_flink_runs_a_file_job_of_64_parts(subflock, background, flink, tmp_path):
    np.save(tmp_path / "rows.npy", blobs(400_000, 100, 20, spread=0.3)[0])
    job = ["rphash", tmp_path / "rows.npy", "--clusters=20", "--refine=1", "--parts=64", "--output"]
    subflock(*job, tmp_path / "local")
    remote = background(*job, tmp_path / "remote", *flink)
    assert remote.process.wait(300) == 0, remote.log.read_text()[-4000:]
    assert description(tmp_path / "remote") == description(tmp_path / "local")


@pytest.mark.parametrize("runner", ["flink", "direct"])
def test_a_replay_with_keys_matches_the_local_loop(subflock, background, flink, tmp_path, runner):
    frame = changing_frame(["--key_field=site"])
    frame.loc[900, "time"] = 10
    frame.to_parquet(tmp_path / "in.parquet")
    job = [
        "stream",
        tmp_path / "in.parquet",
        "--clusters=auto",
        "--key_field=site",
        "--half_life=1m",
        "--lateness=1s",
        "--output",
    ]
    subflock(*job, tmp_path / "local")
    remote = background(*job, tmp_path / "remote", *(flink if runner == "flink" else PRISM))
    assert remote.process.wait(300) == 0, remote.log.read_text()[-4000:]
    assert "Job state changed to DONE" in remote.log.read_text()
    local, found = (windows_in(tmp_path / side) for side in ("local", "remote"))
    assert story(found) == story(local)
    assert [(w["key"], w["rows"]) for w in found] == [(w["key"], w["rows"]) for w in local]


def test_on_flink_a_source_that_ends_closes_its_windows_and_kills_no_cluster(
    kafka, expansion_service, flink, tmp_path
):
    """Its last watermark is the end of time, as in a drain or a stop."""
    source, frame = kafka.topic(2), changing_frame(["--key_field=site"])[:900]
    frame["time"] += 1_767_225_600
    source.send(
        [line.encode() for line in frame.to_json(orient="records", lines=True).splitlines()],
        stamps=frame.time.tolist(),
    )
    script = """
import sys
from apache_beam.io import kafka
from subflock.cli import main
class Ending(kafka.ReadFromKafka):
    def __init__(self, *arguments, **named):
        super().__init__(*arguments, **named, max_num_records=900)
    def expand(self, begin):
        messages = super().expand(begin)
        messages.is_bounded = False
        return messages
kafka.ReadFromKafka = Ending
sys.exit(main())
"""
    job = [
        "stream",
        source.url,
        "--clusters=3",
        "--key_field=site",
        "--half_life=1m",
        f"--output={tmp_path / 'out'}",
    ]
    with Process(
        [sys.executable, "-c", script, *job, *flink, "--expansion_service", expansion_service],
        tmp_path / "log",
    ) as run:
        assert run.process.wait(200) == 0, run.log.read_text()[-4000:]
    windows = windows_in(tmp_path / "out")
    assert [window["rows"]["used"] for window in windows] == [150] * 6
    assert len(windows[-1]["clusters"]) == 3


def start_of(window):
    return pd.Timestamp(window["start"]).timestamp()


def children_of(process):
    return [
        int(child)
        for task in Path(f"/proc/{process.pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    ]


def test_kafka_to_flink_to_kafka(kafka, expansion_service, flink, background, subflock, tmp_path):
    """With a backlog at the start, and another after a worker is killed."""
    source, sink, aside = kafka.topic(2), kafka.topic(), kafka.topic()
    (rows, labels), port = blobs(1000, 8, 4), free_port()
    rows, newcomers = rows[labels > 0].tolist(), rows[labels == 0].tolist()
    login = kafka.login(f'username="reader" password="{PASSWORD}"')
    (tmp_path / "k").write_text(
        f"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={login}\n"
    )
    secure = [
        topic.url.replace(str(kafka.port), str(kafka.sasl_port)) for topic in (source, sink, aside)
    ]
    settings = ["--clusters", "auto", "--window", "2s", "--lateness", "2s", "--half_life", "1m"]
    sent = []

    def windows():
        job.assert_running()
        return {message.key(): strict_json(message.value()) for message in sink.messages()}

    def latest_start():
        return max(map(start_of, windows().values()))

    def feed_until(check):
        def step():
            now = time.time()
            batch = [
                {"id": len(sent) + i, "time": now, "vector": rows[(len(sent) + i) * 7 % len(rows)]}
                for i in range(50)
            ]
            source.send([json.dumps(row).encode() for row in batch], stamps=[now] * 50)
            sent.extend(batch)
            return check()

        eventually(step, 240)

    pool = [
        sys.executable,
        "-m",
        "apache_beam.runners.worker.worker_pool_main",
        f"--service_port={port}",
    ]
    with Process(pool, tmp_path / "workers.log", port) as workers:
        job = background(
            *[
                "stream",
                secure[0],
                *settings,
                "--output",
                secure[1],
                "--rejects",
                secure[2],
                "--kafka_config",
                tmp_path / "k",
                f"--labels={tmp_path / 'labels'}",
            ],
            *[*flink, "--expansion_service", expansion_service, "--checkpointing_interval=1000"],
            *["--environment_type=EXTERNAL", f"--environment_config=localhost:{port}"],
        )
        feed_until(windows)
        source.send([None, b"not json"])
        running_at = time.time()
        feed_until(lambda: latest_start() > running_at)
        before = children_of(workers.process)
        os.kill(before[-1], signal.SIGKILL)
        killed_at = time.time()
        rows[::3] = (newcomers * 2)[: len(rows[::3])]
        feed_until(lambda: latest_start() > killed_at)
        assert set(children_of(workers.process)) - set(before)
        eventually(lambda: latest_start() + 2 > sent[-1]["time"])
        found = sorted(windows().values(), key=start_of)
        # Before the tardy row, which is on time for a reader that is still behind in another partition.
        subflock(
            "stream",
            source.url,
            *settings,
            "--output",
            tmp_path / "local",
            "--stop_after_idle",
            "1s",
        )
        source.send([json.dumps(sent[0] | {"id": "tardy"}).encode()])
        eventually(lambda: any(b"tardy" in message.value() for message in aside.messages()))
    outcomes = ("used", "rejected", "skipped", "late")
    totals = [sum(window["rows"][name] for window in found) for name in outcomes]
    assert totals == [len(sent), 1, 1, 0]
    labelled = json_lines(tmp_path / "labels", "assignments")
    assert {row["id"] for row in labelled} >= {row["id"] for row in sent}
    assert any(row["version"] for row in labelled)
    assert PASSWORD not in job.log.read_text() + workers.log.read_text()
    for ours, theirs in zip(json_lines(tmp_path / "local", "windows"), found, strict=True):
        assert ours["start"] == theirs["start"]
        assert story([ours]) == story([theirs])
        np.testing.assert_allclose(
            *([c["center"] for c in side["clusters"]] for side in (ours, theirs))
        )
    assert "born" in [event["type"] for window in found[1:] for event in window["events"]]


def test_assign_on_flink(kafka, expansion_service, flink, background, tmp_path):
    rows, _ = blobs(200, 4)
    estimator, source, sink = RPHash(3).fit(rows), kafka.topic(), kafka.topic()
    estimator.model_.save(tmp_path / "m.avro")
    source.send([row.tobytes() for row in rows])
    command = [
        "assign",
        tmp_path / "m.avro",
        source.url,
        "--message_format",
        "float32",
        "--output",
        sink.url,
    ]
    job = background(*command, *flink, "--expansion_service", expansion_service)
    eventually(lambda: job.assert_running() or len(sink.messages()) >= 200)
    labels = {
        message.key().decode(): strict_json(message.value())["cluster"]
        for message in sink.messages()
    }
    assert labels == {
        f"{source.name}/0/{row}": label for row, label in enumerate(estimator.labels_)
    }


def test_the_job_jar_is_baked_with_checkpoints_on_and_no_secret(expansion_service, flink, tmp_path):
    (tmp_path / "k").write_text(f"sasl.jaas.config={PASSWORD}\n")
    command = [
        "stream",
        "kafka://localhost:9/in",
        "--clusters=3",
        "--output=kafka://localhost:9/out",
        f"--kafka_config={tmp_path / 'k'}",
    ]
    script = SERVICES.parent / "templates/flink/build_jar.sh"
    with Process(
        [
            script,
            tmp_path / "job.jar",
            *command,
            *flink,
            f"--expansion_service={expansion_service}",
        ],
        tmp_path / "log",
    ) as build:
        assert build.process.wait(180) == 0, build.log.read_text()
    with zipfile.ZipFile(tmp_path / "job.jar") as jar:
        baked = b"".join(jar.read(name) for name in jar.namelist() if name.endswith(".json"))
    assert b"checkpointing_interval" in baked
    assert PASSWORD not in baked.decode()
    payloads = b"".join(
        map(base64.b64decode, re.findall(rb'"payload": "([^"]*)"', baked.replace(b"\\u003d", b"=")))
    )
    assert b"${file:" in payloads
    assert PASSWORD.encode() not in payloads
