"""Messages to blocks, under a layout that the stream's first messages agree on."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from time import monotonic

import numpy as np

from subflock.io.columns.choice import ColumnChoice, choose_layout, has_common_gaps, new_features
from subflock.io.columns.kinds import Kind
from subflock.io.columns.layout import Layout
from subflock.io.formats.base import SAMPLE_ROWS, Chunk
from subflock.io.formats.messages import MessageFormat, Messages
from subflock.io.formats.records import shown
from subflock.io.sources import Delivery
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.stream.windowing import Windowing

# So many messages are awaited before choosing a vector, so that an odd first one is outvoted.
QUORUM = 7
# Columns are chosen from exactly so many, however fast they come, or from `SAMPLE_ROWS` if a field
# is null in them all. A window that is due ends the wait, but not in its first seconds.
_DECIDING_MESSAGES = 100
_SHORTEST_WAIT_SECONDS = 10
_log = logging.getLogger("subflock")


@dataclass
class Decoder:
    format: MessageFormat
    choice: ColumnChoice
    model_columns: tuple[str, ...] = ()
    timed: bool = True
    layout: Layout | None = None
    held: list[Messages] = field(default_factory=list)
    _first_heard: float = 0
    _last_heard: float = 0
    _due: float = 0
    _first_values: list[bytes] = field(default_factory=list)
    _told: str = ""

    def decode(self, delivery: Delivery, windowing: Windowing | None = None) -> Delivery:
        """With a `windowing`, the first messages are held until they are enough to choose from."""
        items = [item for item in delivery.items if not isinstance(item, Messages)]
        new, now = [item for item in delivery.items if isinstance(item, Messages)], monotonic()
        was_holding = bool(self.held)
        self.held += new
        if new and windowing and not self.layout:
            self._first_heard, self._last_heard = self._first_heard if was_holding else now, now
            self._due = self._when_due(windowing)
        is_due = now >= self._due if self._due < math.inf else not delivery.busy
        if self.held and (self.layout or not windowing or is_due):
            items += self.blocks(self.held)
            if was_holding:
                busy = delivery.busy | {messages.partition for messages in self.held}
                delivery = replace(delivery, busy=busy, age=0 if new else now - self._last_heard)
            self.held = []
        return replace(delivery, items=items)

    def _when_due(self, windowing: Windowing) -> float:
        """When to stop waiting for more messages. Infinity stands for when the source is idle."""
        try:
            layout, sample = self._chosen(values := self._sampled(self.held), by_name_only=False)
        except InputError:
            return 0 if len(values) >= QUORUM else math.inf
        if len(values) >= (needed := self._messages_needed(layout)):
            return 0
        if needed == QUORUM:
            return math.inf
        times = layout.to_block(sample)[0].times
        if times is None or not len(times):
            times = np.concatenate([messages.stamps for messages in self.held])
        left = windowing.deadline(windowing.last_start(int(times.min()))) - int(times.max())
        shortest = min(_SHORTEST_WAIT_SECONDS, windowing.window / 1e6)
        is_spanned = len(values) >= QUORUM and np.ptp(times) >= windowing.window
        return 0 if is_spanned else max(self._last_heard + left / 1e6, self._first_heard + shortest)

    def _messages_needed(self, layout: Layout) -> int:
        if not layout.scalars or self.model_columns:
            return QUORUM
        return SAMPLE_ROWS if Kind.EMPTY.value in layout.left_out.values() else _DECIDING_MESSAGES

    def _sampled(self, batches: Sequence[Messages]) -> list[bytes]:
        new = (value for messages in batches for value in messages.values)
        return [*self._first_values, *islice(new, SAMPLE_ROWS - len(self._first_values))]

    def _chosen(self, values: list[bytes], *, by_name_only: bool) -> tuple[Layout, Chunk]:
        for count in (_DECIDING_MESSAGES, SAMPLE_ROWS):
            layout = choose_layout(
                sample := self.format.decode(values[:count], None),
                self.choice,
                model_columns=self.model_columns,
                timed=self.timed,
                by_name_only=by_name_only,
            )
            if len(values) <= count or self._messages_needed(layout) <= count:
                break
        return layout, sample

    def _revised(self, layout: Layout, chunk: Chunk, block: Block) -> Layout:
        """A stream's columns cannot change, so a new one is reported. Its policy for gaps can."""
        if found := new_features(layout, chunk):
            _log.warning(
                "the messages now have numbers in %s, which the first ones lacked and which is not "
                "used; to use it, start a new stream with --columns",
                ", ".join(map(repr, found[:8])),
            )
            layout = replace(layout, ignored=[*(layout.ignored or ()), *found])
        if layout.expects_few_gaps and has_common_gaps(block.values):
            _log.warning("many messages now have gaps, so such rows are kept from here on")
            layout = layout.keeping_gaps(block.values)
        return layout

    def blocks(
        self, batches: Sequence[Messages], *, by_name_only: bool = False
    ) -> Iterator[Block | Reject]:
        if not batches:
            return
        layout = self.layout or self._first_layout(batches, by_name_only=by_name_only)
        for messages in batches:
            if isinstance(layout, InputError):
                places = range(len(messages.values))
                yield from (_placed(Reject(str(layout), row=row), messages) for row in places)
                continue
            chunk = self.format.decode(messages.values, layout.wanted)
            block, rejects = layout.to_block(chunk, messages.partition)
            if self.layout:
                layout = self.layout = self._revised(layout, chunk, block)
                block = replace(block, typical=layout.typical)
            yield from (_placed(reject, messages) for reject in rejects)
            if len(block):
                stamps = messages.stamps[block.rows] if block.times is None else block.times
                yield replace(block, rows=messages.offsets[block.rows], times=stamps)

    def _first_layout(
        self, batches: Sequence[Messages], *, by_name_only: bool
    ) -> Layout | InputError:
        """The layout for these messages, which is kept if they are enough; or why they have none."""
        values = self._sampled(batches)
        try:
            layout, sample = self._chosen(values, by_name_only=by_name_only)
        except InputError as error:
            if not by_name_only and len(self.format.decode(values, None).table) >= QUORUM:
                raise  # The messages are sound, so the options are wrong.
            return error
        # A runner cannot hold messages back, so its choice stays open until it has enough.
        needed = self._messages_needed(layout) if by_name_only else QUORUM
        is_settled = len(sample.table) >= QUORUM and len(values) >= needed
        self.layout = layout if is_settled else None
        self._first_values = values if by_name_only and len(values) < needed else []
        if self._told != (told := layout.describe()):
            _log.info(told)
            self._told = told
        return layout


def _placed(reject: Reject, messages: Messages) -> Reject:
    """With its message's partition, offset and content, in place of its position among them."""
    place = reject.row or 0
    record = shown(messages.values[place])
    return reject._replace(file=messages.partition, row=int(messages.offsets[place]), record=record)
