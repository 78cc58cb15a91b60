"""How a fit is cut into passes, so that an array, a file and a stream run the same code."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from subflock.models.block import Block, Reject, as_dense, default_names, wrong_width
from subflock.models.errors import InputError
from subflock.models.model import Model, RowCounts

# These bound what a pass keeps of rows whose columns differ from most rows'.
_MOST_COLUMN_GROUPS = 8
_FIRST_ROWS_KEPT = 64

Columns = tuple[str, ...] | int  # Their names or, if they have none, their number.


class Summary(Protocol):
    """A value of bounded size that stands for some rows."""

    def merge(self, other: Self) -> None:
        """Makes this one stand for the other's rows too. The other is neither changed nor shared."""


S = TypeVar("S", bound=Summary)


def merged(accumulator: S | None, summary: S) -> S:
    """Changes the accumulator, if there is one yet, and never the summary."""
    if accumulator is None:
        return deepcopy(summary)
    accumulator.merge(summary)
    return accumulator


class Pass(NamedTuple):
    """A place in a fit's graph, which runs any step that has this type of summary."""

    name: str
    summary_type: type


class Step(ABC, Generic[S]):
    """One pass of a fit. Steps are immutable, and workers get them as a side input."""

    summary_type: ClassVar[type]
    # Whether NaN in an array is a gap, and no fault. For files the reader's policy decides.
    takes_gaps: ClassVar[bool] = False

    @property
    def directional(self) -> bool:
        """Whether only a row's direction counts, so that a zero row cannot be used."""
        return False

    @property
    def takes_sparse(self) -> bool:
        """Whether `add` takes sparse rows as they are."""
        return False

    @property
    def passes(self) -> list[Pass]:
        """Of a fit's first step: every pass that the fit may need, in order."""
        return [Pass("Sketch", self.summary_type)]

    def checks(self, block: Block) -> bool:
        """Whether `add` would itself refuse this block's bad rows, which saves a look at them."""
        return False

    def screened(self, block: Block) -> tuple[Block, list[Reject]]:
        """The rows that `add` can take, and the others."""
        block = block.allowing_gaps() if self.takes_gaps else block
        return block.screened(directional=self.directional, sparse=self.takes_sparse)

    @abstractmethod
    def empty(self, width: int) -> S:
        """The summary of no rows."""

    @abstractmethod
    def add(self, summary: S, block: Block) -> None:
        """Makes the summary stand for the block's rows too."""

    @abstractmethod
    def advance(self, summary: S, columns: tuple[str, ...], rows: int) -> "Step[Any] | Model":
        """The next step or the result, from the summary of all the rows, which it leaves as is."""


class Progress(NamedTuple):
    """A fit between two passes: its next step, and the columns and rows that the first one found."""

    step: Step[Any]
    columns: tuple[str, ...]
    rows: RowCounts

    def advance(self, summary: Any) -> "Progress | Model":
        following = self.step.advance(summary, self.columns, self.rows.used)
        if isinstance(following, Model):
            return replace(following, rows=self.rows)
        return self._replace(step=following)


@dataclass
class ColumnGroup:
    """The rows that have the same columns. The first few are kept, in case they are the odd ones."""

    columns: Columns
    summary: Any
    rows: int = 0
    first_rows: list[Reject] = field(default_factory=list)


