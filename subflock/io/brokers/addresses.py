"""Where a broker's topic or subscription is."""

import re
from argparse import Namespace
from typing import NamedTuple

from subflock.io.formats.files import absolute
from subflock.models.errors import InputError


class KafkaTopic(NamedTuple):
    servers: str
    topic: str


class PubSubResource(NamedTuple):
    path: str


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


def is_folder(location: str | None) -> bool:
    return location is not None and location != "-" and not is_broker(location)


def locations(options: Namespace) -> dict[str, str | None]:
    """Where each kind of line goes. None is the log."""
    output, rejects, labels = (
        absolute(given) if given and is_folder(given) else given
        for given in (options.output, options.rejects, getattr(options, "labels", None))
    )
    aside = rejects or (output if is_folder(output) else None)
    return {"windows": output, "assignments": labels or output, "rejects": aside, "late": aside}
