"""Pub/Sub on this machine, through Google's client."""

import math
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from google.api_core import exceptions
from google.auth.exceptions import DefaultCredentialsError
from google.cloud import pubsub_v1

from subflock.io.brokers.addresses import PUBSUB_MESSAGE_BYTES, PubSubResource
from subflock.io.formats.messages import Messages
from subflock.io.lines import messages
from subflock.io.sources import Delivery, Outage, Source
from subflock.models.errors import InputError
from subflock.models.stream.clock import IDLE_SECONDS, wall_time

_BATCH = 1000
_LEASE_SECONDS = 10  # The shortest that Pub/Sub grants by default.
# Messages come out of order for about as long as they have waited, within these bounds.
_LEAST_DISORDER_SECONDS, _MOST_DISORDER_SECONDS = 2, 60
_IDS_REMEMBERED = 200_000  # Of messages that were acknowledged, and may yet come again.
_REMEMBERED_SECONDS = 600
_MOST_LEASES = 1_000_000


@contextmanager
def _explaining(path: str) -> Iterator[None]:
    try:
        yield
    except DefaultCredentialsError:
        raise InputError(
            "Google's client has no credentials; run `gcloud auth application-default login`"
        ) from None
    except (
        exceptions.NotFound,
        exceptions.PermissionDenied,
        exceptions.Unauthenticated,
        exceptions.InvalidArgument,
    ) as error:
        raise InputError(f"Pub/Sub refused {path}: {error.message}") from None


class PubSubSource(Source):
    """Pub/Sub keeps no order, and a short pull says nothing of what is left.

    So each delivery says for how long event time must wait for earlier rows. The position is the ids
    of messages that are in the checkpoint but may not be acknowledged.
    """

    holds_messages = True

    def __init__(self, address: PubSubResource, position: Any) -> None:
        self._path, self._outage = address.path, Outage("Pub/Sub")
        with _explaining(self._path):
            self._client = pubsub_v1.SubscriberClient()
        self._count: int = position["count"] if position else 0
        self._inherited: set[str] = set(position["ids"] if position else ())
        self._acknowledged: OrderedDict[str, None] = OrderedDict()
        # Each by message id.
        self._leases: dict[str, str] = {}
        self._rows: dict[str, int] = {}
        self._started_at = self._heard_at = self._renewed_at = self._measured_at = time.monotonic()
        # What a killed run had pulled comes back only when its leases end.
        self._hold_until = self._started_at + (_LEASE_SECONDS + 2 if position else 0)
        self._disorder: float = _LEAST_DISORDER_SECONDS

    def position(self) -> Any:
        if time.monotonic() - self._started_at > _REMEMBERED_SECONDS:
            self._inherited = set()
        return {"count": self._count, "ids": [*self._inherited, *self._leases]}

    def acknowledge(self) -> None:
        self.release(set())

    def release(self, still_needed: set[int]) -> None:
        if len(still_needed) > _MOST_LEASES:
            raise InputError(
                f"over {_MOST_LEASES:,} messages wait for their windows to close; give a --checkpoint"
            )
        done = [name for name in self._leases if self._rows.get(name) not in still_needed]
        if self._for_leases(self._client.acknowledge, [self._leases[name] for name in done]):
            self._inherited.difference_update(done)
            for name in done:
                del self._leases[name]
                self._rows.pop(name, None)
                self._acknowledged[name] = None
            while len(self._acknowledged) > _IDS_REMEMBERED:
                self._acknowledged.popitem(last=False)

    def poll(self) -> Delivery:
        if time.monotonic() - self._renewed_at > _LEASE_SECONDS / 2:
            self._renew(list(self._leases.values()))
            self._renewed_at = time.monotonic()
        received, now = self._pull(), time.monotonic()
        is_waiting = received is None or now < self._hold_until
        if is_waiting or received:
            self._heard_at = now
        known = (self._leases, self._inherited, self._acknowledged)
        fresh = {
            item.message.message_id: item.message
            for item in received or ()
            if not any(item.message.message_id in ids for ids in known)
        }
        self._leases |= {item.message.message_id: item.ack_id for item in received or ()}
        self._renew([item.ack_id for item in received or ()])
        items = [self._numbered(fresh)] if fresh else []
        if now - self._heard_at >= IDLE_SECONDS:
            return Delivery(disorder=0)
        disorder = math.inf if is_waiting else self._disorder
        behind = now - self._heard_at < _LEAST_DISORDER_SECONDS
        return Delivery(items, frozenset([self._path]), behind=behind, disorder=disorder)

    def _numbered(self, fresh: dict[str, Any]) -> Messages:
        rows = np.arange(self._count, self._count + len(fresh))
        self._count += len(fresh)
        self._rows.update(zip(fresh, rows.tolist(), strict=True))
        stamps = np.array([message.publish_time.ToMicroseconds() for message in fresh.values()])
        age = np.clip(
            (wall_time() - stamps.min()) / 1e6, _LEAST_DISORDER_SECONDS, _MOST_DISORDER_SECONDS
        )
        if age >= self._disorder or time.monotonic() - self._measured_at > self._disorder:
            self._disorder, self._measured_at = float(age), time.monotonic()
        return Messages(self._path, [message.data for message in fresh.values()], rows, stamps)

    def close(self) -> None:
        """Hands back what was not acknowledged, so that the next reader need not wait for it."""
        self._renew(list(self._leases.values()), seconds=0)
        self._client.close()

    def _pull(self) -> Any:
        """None in an outage."""
        try:
            with _explaining(self._path):
                reply = self._client.pull(
                    subscription=self._path, max_messages=_BATCH, timeout=2, retry=None
                )
        except exceptions.DeadlineExceeded:
            return []  # How the service says that nothing came.
        except exceptions.GoogleAPICallError as error:
            self._outage.continues(type(error).__name__)
            time.sleep(0.5)
            return None
        self._outage.ends()
        return type(reply).pb(reply).received_messages

    def _renew(self, leases: list[str], seconds: int = _LEASE_SECONDS) -> None:
        self._for_leases(self._client.modify_ack_deadline, leases, ack_deadline_seconds=seconds)

    def _for_leases(self, call: Any, leases: list[str], **fields: int) -> bool:
        try:
            for start in range(0, len(leases), _BATCH):
                some = leases[start : start + _BATCH]
                call(subscription=self._path, ack_ids=some, timeout=5, retry=None, **fields)
        except exceptions.GoogleAPICallError:
            return False  # They will come again, and be known by their ids.
        return True


class PubSubPublisher:
    def __init__(self, address: PubSubResource) -> None:
        self._path, self._outage = address.path, Outage("Pub/Sub")
        with _explaining(self._path):
            self._client = pubsub_v1.PublisherClient(
                pubsub_v1.types.BatchSettings(max_messages=_BATCH)
            )

    def publish_lines(self, lines: Iterable[bytes]) -> None:
        self.publish(
            (*part, None) for line in lines for part in messages(line, PUBSUB_MESSAGE_BYTES)
        )

    def publish(self, messages: Iterable[tuple[str, bytes, int | None]]) -> None:
        """The key goes in the attribute `key`. Returns when the service has them all."""
        waiting = list(messages)
        while waiting:
            futures = [
                self._client.publish(self._path, value, key=key) for key, value, _ in waiting
            ]
            errors = [future.exception() for future in futures]
            waiting = [message for message, error in zip(waiting, errors, strict=True) if error]
            if waiting:
                try:
                    with _explaining(self._path):
                        raise next(error for error in errors if error)
                except exceptions.GoogleAPIError as error:
                    self._outage.continues(type(error).__name__)
        self._outage.ends()
