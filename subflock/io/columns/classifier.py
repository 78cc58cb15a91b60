"""What each column of a sample is for: an id, a time, a label, a counter or a measurement."""

import difflib
import fnmatch
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from subflock.io.columns.kinds import Kind, kind_of
from subflock.io.columns.values import (
    flattened,
    is_text,
    numbers,
    usual_length,
    vectors,
)
from subflock.io.formats.base import MIXED, Chunk
from subflock.models.errors import InputError
from subflock.models.model import is_positional

_ID = re.compile(
    r"(?i:(.*[_ .-])?(id|uuid|guid)|key|index|idx|row(_?(num(ber)?|names?))?)|.*[a-z](Id|ID)"
)
_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")
_LABEL = re.compile(r"labels?|class|target|cluster", re.IGNORECASE)
_TIME = re.compile(
    r"(?i:(.*[_ .-])?(time|timestamp|ts|date|datetime|epoch|created|updated)(_[mun]?s)?|.*_at)"
    r"|.*[a-z](Time|At|Date)"
)


class ColumnClassifier:
    """Answers questions about the sample's columns."""

    def __init__(self, columns: dict[str, pa.Array], sample: Chunk, by_name_only: bool) -> None:
        self._columns, self._by_name_only = columns, by_name_only
        self._decimal_comma = sample.decimal_comma
        fields = [] if sample.untyped else flattened(sample.table).schema
        self._stored_as_text = {
            field.name for field in fields if is_text(field.type) and field.type != MIXED
        }
        self._kinds = {
            name: kind_of(column, decimal_comma=sample.decimal_comma)
            for name, column in columns.items()
        }

    def existing(self, name: str) -> str:
        if name not in self._columns:
            close = difflib.get_close_matches(name, self._columns, 1)
            hint = (
                f"did you mean {close[0]!r}?"
                if close
                else f"there are: {', '.join(list(self._columns)[:12])}"
            )
            raise InputError(f"there is no column {name!r}; {hint}")
        return name

    def matching(self, patterns: Sequence[str]) -> list[str]:
        found = [
            name
            for pattern in patterns
            for name in (
                [pattern]
                if pattern in self._columns
                else fnmatch.filter(self._columns, pattern) or [self.existing(pattern)]
            )
        ]
        return list(dict.fromkeys(found))

    def holding(self, model_columns: tuple[str, ...]) -> list[str]:
        """The columns that a model was fitted on; none if they can only be matched by position."""
        stems = [
            name if name in self._columns else re.sub(r"\[\d+\]$", "", name)
            for name in model_columns
        ]
        names = list(dict.fromkeys(stems))
        if set(names) <= set(self._columns):
            return names
        unnamed = Kind.VECTOR in self._kinds.values() or is_positional(tuple(self._columns))
        return (
            []
            if unnamed or is_positional(model_columns)
            else [self.existing(name) for name in names]
        )

    def width(self, name: str, *, is_vector: bool) -> int | None:
        """The length that most of a vector column's values have."""
        if not is_vector and self._kinds[name] in (Kind.NUMBER, Kind.EMPTY):
            return None
        if not is_vector and self._kinds[name] is not Kind.VECTOR:
            raise InputError(
                f"the column {name!r} holds {self._kinds[name].value}, which cannot be clustered"
            )
        _, lengths, faults = vectors(self._columns[name])
        usable = np.delete(lengths, list(faults))
        if not usable.any():
            raise InputError(
                f"{name or 'the row'} {next(iter(faults.values()), 'is always empty')}"
            )
        return usual_length(usable)

    def id_field(self) -> str | None:
        ids = [name for name in self._columns if self._is_id(name)]
        return min(ids, key=lambda name: name.lower() != "id", default=None)

    def time_field(self) -> str | None:
        for names in (
            [
                name
                for name in self._columns
                if name.lower() in ("time", "timestamp", "event_time", "ts")
            ],
            [name for name in self._columns if self._is_time(name)],
        ):
            if len(names) > 1:
                raise InputError(
                    f"the time could be {' or '.join(names)}; choose one with --time_field"
                )
            if names:
                return names[0]
        return None

    def reasons_to_leave_out(self, settled: dict[str, str]) -> dict[str, str]:
        open_ = [name for name in self._columns if name not in settled]
        arrays = [name for name in open_ if self._kinds[name] is Kind.VECTOR]
        if len(arrays) > 1:
            # Beside an embedding, short lists are tags or coordinates.
            widths = {name: self.width(name, is_vector=True) for name in arrays}
            arrays = [
                name
                for name in arrays
                if 8 * (widths[name] or 0) > max(w or 0 for w in widths.values())
            ]
        if len(arrays) > 1:
            raise InputError(
                f"the vector could be {' or '.join(map(repr, arrays))}; choose one with --vector_field"
            )
        reasons = {
            name: self._reason(name) or ("beside a vector" if arrays else None)
            for name in open_
            if name not in arrays
        }
        return settled | {name: reason for name, reason in reasons.items() if reason}

    def _reason(self, name: str) -> str | None:
        if self._kinds[name] not in (Kind.NUMBER, Kind.VECTOR):
            return self._kinds[name].value
        if self._kinds[name] is Kind.NUMBER and name in self._stored_as_text:
            return Kind.TEXT.value
        if self._is_id(name):
            return "an id"
        if self._is_time(name):
            return Kind.TIME.value
        if _LABEL.fullmatch(name):
            return "a label"
        return "a row counter" if _INDEX.fullmatch(name) or self._counts_rows(name) else None

    def _numbers(self, name: str) -> np.ndarray:
        values = numbers(self._columns[name], decimal_comma=self._decimal_comma)[0]
        return values[np.isfinite(values)]

    def _is_id(self, name: str) -> bool:
        """An "index" with decimals is a measurement, whatever its name."""
        if not _ID.fullmatch(name) or self._kinds[name] is Kind.VECTOR:
            return False
        return (
            self._by_name_only
            or self._kinds[name] is not Kind.NUMBER
            or not (self._numbers(name) % 1).any()
        )

    def _is_time(self, name: str) -> bool:
        """A "response time" is a measurement, unless it is large enough to count from 1970."""
        if self._kinds[name] is Kind.NUMBER and _TIME.fullmatch(name):
            values = np.abs(self._numbers(name))
            spreadsheet_days = (values > 30_000) & (values < 60_000)
            return bool(
                (values > 1e8).all() or (spreadsheet_days.all() and "time" not in name.lower())
            )
        return self._kinds[name] is Kind.TIME

    def _counts_rows(self, name: str) -> bool:
        if self._by_name_only or self._kinds[name] is not Kind.NUMBER:
            return False
        values = self._numbers(name)
        if len(values) < 10 or (values % 1).any():
            return False
        steps = np.diff(np.sort(values))
        # Rows lost from the sample leave holes in a counter, but few.
        return bool(steps.min() > 0 and np.mean(steps == steps.min()) > 0.9)
