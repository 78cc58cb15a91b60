"""A runner's own Kafka and Pub/Sub connectors, and the decoding of what they read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
from apache_beam.io import kafka
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.external import JavaJarExpansionService
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.brokers.addresses import (
    PUBSUB_MESSAGE_BYTES,
    KafkaTopic,
    broker_address,
    java_client_settings,
    kafka_message_bytes,
)
from subflock.io.columns.choice import ColumnChoice
from subflock.io.decoding import Decoder
from subflock.io.formats.files import absolute
from subflock.io.formats.messages import MessageFormat, Messages
from subflock.io.lines import messages
from subflock.models.block import Block, Reject, SkippedRows
from subflock.models.errors import InputError
from subflock.transforms.base import REJECTS, RejectingTransform

# Messages are decoded together, up to this many or this size.
_BATCH_MESSAGES, _BATCH_BYTES = 8192, 8 << 20


class Message(NamedTuple):
    """A broker's message. Its `value` is None for a tombstone, and Pub/Sub's ids stand in for offsets."""

    partition: str
    offset: int
    value: bytes | None


class Connector(NamedTuple):
    """How Beam's Kafka connector is set up. `is_splittable` picks its newer read, which Flink lacks."""

    kafka_config: str | None = None
    expansion_service: str | None = None
    is_splittable: bool = False

    def service(self) -> Any:
        flags = [] if self.is_splittable else ["--experiments=use_deprecated_read"]
        if (service := self.expansion_service) and service.endswith(".jar"):
            return JavaJarExpansionService(absolute(service), append_args=flags)
        return service or kafka.default_io_expansion_service(flags)


class ReadMessages(beam.PTransform):
    """A topic or a subscription as `Message`s, stamped with the broker's time, which drives the watermark."""

    def __init__(self, location: str, connector: Connector, start: str = "earliest") -> None:
        super().__init__()
        self._address = broker_address(location, reading=True)
        self._connector, self._start = connector, start

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        if not isinstance(address := self._address, KafkaTopic):
            if self._start != "earliest":
                raise InputError("a subscription has its own position; leave out --start")
            read = begin | beam.io.ReadFromPubSub(subscription=address.path, with_attributes=True)
            return read | beam.Map(_from_pubsub, address.path)
        settings = java_client_settings(address, self._connector.kafka_config)
        read = begin | kafka.ReadFromKafka(
            settings | {"auto.offset.reset": self._start},
            [address.topic],
            timestamp_policy=kafka.ReadFromKafka.create_time_policy,
            with_metadata=True,
            expansion_service=self._connector.service(),
        )
        return read | beam.Map(_from_kafka)


def _from_kafka(row: Any) -> Any:
    return Message(f"{row.topic}/{row.partition}", row.offset, row.value)


def _from_pubsub(message: Any, subscription: str) -> Any:
    number = int(message.message_id) if str(message.message_id).isdigit() else -1
    return Message(subscription, number, message.data)


class WriteMessages(beam.PTransform):
    """JSON lines to a topic, each under a key by which a reader can drop a repeat."""

    def __init__(self, location: str, connector: Connector) -> None:
        super().__init__()
        self._address, self._connector = broker_address(location, reading=False), connector

    def expand(self, lines: beam.PCollection) -> Any:
        if not isinstance(address := self._address, KafkaTopic):
            parts = lines | beam.FlatMap(messages, PUBSUB_MESSAGE_BYTES)
            keyed = parts | beam.MapTuple(
                lambda key, value: beam.io.PubsubMessage(value, {"key": key})
            )
            return keyed | beam.io.WriteToPubSub(address.path, with_attributes=True)
        config = self._connector.kafka_config
        parts = lines | beam.FlatMap(messages, kafka_message_bytes(config))
        keyed = parts | beam.MapTuple(lambda key, value: (key.encode(), value)).with_output_types(
            tuple[bytes, bytes]
        )
        own = {"compression.type": "gzip", "max.request.size": str(1 << 26)}
        settings = java_client_settings(address, config) | own
        return keyed | kafka.WriteToKafka(
            settings, address.topic, expansion_service=self._connector.service()
        )


