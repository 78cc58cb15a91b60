"""Kafka on this machine, through confluent-kafka."""

import logging
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse
from typing import Any, ClassVar

import numpy as np
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from subflock.io.brokers.addresses import KafkaTopic, kafka_message_bytes
from subflock.io.formats.messages import Messages
from subflock.io.formats.settings_file import read_settings
from subflock.io.lines import messages
from subflock.io.sources import POLL_SECONDS, Delivery, Outage, Source
from subflock.models.errors import InputError
from subflock.models.stream.clock import IDLE_SECONDS

_BATCH = 20_000
_SMALLEST_LIMIT = 1000
_CHECK_SECONDS = 1.0
_FIRST_CONTACT_SECONDS = 60
_NOT_FOR_LIBRDKAFKA = ("sasl.jaas.config", "basic.auth.", "schema.registry.", "ssl.truststore.")
_FATAL = (
    KafkaError._AUTHENTICATION,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.SASL_AUTHENTICATION_FAILED,
)
_log = logging.getLogger("subflock")


class _Client:
    # Settings that the user's file can change, and those that it cannot.
    _DEFAULTS: ClassVar[dict[str, Any]] = {}
    _OWN: ClassVar[dict[str, Any]]

    def __init__(self, kind: Any, address: KafkaTopic, settings_file: str | None) -> None:
        given = read_settings(settings_file)
        settings = {
            name: value for name, value in given.items() if not name.startswith(_NOT_FOR_LIBRDKAFKA)
        }
        for name, value in re.findall(
            r'(username|password)\s*=\s*"((?:[^"\\]|\\.)*)"', given.get("sasl.jaas.config", "")
        ):
            settings.setdefault(f"sasl.{name}", re.sub(r"\\(.)", r"\1", value))
        self._address, self._outage = address, Outage(f"Kafka at {address.servers}")
        self._refusal = ""
        quiet = {
            "error_cb": self._on_error,
            "logger": logging.getLogger("librdkafka"),
            "bootstrap.servers": address.servers,
        }
        try:
            self._client = kind(self._DEFAULTS | settings | self._OWN | quiet)
        except KafkaException as error:
            named = [name for name in settings if name in str(error)]
            raise InputError(
                f"Kafka's client does not accept --kafka_config; "
                f"see {', '.join(named) or 'its security settings'}"
            ) from None

    def _on_error(self, error: KafkaError) -> None:
        if error.code() in _FATAL or error.fatal():
            self._refusal = error.name()

    def _raise_if_refused(self) -> None:
        if self._refusal:
            raise InputError(f"Kafka refused us ({self._refusal}); check --kafka_config")


