"""The local stream beside a bare consumer, and the workers that a busy topic would need."""

import math
import tempfile
from pathlib import Path

import orjson

from benchmarks import on_kafka, services
from benchmarks.findings import Findings, Table, figure, score
from benchmarks.in_memory import batches
from benchmarks.internals import summary_megabytes
from benchmarks.sections import Scale
from benchmarks.trials import measure
from benchmarks.workloads import Gaussian
from tests.services.servers import Kafka

_ENCODERS = {
    "float32": lambda row: row.tobytes(),
    "json": lambda row: orjson.dumps({"vector": row}, option=orjson.OPT_SERIALIZE_NUMPY),
}
_TOPICS = (("float32", 2_000_000, 50), ("float32", 500_000, 500), ("json", 500_000, 50))
_WINDOWS = 12
_SIZED_RATE = 1_000_000
_SIZED_LOAD = 0.7  # The rest is for bursts, and for catching up after a restart.


def run(scale: Scale) -> Findings:
    services.fetch()
    with tempfile.TemporaryDirectory() as folder:
        kafka = Kafka(Path(folder))
        with kafka.server:
            yield from _rates(kafka, scale)
            window = Gaussian(5000)
            arguments = kafka.servers, kafka.topic().name, window, _WINDOWS
            delay = measure(on_kafka.closing_windows, *arguments, runs=1)
    header = ["Rows in a window", "Windows", "Median delay", "Longest"]
    yield Table(
        "latency", header, [[f"{window.rows:,}", _WINDOWS, delay.time, figure(delay.score, " s")]]
    )


def _rates(kafka: Kafka, scale: Scale) -> Findings:
    rates, sizes = [], []
    for kind, count, width in _TOPICS:
        data, topic = Gaussian(scale.rows(count), width), kafka.topic(on_kafka.PARTITIONS)
        rows = data.load()
        for batch in batches(rows, 100_000):
            topic.send(map(_ENCODERS[kind], batch))
        bare = measure(on_kafka.consuming, kafka.servers, topic.name, data.rows)
        ours = measure(on_kafka.streaming, topic.url, kind, 10, data)
        auto = measure(on_kafka.streaming, topic.url, kind, "auto", data)
        name, rate = f"{width} values, `{kind}`", data.rows / ours.seconds
        speeds = [
            trial.failure or figure(data.rows / trial.seconds, "/s") for trial in (bare, ours, auto)
        ]
        ratio = figure(bare.seconds / ours.seconds)
        rates.append([name, *speeds[:2], ratio, score(ours.score), speeds[2]])
        if math.isfinite(rate):
            workers, summary = (
                math.ceil(_SIZED_RATE / rate / _SIZED_LOAD),
                summary_megabytes(rows, 10),
            )
            megabytes = (figure(size, " MB") for size in (summary, summary * workers))
            sizes.append([name, figure(1e6 / rate, " µs"), workers, *megabytes])
    yield Table(
        "kafka", ["Message", "Bare consumer", "subflock", "Ratio", "WCSSE", "With `auto`"], rates
    )
    header = ["Message", "Each costs", "Workers", "A summary", "Merged for each window"]
    yield Table("stream-sizing", header, sizes)
