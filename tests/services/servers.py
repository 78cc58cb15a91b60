"""Starts and stops the real services, from what `tests/services/run` has fetched."""

import os
import signal
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

SERVICES = Path(__file__).parents[2] / ".services"
PASSWORD = "correct-horse-battery"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(check, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def java(profile, main, *arguments):
    return [
        "java",
        "-Xmx3g",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        f"{SERVICES / profile}/*",
        main,
        *map(str, arguments),
    ]


class Process:
    """In a group of its own, so that stopping it stops what it started."""

    def __init__(self, command, log, port=None):
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=output, stderr=output, start_new_session=True
            )
        if port:
            eventually(lambda: self._listens(port))

    def _listens(self, port):
        self.assert_running()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def assert_running(self):
        assert self.process.poll() is None, self.log.read_text()[-4000:]

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Kafka:
    """One KRaft broker, with a plain listener and one that asks for SASL."""

    def __init__(self, folder):
        self.port, self.sasl_port, controller = free_port(), free_port(), free_port()
        self.servers, self._folder = f"127.0.0.1:{self.port}", folder
        listeners = f"PLAINTEXT://{self.servers},SASL_PLAINTEXT://127.0.0.1:{self.sasl_port}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,"
            "CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": self.login(
                f'user_reader="{PASSWORD}"'
            ),
            "log.dirs": folder / "data",
            "log.retention.ms": -1,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
        }
        self._settings = folder / "server.properties"
        self._settings.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        formatting = java(
            "kafka",
            "kafka.tools.StorageTool",
            "format",
            "-t",
            "c3ViZmxvY2stdGVzdHMtMQ",
            "-c",
            self._settings,
        )
        subprocess.run(formatting, check=True, capture_output=True)
        self.start()

    @staticmethod
    def login(options):
        return f"org.apache.kafka.common.security.plain.PlainLoginModule required {options};"

    def start(self):
        self.server = Process(
            java("kafka", "kafka.Kafka", self._settings), self._folder / "log", self.port
        )

    def topic(self, partitions=1, config=None):
        name, admin = uuid.uuid4().hex, AdminClient({"bootstrap.servers": self.servers})
        admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result(60)
        eventually(lambda: len(admin.list_topics(name, 10).topics[name].partitions) == partitions)
        return Topic(self.servers, name, partitions)


class Topic:
    def __init__(self, servers, name, partitions):
        self.name, self.url, self._partitions = name, f"kafka://{servers}/{name}", partitions
        self._settings = {"bootstrap.servers": servers, "log_level": 0}
        self._producer = Producer(
            self._settings | {"enable.idempotence": True, "queue.buffering.max.messages": 10**7}
        )
        self._consumer, self._read = None, []

    def send(self, values, partition=-1, stamps=None):
        for index, value in enumerate(values):
            self._producer.produce(
                self.name,
                value,
                partition=partition,
                timestamp=round(1000 * stamps[index]) if stamps else 0,
            )
        assert self._producer.flush(120) == 0

    def messages(self):
        """All that have come so far."""
        if not self._consumer:
            self._consumer = Consumer(self._settings | {"group.id": "tests"})
            self._consumer.assign(
                [TopicPartition(self.name, p, OFFSET_BEGINNING) for p in range(self._partitions)]
            )
        self._read += [
            message for message in self._consumer.consume(100_000, 0.2) if not message.error()
        ]
        return self._read

    def committed(self):
        consumer = Consumer(self._settings | {"group.id": "subflock"})
        return sum(
            max(0, found.offset)
            for found in consumer.committed(
                [TopicPartition(self.name, p) for p in range(self._partitions)], 30
            )
        )
