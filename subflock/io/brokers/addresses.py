"""Where a broker's topic or subscription is."""

import re
from typing import NamedTuple

from subflock.io.formats.files import absolute
from subflock.io.formats.settings_file import read_settings
from subflock.models.errors import InputError

# The brokers' own limits on a message, less room for its key and headers.
_KAFKA_BYTES, _HEADER_BYTES = 1_048_576, 8192
PUBSUB_MESSAGE_BYTES = 9_000_000


class KafkaTopic(NamedTuple):
    servers: str
    topic: str


class PubSubResource(NamedTuple):
    path: str


def kafka_message_bytes(settings_file: str | None) -> int:
    """The longest line that goes in one message. Each of Kafka's clients has a name for that."""
    given = read_settings(settings_file)
    limit = given.get("message.max.bytes", given.get("max.request.size", ""))
    return (int(limit) if limit.isdigit() else _KAFKA_BYTES) - _HEADER_BYTES


def java_client_settings(address: KafkaTopic, settings_file: str | None) -> dict[str, str]:
    """For a job graph. Values stay in the file, where Kafka's client looks them up on each worker."""
    settings = {"bootstrap.servers": address.servers}
    given = read_settings(settings_file)
    names = [name for name in given if not name.startswith("basic.auth.") and name not in settings]
    if "sasl.password" in names and "sasl.jaas.config" not in names:
        raise InputError(
            "a runner uses Kafka's Java client, so --kafka_config needs sasl.jaas.config"
        )
    if settings_file and names:
        settings |= {name: f"${{file:{absolute(settings_file)}:{name}}}" for name in names}
        settings["config.providers"] = "file"
        settings["config.providers.file.class"] = (
            "org.apache.kafka.common.config.provider.FileConfigProvider"
        )
    return settings


def is_broker(location: str) -> bool:
    return location.startswith(("kafka:", "pubsub:"))


def broker_address(location: str, *, reading: bool) -> KafkaTopic | PubSubResource:
    """A wrong address is not quoted back, since it may have a password in it."""
    if location.startswith("kafka:"):
        if not (found := re.fullmatch(r"kafka://([\w.:,\[\]-]+)/([\w.-]+)", location)):
            raise InputError(
                "a Kafka address is kafka://host:port/topic; credentials go in --kafka_config"
            )
        return KafkaTopic(found[1], found[2])
    kind = "subscriptions" if reading else "topics"
    if not (found := re.fullmatch(rf"pubsub://(projects/[^/]+/{kind}/[^/]+)", location)):
        raise InputError(
            f"a Pub/Sub address to {'read' if reading else 'write'} is pubsub://projects/P/{kind}/NAME"
        )
    return PubSubResource(found[1])
