"""Messages to blocks, under a layout that the stream's first messages agree on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from subflock.io.columns.choice import ColumnChoice, choose_layout
from subflock.io.columns.layout import Layout
from subflock.io.formats.base import SAMPLE_ROWS
from subflock.io.formats.messages import MessageFormat, Messages
from subflock.io.formats.records import shown
from subflock.io.sources import Delivery
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError

# So many messages are awaited before choosing columns, so that an odd first one is outvoted.
QUORUM = 7


@dataclass
class Decoder:
    format: MessageFormat
    choice: ColumnChoice
    model_columns: tuple[str, ...] = ()
    timed: bool = True
    layout: Layout | None = None
    held: list[Messages] = field(default_factory=list)

    def decode(self, delivery: Delivery) -> Delivery:
        items = [item for item in delivery.items if not isinstance(item, Messages)]
        self.held += [item for item in delivery.items if isinstance(item, Messages)]
        patient = bool(delivery.busy) and not delivery.ended and self.timed
        if (
            self.layout
            or not patient
            or sum(len(messages.values) for messages in self.held) >= QUORUM
        ):
            items += self.blocks(self.held)
            self.held = []
        return replace(delivery, items=items)

    def blocks(
        self, batches: Sequence[Messages], *, by_name_only: bool = False
    ) -> Iterator[Block | Reject]:
        layout, fault = self.layout, ""
        if batches and not layout:
            sample = self.format.decode(
                [value for messages in batches for value in messages.values[:SAMPLE_ROWS]], None
            )
            try:
                layout = choose_layout(
                    sample,
                    self.choice,
                    model_columns=self.model_columns,
                    timed=self.timed,
                    by_name_only=by_name_only,
                )
                self.layout = layout if len(sample.table) >= QUORUM else None
            except InputError as error:
                if len(sample.table) >= QUORUM and not by_name_only:
                    raise  # The messages are sound, so the options are wrong.
                fault = str(error)
        for messages in batches:
            if layout:
                block, rejects = layout.to_block(
                    self.format.decode(messages.values, layout.wanted), messages.partition
                )
            else:
                block, rejects = (
                    None,
                    [Reject(fault, messages.partition, row) for row in range(len(messages.values))],
                )
            for reject in rejects:
                yield reject._replace(
                    row=int(messages.offsets[reject.row]),
                    record=shown(messages.values[reject.row or 0]),
                )
            if block is not None and len(block):
                stamps: np.ndarray = (
                    messages.stamps[block.rows] if block.times is None else block.times
                )
                yield replace(block, rows=messages.offsets[block.rows], times=stamps)
