"""References to rows on disk. Beam moves these, and each pass decodes them where it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from subflock.io.columns.layout import Layout
from subflock.io.formats.base import Span, Task
from subflock.io.formats.detect import open_reader
from subflock.io.formats.files import wrap_read_errors
from subflock.models.block import Block, Reject
from subflock.models.kernels.threads import run_ahead

Decoded = tuple[Block, list[Reject]]

# Told of each block's rows, and of 0 as a pass over the input begins. For a local progress bar.
listeners: list[Callable[[int], None]] = []


@dataclass(frozen=True, kw_only=True)
class Part(ABC):
    """Share `index` of the `count` that an input was cut into. Iterate it for blocks and rejects."""

    index: int
    count: int

    @abstractmethod
    def tasks(self) -> Iterator[Callable[[], Decoded]]: ...

    def decoded(self) -> Iterator[Decoded]:
        """Decodes on every core, ahead of the consumer."""
        if not self.index:
            _report(0)
        for block, rejects in run_ahead(self.tasks()):
            yield block, rejects
            _report(len(block) + len(rejects))

    def __iter__(self) -> Iterator[Block | Reject]:
        for block, rejects in self.decoded():
            yield from rejects
            if len(block):
                yield block


def _report(rows: int) -> None:
    for listener in listeners:
        listener(rows)


@dataclass(frozen=True, kw_only=True)
class FilePart(Part):
    spans: tuple[tuple[str, Span], ...]
    layout: Layout

    @property
    def slow(self) -> bool:
        path = self.spans[0][0]
        with wrap_read_errors(path):
            return open_reader(path).slow

    def tasks(self) -> Iterator[Callable[[], Decoded]]:
        for path, span in self.spans:
            with wrap_read_errors(path):
                for task in open_reader(path).tasks(span, self.layout.wanted):
                    yield partial(self._decode, path, task)

    def _decode(self, path: str, task: Task) -> Decoded:
        with wrap_read_errors(path):
            return self.layout.to_block(task(), path)