class KafkaSource(_Client, Source):
    """Reads every partition itself, outside any group. Commits only tell others how far it is."""

    _DEFAULTS: ClassVar = {"group.id": "subflock"}
    _OWN: ClassVar = {
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
        "fetch.queue.backoff.ms": 5,
        "fetch.wait.max.ms": 20,
    }

    def __init__(
        self, address: KafkaTopic, settings_file: str | None, start: str, position: Any
    ) -> None:
        super().__init__(Consumer, address, settings_file)
        self._next = {int(partition): offset for partition, offset in (position or {}).items()}
        self._skip_backlog = start == "latest" and position is None
        self._heard_at: dict[int, float] = {}
        self._caught_up: set[int] = set()
        self._started_at, self._checked_at = time.monotonic(), -np.inf

    def position(self) -> Any:
        return self._next

    def acknowledge(self) -> None:
        topic = self._address.topic
        if offsets := [TopicPartition(topic, *pair) for pair in self._next.items() if pair[1] >= 0]:
            with suppress(KafkaException):  # The checkpoint is the record that counts.
                self._client.commit(offsets=offsets, asynchronous=True)

    def poll(self) -> Delivery:
        if time.monotonic() - self._checked_at >= _CHECK_SECONDS:
            self._check()
        batch = self._client.consume(_BATCH, POLL_SECONDS)
        self._raise_if_refused()
        events = list(filter(Message.error, batch))
        items, skipped = self._grouped(list(filterfalse(Message.error, batch)) if events else batch)
        for event in events:
            self._handle(event)
        now = time.monotonic()
        idle = {each for each in self._caught_up if now - self._heard_at[each] >= IDLE_SECONDS}
        busy = frozenset(map(self._name, self._heard_at.keys() - idle or ([] if idle else [0])))
        behind = not self._heard_at or self._caught_up != self._heard_at.keys()
        return Delivery(items, busy, skipped=skipped, behind=behind)

    def close(self) -> None:
        self._client.close()

    def _name(self, partition: int) -> str:
        return f"{self._address.topic}/{partition}"

    def _grouped(self, batch: list[Any]) -> tuple[list[Messages], int]:
        partitions = np.fromiter(map(Message.partition, batch), np.int64, len(batch))
        offsets = np.fromiter(map(Message.offset, batch), np.int64, len(batch))
        stamps = np.array([stamp for _, stamp in map(Message.timestamp, batch)], np.int64) * 1000
        values = np.fromiter(map(Message.value, batch), object, len(batch))
        tombstones = np.equal(values, np.array(None))
        items = []
        for partition in np.unique(partitions).tolist():
            own = partitions == partition
            self._next[partition] = int(offsets[own][-1]) + 1
            self._heard_at[partition] = time.monotonic()
            self._caught_up.discard(partition)
            if (own := own & ~tombstones).any():
                items.append(
                    Messages(self._name(partition), values[own].tolist(), offsets[own], stamps[own])
                )
        return items, int(tombstones.sum())

    def _handle(self, event: Any) -> None:
        if event.error().code() == KafkaError._PARTITION_EOF:
            # Transaction markers take offsets too.
            self._next[event.partition()] = max(event.offset(), self._next[event.partition()])
        elif event.error().code() == KafkaError._AUTO_OFFSET_RESET:
            raise InputError(
                f"{self._name(event.partition())} no longer has offset {self._next[event.partition()]}, "
                "so rows would be lost; "
                "to go on anyway, give new folders to --checkpoint and --output"
            )
        else:
            self._on_error(event.error())

    def _check(self) -> None:
        """Finds new partitions, and which are caught up. In an outage none is, so time stands still."""
        topic = self._address.topic
        try:
            described = self._client.list_topics(topic, timeout=1).topics[topic]
            if described.error:
                if described.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART and not self._next:
                    raise InputError(f"Kafka has no topic {topic!r}")
                self._on_error(described.error)
                raise KafkaException(described.error)
            ends = self._client.offsets_for_times(
                [TopicPartition(topic, p, OFFSET_END) for p in described.partitions], timeout=1
            )
            if failed := [end.error for end in ends if end.error]:
                raise KafkaException(failed[0])
        except KafkaException as error:
            if not self._next and time.monotonic() - self._started_at > _FIRST_CONTACT_SECONDS:
                raise InputError(
                    f"no Kafka broker answers at {self._address.servers}; check the address and --kafka_config"
                ) from None
            self._outage.continues(error.args[0].name())
            self._caught_up = set()
            self._heard_at = dict.fromkeys(self._heard_at, time.monotonic())
        else:
            self._outage.ends()
            if new := [end for end in ends if end.partition not in self._heard_at]:
                for end in new:
                    self._next.setdefault(
                        end.partition, end.offset if self._skip_backlog else OFFSET_BEGINNING
                    )
                    self._heard_at[end.partition] = time.monotonic()
                self._client.incremental_assign(
                    [TopicPartition(topic, end.partition, self._next[end.partition]) for end in new]
                )
                self._skip_backlog = False
            self._caught_up = {
                end.partition for end in ends if self._next[end.partition] >= end.offset
            }
        self._checked_at = time.monotonic()


class KafkaPublisher(_Client):
    _OWN: ClassVar = {
        "enable.idempotence": True,
        "message.timeout.ms": 0,
        "compression.type": "lz4",
        "message.max.bytes": 1 << 26,
    }

    def __init__(self, address: KafkaTopic, settings_file: str | None) -> None:
        super().__init__(Producer, address, settings_file)
        self._max_bytes = kafka_message_bytes(settings_file)

    def publish(self, messages: Iterable[tuple[str, bytes, int | None]]) -> None:
        """Keys, values and times in microseconds. Returns when the broker has them all."""
        if self._too_large(messages):
            raise InputError(f"a message is too large for the topic {self._address.topic!r}")

    def publish_lines(self, lines: Iterable[bytes]) -> None:
        """A topic's limit may be lower than ours, so a line that it refuses is cut smaller."""
        parts = [(line, list(messages(line, self._max_bytes))) for line in lines]
        refused = self._too_large((*part, None) for _, own in parts for part in own)
        for line in (line for line, own in parts if any(key in refused for key, _ in own)):
            # Alone, since a batch of small messages can be too large as well.
            while any(self._too_large([(*part, None)]) for part in messages(line, self._max_bytes)):
                self._max_bytes = min(self._max_bytes, len(line)) // 2
                if self._max_bytes < _SMALLEST_LIMIT:
                    raise InputError(f"the topic {self._address.topic!r} takes only tiny messages")

    def _too_large(self, messages: Iterable[tuple[str, bytes, int | None]]) -> set[str]:
        """Sends them, and gives the keys of those that were refused for their size."""
        failures: dict[str, KafkaError] = {}

        def report(error: KafkaError | None, message: Any) -> None:
            if error:
                failures[message.key().decode()] = error

        for count, (key, value, stamp) in enumerate(messages, 1):
            self._client.produce(
                self._address.topic, value, key, timestamp=(stamp or 0) // 1000, on_delivery=report
            )
            if not count % _BATCH:
                self._wait()
        self._wait()
        for error in failures.values():
            if error.code() != KafkaError.MSG_SIZE_TOO_LARGE:
                raise InputError(
                    f"Kafka did not take a message for {self._address.topic!r}: {error.str()}"
                )
        return set(failures)

    def _wait(self) -> None:
        while self._client.flush(5):
            self._raise_if_refused()
            self._outage.continues("messages are not yet delivered")
        self._outage.ends()
