"""What every format offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from subflock.models.block import Reject

CHUNK_BYTES = 8 << 20
SAMPLE_ROWS = 1000
# The column of a file that is only vectors, with no names.
BARE = ""
# The type of a column whose values have several types, each written as text.
MIXED = pa.string_view()


class Span(NamedTuple):
    """A run of whole records. What `start` and `stop` count is up to the format."""

    start: int = 0
    stop: int | None = None
    first_row: int = 0


@dataclass
class Chunk:
    """Decoded records: `rows` numbers those in the table, and the rest are rejects."""

    table: pa.Table
    rows: np.ndarray
    rejects: list[Reject] = field(default_factory=list)
    untyped: bool = False  # Whether text that looks like a number is one, and not a postal code.
    delimiter: str = ""  # Of delimited text, whose customary decimal mark goes with it.

    @classmethod
    def whole(cls, table: pa.Table, first_row: int) -> "Chunk":
        return cls(table, np.arange(first_row, first_row + len(table)))


Task = Callable[[], Chunk]


class Wanted(NamedTuple):
    """Columns by dotted path. Knowing which are numbers lets text be parsed in one go.

    If `ignored` is set, every column that it does not name is wanted too.
    """

    numbers: Sequence[str]
    others: Sequence[str]
    decimal_comma: bool = False
    ignored: Collection[str] | None = None

    def among(self, names: Sequence[str]) -> list[str]:
        """The top-level columns that hold the wanted ones."""
        paths = {*self.numbers, *self.others}
        parents = {path[:end] for path in paths for end, letter in enumerate(path) if letter == "."}
        ignored = {*(names if self.ignored is None else self.ignored)} - paths - parents
        return [name for name in names if name not in ignored]


class Reader(ABC):
    """One file in one format."""

    name: str
    slow = False  # Whether decoding costs so much that it should be done only once.

    def __init__(self, path: str) -> None:
        self.path = path

    @abstractmethod
    def tasks(self, span: Span, wanted: Wanted | None) -> Iterator[Task]:
        """Decoding jobs, which may run side by side. With nothing wanted: all columns."""

    def cut(self, pieces: int) -> list[Span]:
        """Up to this many spans that cover the file."""
        return [Span()]

    @abstractmethod
    def estimate_rows(self, size: int) -> int | None:
        """How many rows a file of this many bytes has; exact if the file states it."""

    def sample(self) -> Chunk:
        """The first rows."""
        for task in self.tasks(Span(), None):
            chunk = task()
            return replace(chunk, table=chunk.table[:SAMPLE_ROWS], rows=chunk.rows[:SAMPLE_ROWS])
        return Chunk.whole(pa.table({}), 0)


def spans_between(starts: Sequence[int], first_rows: Sequence[int], pieces: int) -> list[Span]:
    """Joins consecutive runs of records into up to `pieces` spans."""
    if not len(starts):
        return []
    firsts = sorted({len(starts) * piece // pieces for piece in range(pieces)})
    offsets = [int(starts[first]) for first in firsts]
    return list(map(Span, offsets, [*offsets[1:], None], (int(first_rows[at]) for at in firsts)))


def vectors_table(matrix: np.ndarray) -> pa.Table:
    """A matrix as a table of one unnamed vector column, without copying."""
    return pa.table({BARE: pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])})
