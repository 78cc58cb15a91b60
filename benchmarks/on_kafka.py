"""Jobs that read a Kafka topic on this machine: a bare consumer, and the local stream."""

import statistics
import subprocess
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

import subflock
from benchmarks.trials import Job, SelfTimed
from benchmarks.workloads import Workload
from subflock.cli import main
from tests.services.servers import Topic
from tests.support import COMMAND, json_lines

PARTITIONS = 2


def consuming(servers: str, name: str, count: int) -> Job:
    """Fetches the values in batches, on the client's fastest settings, and does nothing more."""
    settings = {"group.id": "bare", "fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 20}

    def run(_seed: int) -> None:
        consumer, left = Consumer({"bootstrap.servers": servers} | settings), count
        consumer.assign([TopicPartition(name, at, OFFSET_BEGINNING) for at in range(PARTITIONS)])
        while left:
            left -= len([message.value() for message in consumer.consume(min(left, 20_000), 1)])

    return Job(run)


def streaming(url: str, message_format: str, clusters: int | str, data: Workload) -> Job:
    """The whole job but its imports, with checkpoints, until it has seen that the topic is done."""

    def stream(source: object, *flags: str) -> Path:
        folder = Path(tempfile.mkdtemp())
        paths = [f"--output={folder / 'result'}", f"--checkpoint={folder / 'state'}"]
        with (folder / "log").open("w") as log, redirect_stdout(log), redirect_stderr(log):
            status = main(["stream", str(source), f"--clusters={clusters}", *paths, *flags])
        if status:
            raise RuntimeError((folder / "log").read_text())
        return folder / "result"

    def score(result: Path) -> float:
        used = sum(window["rows"]["used"] for window in json_lines(result, "windows"))
        if used != data.rows:
            raise RuntimeError(f"{used:,} of {data.rows:,} messages were used")
        return data.score(subflock.load(result / "model.avro"))

    warm_up = Path("warm-up.jsonl")
    records = ({"time": 0, "vector": row.tolist()} for row in type(data)(5000, data.width).load())
    warm_up.write_bytes(b"\n".join(map(orjson.dumps, records)))
    stream(warm_up)
    return Job(
        lambda _: stream(url, f"--message_format={message_format}", "--stop_after_idle=0s"), score
    )


def closing_windows(servers: str, name: str, data: Workload, windows: int) -> Job:
    """From sending the row that closes a window to reading its line. The score is the worst delay."""
    topic, rows = Topic(servers, name, 1), data.load().tolist()
    flags = ["--clusters=10", "--lateness=0s", "--output=-", "--checkpoint=state"]
    job = subprocess.Popen(
        [*COMMAND, "stream", topic.url, *flags], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )

    def delay(minute: int) -> float:
        topic.send([orjson.dumps({"time": 60 * minute + 1, "vector": row}) for row in rows])
        time.sleep(0.5)
        start = time.perf_counter()
        topic.send([orjson.dumps({"time": 60 * minute + 60, "vector": rows[0]})])
        if not job.stdout.readline():
            raise RuntimeError("the stream has ended")
        return time.perf_counter() - start

    def run(_seed: int) -> SelfTimed:
        delays = [delay(minute) for minute in range(1 + windows)][
            1:
        ]  # The first waits for start-up.
        return SelfTimed(delays, statistics.median(delays))

    return Job(run, max)