@dataclass
class PassAccumulator:
    """A first pass's summary of some rows, with the account of those that it could not use.

    Where rows disagree on their columns, each group has a summary of its own, and once all the rows
    are in, the largest group wins.
    """

    groups: list[ColumnGroup] = field(default_factory=list)
    rejected: int = 0
    first_reason: str = ""

    @property
    def majority(self) -> ColumnGroup:
        return max(self.groups, key=lambda group: (group.rows, str(group.columns)))

    @property
    def rows(self) -> RowCounts:
        counts = [group.rows for group in self.groups]
        used = max(counts, default=0)
        return RowCounts(used, self.rejected + sum(counts) - used)

    def add(self, step: Step[Any], item: Block | Reject) -> list[Reject]:
        """Takes in a block or counts a reject. Returns whatever was rejected."""
        rejects = [item] if isinstance(item, Reject) else self._add_block(step, item)
        self.rejected += len(rejects)
        self.first_reason = self.first_reason or (rejects[0].reason if rejects else "")
        return rejects

    def _add_block(self, step: Step[Any], block: Block) -> list[Reject]:
        columns = block.columns or block.width
        is_full = len(self.groups) >= _MOST_COLUMN_GROUPS and not self._group(columns)
        if is_full and len(block) <= self.rows.used:
            reason = _difference(columns, self.majority.columns)
            return block.without(np.ones(len(block), np.bool_), lambda _: reason)[1]
        block, rejects = step.screened(block)
        if len(block):
            self.add_screened(step, block)
        return rejects

    def add_strictly(self, step: Step[Any], block: Block) -> Self:
        """For arrays, where a bad row is an error that leaves the summary as it was."""
        if block.is_sparse and not step.takes_sparse:
            block = replace(block, values=as_dense(block.values))
        checked = block if step.checks(block) else block.checked(directional=step.directional)
        return self.add_screened(step, checked)

    def add_screened(self, step: Step[Any], block: Block) -> Self:
        columns = block.columns or block.width
        if not (group := self._group(columns)):
            self.groups.append(group := ColumnGroup(columns, step.empty(block.width)))
        step.add(group.summary, block)
        if len(block) <= _FIRST_ROWS_KEPT - group.rows:
            group.first_rows += [block.reject(row, "") for row in range(len(block))]
        group.rows += len(block)
        return self

    def _group(self, columns: Columns) -> ColumnGroup | None:
        return next((group for group in self.groups if group.columns == columns), None)

    def merge(self, other: Self, merge_summary: Callable[[Any, Any], Any] = merged) -> None:
        """`merge_summary` has the form of a CombineFn's `add_input`."""
        self.rejected += other.rejected
        self.first_reason = self.first_reason or other.first_reason
        for theirs in other.groups:
            if not (ours := self._group(theirs.columns)):
                self.groups.append(ours := ColumnGroup(theirs.columns, None))
            ours.summary = merge_summary(ours.summary, theirs.summary)
            ours.rows += theirs.rows
            ours.first_rows = (ours.first_rows + theirs.first_rows)[:_FIRST_ROWS_KEPT]

    def shrink(self, max_bytes: int, points_a_cluster: int = 0) -> Self:
        """Holds a stream's summaries to this size together, or to so many points for each cluster."""
        total = sum(group.rows for group in self.groups)
        for group in self.groups:
            allowed = max(
                max_bytes, 8 * points_a_cluster * group.summary.n_clusters * group.summary.width
            )
            group.summary.shrink(allowed * group.rows // total)
        return self

    def outvoted(self) -> list[Reject]:
        """Rejects for the rows whose columns differ from most rows'."""
        return [
            reject
            for group in self.groups
            if group is not self.majority
            for reject in _rejects(group, _difference(group.columns, self.majority.columns))
        ]

    def unusable(self) -> list[Reject]:
        """Rejects for a window's outvoted rows, and for all the others if none has any weight."""
        is_weightless = self.groups and not getattr(self.majority.summary, "has_weight", True)
        others = (
            _rejects(self.majority, "every weight in its window is zero") if is_weightless else []
        )
        return self.outvoted() + others

    def progress(self, step: Step[Any]) -> Progress:
        """Needs at least one used row."""
        return Progress(step, _names(self.majority.columns), self.rows)

    def advance(self, step: Step[Any]) -> Progress | Model:
        return self.progress(step).advance(self.majority.summary)

    def require_mostly_used(self) -> None:
        if not self.rows.read:
            raise InputError("the input has no rows")
        example = self.first_reason or "".join(reject.reason for reject in self.outvoted()[:1])
        self.rows.require_mostly_used(example)


def _rejects(group: ColumnGroup, reason: str) -> list[Reject]:
    rejects = [row._replace(reason=reason) for row in group.first_rows]
    if more := group.rows - len(rejects):
        rejects.append(Reject(f"{reason} ({more} more rows)", row_count=more))
    return rejects


def _names(columns: Columns) -> tuple[str, ...]:
    return default_names(columns) if isinstance(columns, int) else columns


def _difference(found: Columns, expected: Columns) -> str:
    ours, theirs = _names(expected), _names(found)
    if len(ours) != len(theirs):
        return wrong_width(len(theirs), len(ours))
    odd, usual = next(
        (pair for pair in zip(theirs, ours, strict=True) if pair[0] != pair[1]),
        ("no names", "names"),
    )
    return f"the row has {odd} where most have {usual}"
