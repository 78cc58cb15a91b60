"""Pub/Sub on this machine, through Google's client."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
from google.api_core import exceptions
from google.auth.exceptions import DefaultCredentialsError
from google.cloud import pubsub_v1

from subflock.io.brokers.addresses import PubSubResource
from subflock.io.formats.messages import Messages
from subflock.io.sources import Delivery, Outage, Source
from subflock.models.errors import InputError
from subflock.models.stream.clock import IDLE_SECONDS, NEVER

_BATCH = 1000
_LEASE_SECONDS = 10  # The shortest that Pub/Sub grants by default.
_LONGEST_HOLD_SECONDS = 60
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
    """Pub/Sub keeps no order, so event time moves only when a pull shows that the backlog is gone.

    The position is the ids of messages that are in the checkpoint but may not be acknowledged.
    """

    def __init__(self, address: PubSubResource, position: Any) -> None:
        self._path, self._outage = address.path, Outage("Pub/Sub")
        with _explaining(self._path):
            self._client = pubsub_v1.SubscriberClient()
        self._count: int = position["count"] if position else 0
        self._inherited: set[str] = set(position["ids"] if position else ())
        self._leases: dict[str, str] = {}  # By message id.
        self._started_at = self._heard_at = self._released_at = self._renewed_at = time.monotonic()
        # What a killed run had pulled comes back only when its leases end.
        self._hold_until = self._started_at + (_LEASE_SECONDS + 2 if position else 0)
        self._drained = False

    def position(self) -> Any:
        if time.monotonic() - self._started_at > _REMEMBERED_SECONDS:
            self._inherited = set()
        return {"count": self._count, "ids": [*self._inherited, *self._leases]}

    def acknowledge(self) -> None:
        self.release(None)

    def release(self, first_needed: int | None) -> None:
        # Leases are in the order of the rows.
        needed = 0 if first_needed is None else min(self._count - first_needed, _MOST_LEASES)
        done = list(islice(self._leases, max(0, len(self._leases) - needed)))
        if self._for_leases(self._client.acknowledge, [self._leases[name] for name in done]):
            self._inherited.difference_update(done)
            for name in done:
                del self._leases[name]

    def poll(self) -> Delivery:
        now, busy = time.monotonic(), frozenset([self._path])
        if now - self._renewed_at > _LEASE_SECONDS / 2:
            self._renew(list(self._leases.values()))
            self._renewed_at = now
        if now >= self._hold_until and (
            self._drained or now - self._released_at > _LONGEST_HOLD_SECONDS
        ):
            self._drained, self._released_at = False, now
            return Delivery(
                busy=busy if now - self._heard_at < IDLE_SECONDS else frozenset(),
                behind=now - self._heard_at < 0.5,
            )
        received = self._pull()
        self._drained = received is not None and len(received) < _BATCH
        if received is None or received:
            self._heard_at = time.monotonic()
        fresh = [
            item.message
            for item in received or ()
            if item.message.message_id not in self._leases
            and item.message.message_id not in self._inherited
        ]
        self._leases |= {item.message.message_id: item.ack_id for item in received or ()}
        self._renew([item.ack_id for item in received or ()])
        rows, self._count = (
            np.arange(self._count, self._count + len(fresh)),
            self._count + len(fresh),
        )
        stamps = np.array([message.publish_time.ToMicroseconds() for message in fresh], np.int64)
        items = (
            [Messages(self._path, [message.data for message in fresh], rows, stamps)]
            if fresh
            else []
        )
        return Delivery(items, busy, ahead=NEVER, behind=True)

    def close(self) -> None:
        """Hands back what was not acknowledged, so that the next reader need not wait for it."""
        leases = list(self._leases.values())
        self._for_leases(self._client.modify_ack_deadline, leases, ack_deadline_seconds=0)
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

    def _renew(self, leases: list[str]) -> None:
        self._for_leases(
            self._client.modify_ack_deadline, leases, ack_deadline_seconds=_LEASE_SECONDS
        )

    def _for_leases(self, call: Any, leases: list[str], **fields: int) -> bool:
        try:
            for start in range(0, len(leases), _BATCH):
                call(
                    subscription=self._path,
                    ack_ids=leases[start : start + _BATCH],
                    timeout=5,
                    retry=None,
                    **fields,
                )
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
