"""Opens brokers by address. Their clients are extras, so they load only when one is named."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from subflock.io.brokers.addresses import KafkaTopic, broker_address
from subflock.io.sources import Source
from subflock.models.errors import InputError


class Publisher(Protocol):
    def publish(self, messages: Iterable[tuple[str, bytes, int | None]]) -> None: ...

    def publish_lines(self, lines: Iterable[bytes]) -> None: ...


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError(
            f'this needs the {extra} extra: in the project\'s folder, pip install ".[{extra}]"'
        ) from None


def open_source(location: str, settings_file: str | None, start: str, position: Any) -> Source:
    address = broker_address(location, reading=True)
    if isinstance(address, KafkaTopic):
        with _needing("kafka"):
            from subflock.io.brokers.kafka import KafkaSource
        return KafkaSource(address, settings_file, start, position)
    if start == "latest":
        raise InputError(
            "a subscription has its own position; move it with `gcloud pubsub subscriptions seek`"
        )
    with _needing("gcp"):
        from subflock.io.brokers.pubsub import PubSubSource
    return PubSubSource(address, position)


def open_publisher(location: str, settings_file: str | None) -> Publisher:
    address = broker_address(location, reading=False)
    if isinstance(address, KafkaTopic):
        with _needing("kafka"):
            from subflock.io.brokers.kafka import KafkaPublisher
        return KafkaPublisher(address, settings_file)
    with _needing("gcp"):
        from subflock.io.brokers.pubsub import PubSubPublisher
    return PubSubPublisher(address)
