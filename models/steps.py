"""How a fit is cut into passes, so that an array, a file and a stream run the same code."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from subflock.models.block import Block, Reject, default_names, wrong_width
from subflock.models.errors import InputError
from subflock.models.model import Model, RowCounts

_MAX_SHAPES = 8
_WITNESSES = 64


class Summary(Protocol):
    """A value of bounded size that stands for some rows."""

    def merge(self, other: Self) -> None:
        """Makes this one stand for the other's rows too. The other is neither changed nor shared."""


S = TypeVar("S", bound=Summary)


class Step(ABC, Generic[S]):
    """One pass of a fit. Steps are immutable, and workers get them as a side input."""

    # Whether NaN in an array is a gap, and no fault. For files the reader's policy decides.
    takes_gaps: ClassVar[bool] = False

    @property
    def directional(self) -> bool:
        return False

    @property
    def passes(self) -> int:
        """Of a fit's first step: the most passes that the whole fit can take."""
        return 1

    def checks(self, block: Block) -> bool:
        """Whether `add` would itself refuse this block's bad rows, which saves a look at them."""
        return False

    @abstractmethod
    def empty(self, width: int) -> S: ...

    @abstractmethod
    def add(self, summary: S, block: Block) -> None: ...

    @abstractmethod
    def advance(self, summary: S, columns: tuple[str, ...], rows: int) -> "Step[Any] | Model":
        """The next step or the result, from the summary of all the rows, which it leaves as is."""


@dataclass
class _Shape:
    """The rows that have one set of columns. Its first few are kept in case they are the odd ones."""

    summary: Any
    rows: int
    witnesses: list[Reject]


Columns = tuple[str, ...] | int


class PassAccumulator:
    """A step's progress over some rows, with the account of those it could not use.

    Where rows disagree on their columns, none can be judged until all are in: the majority wins.
    """

    def __init__(self, step: Step[Any], columns: tuple[str, ...] | None = None) -> None:
        self.step = step
        self.columns = columns
        self.shapes: dict[Columns, _Shape] = {}
        self.rejected = 0
        self.first_reason = ""

    @classmethod
    def resumed(cls, step: Step[Any], columns: Columns, summary: Any, rows: int) -> Self:
        scan = cls(step)
        scan.shapes[columns] = _Shape(summary, rows, [])
        return scan

    @property
    def summary(self) -> Any:
        return self.shapes[self.majority].summary

    def fresh(self) -> "PassAccumulator":
        return PassAccumulator(self.step, self.columns)

    @property
    def rows(self) -> RowCounts:
        counts = [shape.rows for shape in self.shapes.values()]
        used = max(counts, default=0)
        return RowCounts(used, self.rejected + sum(counts) - used)

    def add(self, item: Block | Reject) -> list[Reject]:
        """Takes in a block or counts a reject. Returns whatever was rejected."""
        rejects = [item] if isinstance(item, Reject) else self._add_block(item)
        self.rejected += len(rejects)
        self.first_reason = self.first_reason or (rejects[0].reason if rejects else "")
        return rejects

    def _add_block(self, block: Block) -> list[Reject]:
        key = block.columns or block.width
        if reason := self._misfit(block, key):
            return block.without(np.ones(len(block), np.bool_), lambda _: reason)[1]
        if self.step.takes_gaps:
            block = block.allowing_gaps()
        block, rejects = block.screened(directional=self.step.directional)
        if len(block):
            self.add_screened(block)
        return rejects

    def add_strictly(self, block: Block) -> Self:
        """For arrays, where a bad row is an error that leaves the scan as it was."""
        self.add_screened(
            block if self.step.checks(block) else block.checked(directional=self.step.directional)
        )
        return self

    def add_screened(self, block: Block) -> None:
        key = block.columns or block.width
        if key not in self.shapes:
            self.shapes[key] = _Shape(self.step.empty(block.width), 0, [])
        shape = self.shapes[key]
        self.step.add(shape.summary, block)
        if len(block) <= _WITNESSES - shape.rows:
            shape.witnesses += [block.reject(row, "") for row in range(len(block))]
        shape.rows += len(block)

    def _misfit(self, block: Block, key: Columns) -> str | None:
        if self.columns and block.names != self.columns:
            return _difference(key, self.columns)
        if (
            len(self.shapes) >= _MAX_SHAPES
            and key not in self.shapes
            and len(block) <= self.rows.used
        ):
            return _difference(key, self.majority)
        return None

    def merge(
        self, other: "PassAccumulator", merge_summaries: Callable[[Any, Any], object] | None = None
    ) -> None:
        self.rejected += other.rejected
        self.first_reason = self.first_reason or other.first_reason
        for key, theirs in other.shapes.items():
            if ours := self.shapes.get(key):
                (merge_summaries or type(ours.summary).merge)(ours.summary, theirs.summary)
                ours.rows += theirs.rows
                ours.witnesses = (ours.witnesses + theirs.witnesses)[:_WITNESSES]
            else:
                self.shapes[key] = deepcopy(theirs)

    @property
    def majority(self) -> Columns:
        return max(self.shapes, key=lambda key: (self.shapes[key].rows, str(key)))

    @property
    def names(self) -> tuple[str, ...]:
        return _names(self.majority)

    def outvoted(self) -> list[Reject]:
        """Rejects for the rows whose columns differ from most rows'."""
        rejects = []
        for key, shape in self.shapes.items():
            if key != self.majority:
                reason = _difference(key, self.majority)
                rejects += [witness._replace(reason=reason) for witness in shape.witnesses]
                if more := shape.rows - len(shape.witnesses):
                    rejects.append(Reject(f"{reason} ({more} more rows)"))
        return rejects

    def evict_outvoted(self) -> list[Reject]:
        """Removes those rows from the scan and from its account."""
        rejects = self.outvoted()
        self.shapes = {self.majority: self.shapes[self.majority]} if self.shapes else {}
        return rejects

    def advance(self) -> "PassAccumulator | Model":
        """An empty scan of the next step, or the model. Needs at least one used row."""
        following = self.step.advance(self.summary, self.names, self.rows.used)
        return (
            replace(following, rows=self.rows)
            if isinstance(following, Model)
            else PassAccumulator(following, self.names)
        )

    def require_mostly_used(self) -> None:
        if not self.rows.read:
            raise InputError("the input has no rows")
        require_mostly_used(
            self.rows, self.first_reason or "".join(r.reason for r in self.outvoted()[:1])
        )


def require_mostly_used(rows: RowCounts, example: str) -> None:
    if rows.rejected > rows.used:
        raise InputError(
            f"{rows.rejected:,} of {rows.read:,} rows cannot be used; for example, {example}"
        )


def _names(key: Columns) -> tuple[str, ...]:
    return default_names(key) if isinstance(key, int) else key


def _difference(found: Columns, expected: Columns) -> str:
    ours, theirs = _names(expected), _names(found)
    if len(ours) != len(theirs):
        return wrong_width(len(theirs), len(ours))
    odd, usual = next(
        (pair for pair in zip(theirs, ours, strict=True) if pair[0] != pair[1]),
        ("no names", "names"),
    )
    return f"the row has {odd} where most have {usual}"
