"""References to rows on disk. Beam moves these, and each pass decodes them where it runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from subflock.io.cache import Decoded, DecodedCache
from subflock.io.columns.choice import verified_block
from subflock.io.columns.layout import Layout
from subflock.io.formats.base import Span, Task
from subflock.io.formats.detect import open_reader
from subflock.io.formats.files import wrap_read_errors
from subflock.io.survey import with_partitions
from subflock.models.block import Block, Reject
from subflock.models.kernels.threads import run_ahead

# Told of each block's rows, and of 0 as a pass over the input begins. For a local progress bar.
listeners: list[Callable[[int], None]] = []


@dataclass(frozen=True, kw_only=True)
class Part:
    """Share `index` of the `count` that an input was cut into. Iterate it for blocks and rejects."""

    spans: tuple[tuple[str, Span], ...]
    layout: Layout
    index: int = 0
    count: int = 1
    cached_for: str | None = None  # The job whose cache keeps its rows once they are decoded.

    @property
    def slow(self) -> bool:
        with wrap_read_errors(path := self.spans[0][0]):
            return open_reader(path).slow

    def cache(self) -> DecodedCache | None:
        """Whoever reads the part holds on to this, so that it lasts until the next pass."""
        return DecodedCache.of(self.cached_for) if self.cached_for else None

    def tasks(self) -> Iterator[Callable[[], Decoded]]:
        for path, span in self.spans:
            with wrap_read_errors(path):
                for task in open_reader(path).tasks(span, self.layout.wanted):
                    yield partial(self._decode, path, task)

    def _decode(self, path: str, task: Task) -> Decoded:
        with wrap_read_errors(path):
            return verified_block(self.layout, with_partitions(task(), path), path)

    def decoded(self) -> Iterator[Decoded]:
        """Decodes on every core, ahead of the consumer."""
        if not self.index:
            _report(0)
        cache = self.cache()
        cached = cache and cache.tasks(self.index)
        decoded = run_ahead(iter(cached) if cached else self.tasks())
        for block, rejects in (
            cache.recording(self.index, decoded) if cache and not cached else decoded
        ):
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