class DecodeMessages(RejectingTransform):
    """Messages, as bytes or `Message`s, to `Block`s whose rows have times, for `WindowRows`.

    Columns are chosen by name and type alone. A tombstone is counted in `SkippedRows` among the rejects.

    Args:
        message_format: "json", "avro", "confluent" or "float32".
        schema: For "avro", the path of the .avsc file.
        schema_registry: For "confluent", the registry's URL.
        columns: The names or patterns of the fields to cluster on.
        exclude: Those to leave out.
        vector_field: The field that holds each row's vector.
        id_field: The field that names each row.
        weight_field: The field that holds each row's weight.
        missing: "keep" or "reject" rows with gaps; "auto" keeps them if they are common.
        time_field: The field that holds the event time; by default one named so, else the timestamp.
        time_unit: Of numeric times: "s", "ms", "us" or "ns".
        key_field: The field whose values `Block.by_key` splits rows by.
        text_field: The field of text from which clusters get examples and keywords.
        embed: A Sentence Transformers model's name or folder, to make vectors from that text.

    Example:
        >>> values | DecodeMessages(key_field="tenant") | beam.FlatMap(Block.by_key)
    """

    def __init__(
        self,
        message_format: str | Decoder = "json",
        *,
        schema: str | None = None,
        schema_registry: str | None = None,
        columns: Sequence[str] = (),
        exclude: Sequence[str] = (),
        vector_field: str | None = None,
        id_field: str | None = None,
        weight_field: str | None = None,
        missing: str = "auto",
        time_field: str | None = None,
        time_unit: str = "s",
        key_field: str | None = None,
        text_field: str | None = None,
        embed: str | None = None,
    ) -> None:
        super().__init__()
        if isinstance(message_format, str):
            choice = ColumnChoice(
                columns,
                exclude,
                vector_field,
                id_field,
                weight_field,
                missing,
                (),
                time_field,
                time_unit,
                key_field,
                text_field=text_field,
                embed=embed,
            )
            message_format = Decoder(
                MessageFormat.of(message_format, schema, schema_registry, None), choice
            )
        self._decoder = message_format

    def expand(self, values: beam.PCollection) -> Any:
        if not values.windowing.is_default():
            raise InputError("DecodeMessages takes messages that have no windows yet")
        decode = beam.ParDo(_Decode(self._decoder)).with_output_types(Block)
        items = values | decode.with_outputs(REJECTS, main="main")
        return self._result(items.main, items[REJECTS])


class _Decode(beam.DoFn):
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder

    def start_bundle(self) -> None:
        self._messages: list[tuple[Message, int]] = []
        self._bytes = 0

    def process(self, element: Any, stamp: Any = beam.DoFn.TimestampParam) -> Any:
        message = element if isinstance(element, Message) else Message("", -1, element)
        self._messages.append((message, stamp.micros))
        self._bytes += len(message.value or b"")
        is_full = len(self._messages) >= _BATCH_MESSAGES or self._bytes >= _BATCH_BYTES
        return self.finish_bundle() if is_full else None

    def finish_bundle(self) -> Iterator[Any]:
        received, by_partition = self._messages, defaultdict(list)
        self.start_bundle()
        for message, stamp in received:
            if message.value is not None:
                by_partition[message.partition].append((message.value, message.offset, stamp))
        batches = []
        for partition, rows in by_partition.items():
            values, offsets, stamps = zip(*rows, strict=True)
            batches.append(Messages(partition, values, np.array(offsets), np.array(stamps)))
        items: list[Any] = list(self._decoder.blocks(batches, by_name_only=True))
        if skipped := sum(message.value is None for message, _ in received):
            items.append(SkippedRows("a tombstone", row_count=skipped))
        earliest = Timestamp(micros=min((stamp for _, stamp in received), default=0))
        for item in items:
            stamped = WindowedValue(item, earliest, [beam.window.GlobalWindow()])
            yield TaggedOutput(REJECTS, stamped) if isinstance(item, Reject) else stamped
