"""A runner's own sources and sinks: Beam's Kafka and Pub/Sub connectors, and a folder."""

import logging
import sys
import uuid
from argparse import Namespace
from collections import defaultdict
from typing import Any, NamedTuple

import apache_beam as beam
import orjson
from apache_beam.io import kafka
from apache_beam.transforms.external import JavaJarExpansionService

from subflock.io.brokers.addresses import KafkaTopic, broker_address, is_broker
from subflock.io.folder import ResultFolder
from subflock.io.formats.files import absolute
from subflock.io.formats.settings_file import read_settings
from subflock.io.lines import key_mark, message_key
from subflock.models.errors import InputError
from subflock.pipelines.engine import Engine

_log = logging.getLogger("subflock")


class Record(NamedTuple):
    """A message as it leaves a connector. Pub/Sub has no offsets, so its ids stand in."""

    partition: str
    offset: int
    value: bytes | None


Line = tuple[str, bytes]  # Its kind, such as "windows", and its JSON.


class Connectors:
    def __init__(self, options: Namespace, engine: Engine) -> None:
        self._options, self._engine = options, engine

    def read(self, pipeline: beam.Pipeline, location: str) -> beam.PCollection:
        """`Record`s, stamped with the broker's time, which also drives the watermark."""
        if not is_broker(location):
            raise InputError(
                "standard input and replayed files are streamed on this machine; leave out --runner"
            )
        address = broker_address(location, reading=True)
        if isinstance(address, KafkaTopic):
            settings = self._kafka_settings(address) | {"auto.offset.reset": self._options.start}
            policy, service = kafka.ReadFromKafka.create_time_policy, self._expansion_service()
            read = kafka.ReadFromKafka(
                settings,
                [address.topic],
                timestamp_policy=policy,
                with_metadata=True,
                expansion_service=service,
            )
            return (
                pipeline
                | read
                | "Records"
                >> beam.Map(
                    lambda row: Record(f"{row.topic}/{row.partition}", row.offset, row.value)
                ).with_output_types(Any)
            )
        self._require_pubsub()
        messages = pipeline | beam.io.ReadFromPubSub(
            subscription=address.path, with_attributes=True
        )
        return messages | "Records" >> beam.Map(_pubsub_record, address.path).with_output_types(Any)

    def write(self, lines: beam.PCollection, location: str | None) -> None:
        """With no location, the lines are logged."""
        if location is None:
            _ = lines | "Log" >> beam.MapTuple(
                lambda kind, line: _log.warning("%s: %s", kind, line.decode().rstrip())
            )
        elif location == "-":
            if not self._engine.is_one_machine:
                raise InputError("a cluster has no standard output; give a folder or a topic")
            _ = lines | "Print" >> beam.MapTuple(_print)
        elif not is_broker(location):
            _ = lines | f"WriteFiles({location})" >> beam.ParDo(
                _WriteFiles(ResultFolder.at(location))
            )
        elif isinstance(address := broker_address(location, reading=False), KafkaTopic):
            keyed = lines | f"Key({address.topic})" >> beam.MapTuple(_keyed).with_output_types(
                tuple[bytes, bytes]
            )
            settings = self._kafka_settings(address) | {
                "compression.type": "gzip",
                "max.request.size": str(1 << 26),
            }
            _ = keyed | f"Write({address.topic})" >> kafka.WriteToKafka(
                settings, address.topic, expansion_service=self._expansion_service()
            )
        else:
            self._require_pubsub()
            messages = lines | f"Key({address.path})" >> beam.MapTuple(_pubsub_message)
            _ = messages | f"Write({address.path})" >> beam.io.WriteToPubSub(
                address.path, with_attributes=True
            )

    def _require_pubsub(self) -> None:
        if not self._engine.runs_on("Dataflow", "Direct"):
            raise InputError(
                f"Beam's Python Pub/Sub connector does not run on {self._engine.runner}; "
                "use DataflowRunner, or no --runner"
            )

    def _kafka_settings(self, address: KafkaTopic) -> dict[str, str]:
        """Values stay in the file, where Kafka's client looks them up on each worker."""
        if self._engine.is_one_machine:
            raise InputError(
                f"Beam's Kafka connector is not supported on {self._engine.runner}; "
                "use Flink, Dataflow or no --runner"
            )
        path, settings = self._options.kafka_config, {"bootstrap.servers": address.servers}
        names = [
            name
            for name in read_settings(path)
            if not name.startswith("basic.auth.") and name not in settings
        ]
        if "sasl.password" in names and "sasl.jaas.config" not in names:
            raise InputError(
                "a runner uses Kafka's Java client, so --kafka_config needs sasl.jaas.config"
            )
        provider = {
            "config.providers": "file",
            "config.providers.file.class": "org.apache.kafka.common.config.provider.FileConfigProvider",
        }
        return settings | (
            {name: f"${{file:{absolute(path)}:{name}}}" for name in names} | provider
            if names
            else {}
        )

    def _expansion_service(self) -> Any:
        # On Flink the connector's newer, splittable read never lets a window fire.
        flags = [] if self._engine.runs_on("Dataflow") else ["--experiments=use_deprecated_read"]
        service = self._options.expansion_service
        if service and service.endswith(".jar"):
            return JavaJarExpansionService(absolute(service), append_args=flags)
        return service or kafka.default_io_expansion_service(flags)


def _pubsub_record(message: Any, subscription: str) -> Record:
    return Record(
        subscription,
        int(message.message_id) if str(message.message_id).isdigit() else -1,
        message.data,
    )


def _keyed(_: str, line: bytes) -> tuple[bytes, bytes]:
    return message_key(orjson.loads(line)).encode(), line.rstrip()


def _pubsub_message(kind: str, line: bytes) -> Any:
    key, value = _keyed(kind, line)
    return beam.io.PubsubMessage(value, {"key": key.decode()})


def _print(_: str, line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def _window_name(line: bytes) -> str:
    window = orjson.loads(line)
    start = window["start"].replace(":", "").replace("-", "")
    return start if window["key"] is None else f"{start}-{key_mark(window['key'])}"


class _WriteFiles(beam.DoFn):
    """A window's file is named for the window, so writing it again after a failure replaces it."""

    def __init__(self, folder: ResultFolder) -> None:
        self._folder = folder

    def start_bundle(self) -> None:
        self._files: dict[str, list[bytes]] = defaultdict(list)
        self._suffix = f"{uuid.uuid4().int % 10**20:020}"

    def process(self, element: Line) -> None:
        kind, line = element
        if "." in kind:  # A whole file, such as the latest model.
            self._files[kind] = [line]
        else:
            self._files[
                f"{kind}-{_window_name(line) if kind == 'windows' else self._suffix}.jsonl"
            ].append(line)

    def finish_bundle(self) -> None:
        self._folder.move_in(
            {name: self._folder.draft(b"".join(lines)) for name, lines in self._files.items()}
        )
