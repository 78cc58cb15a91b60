"""What each column of a sample is for: an id, a time, a label, a counter or a measurement."""

import difflib
import fnmatch
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subflock.io.columns import names
from subflock.io.columns.kinds import Kind, kind_of
from subflock.io.columns.numbers import numbers
from subflock.io.columns.values import flattened, is_number, is_text, most_match, whole
from subflock.io.columns.vectors import is_packed, packed_type, usual_length, vectors
from subflock.io.formats.base import MIXED, SAMPLE_ROWS, Chunk
from subflock.models.errors import InputError
from subflock.models.model import is_positional

RARE_SHARE = 0.01
RARE = f"in under {RARE_SHARE:.0%} of rows"
_ROWS_THAT_SHOW_A_PATTERN = 10


class ColumnClassifier:
    """Answers questions about a sample's columns.

    Args:
        sample: Some rows.
        is_whole: Whether they stand for all the rows, so that a column with no values is empty.
        by_name_only: Whether to give answers that any other sample of the same rows would give.
    """

    def __init__(self, sample: Chunk, *, is_whole: bool, by_name_only: bool = False) -> None:
        table = flattened(sample.table)
        self.columns = dict(zip(table.column_names, map(whole, table.columns), strict=True))
        self._is_whole, self._by_name_only = is_whole, by_name_only
        self._stored_as_text = {
            field.name
            for field in ([] if sample.untyped else table.schema)
            if is_text(field.type) and field.type != MIXED
        }
        self._words = {name: names.words(name) for name in self.columns}
        self._index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        self._parsed: dict[str, np.ndarray] = {}
        self._envelope = names.in_envelope(self.columns)
        self.kinds = {name: self._kind(name) for name in self.columns}

    def _kind(self, name: str) -> Kind:
        column = self.columns[name]
        if is_number(column.type) and not self._is_whole:
            return Kind.NUMBER  # Later rows may have values, if these have none.
        kind = kind_of(column)
        is_named_vector = kind in (Kind.TEXT, Kind.OTHER) and names.VECTOR.fullmatch(
            self._words[name]
        )
        is_varied = is_named_vector and is_packed(column) and 2 * len(column.unique()) > len(column)
        return Kind.VECTOR if is_varied else kind

    def existing(self, name: str) -> str:
        if f"{name}.values" in self.columns:  # Spark's vectors.
            return f"{name}.values"
        if name not in self.columns:
            close = difflib.get_close_matches(name, self.columns, 1)
            known = ", ".join(list(self.columns)[:12])
            hint = f"did you mean {close[0]!r}?" if close else f"there are: {known}"
            raise InputError(f"there is no column {name!r}; {hint}")
        return name

    def matching(self, patterns: Sequence[str]) -> list[str]:
        found: list[str] = []
        for pattern in patterns:
            if pattern in self.columns:
                found.append(pattern)
            else:
                found += fnmatch.filter(self.columns, pattern) or [self.existing(pattern)]
        return list(dict.fromkeys(found))

    def holding(self, model_columns: tuple[str, ...]) -> list[str]:
        """The columns that a model was fitted on; none if they can only be matched by position."""
        stems = [
            name if name in self.columns else re.sub(r"\[\d+\]$", "", name)
            for name in model_columns
        ]
        held = list(dict.fromkeys(stems))
        if set(held) <= set(self.columns):
            return held
        unnamed = Kind.VECTOR in self.kinds.values() or is_positional(tuple(self.columns))
        if unnamed or is_positional(model_columns):
            return []
        return [self.existing(name) for name in held]

    def width(self, name: str, *, is_vector: bool) -> int | None:
        """The length that most of a vector column's values have."""
        kind, column = self.kinds[name], self.columns[name]
        if not is_vector and kind in (Kind.NUMBER, Kind.EMPTY):
            return None
        if is_packed(column) and (is_vector or kind in (Kind.VECTOR, Kind.UNREAD)):
            if (stored := packed_type(column.drop_null())) != "float32":
                raise InputError(
                    f"the bytes in {name!r} look like {stored or 'no floats'}, and only "
                    "little-endian float32 is read; save the vectors so, or as lists"
                )
        elif not is_vector and kind is not Kind.VECTOR:
            example = next((value for value in column[:SAMPLE_ROWS].to_pylist() if value), "")
            raise InputError(
                f"the column {name!r} holds {kind.value}, such as {example!r:.60}, and cannot be "
                "clustered; mend it, or leave it out with --exclude"
            )
        _, lengths, faults, *_ = vectors(column)
        usable = np.delete(lengths, list(faults))
        if 2 * np.count_nonzero(usable) <= len(faults) or not usable.any():
            cause = next(iter(faults.values()), "is always empty")
            raise InputError(f"{name or 'the row'} {cause}")
        return usual_length(usable)

    def id_field(self) -> str | None:
        ids = [name for name in self.columns if self._is_id(name)]
        return min(
            ids, key=lambda name: (name in self._envelope, name.lower() != "id"), default=None
        )

    def time_field(self) -> str | None:
        """A column named `time` that is neither large nor in order holds durations."""
        times = [name for name in self.columns if self._is_time(name)]
        named = [
            name
            for name, kind in self.kinds.items()
            if names.EVENT_TIME.fullmatch(self._words[name].removesuffix(" date"))
            and (kind is not Kind.NUMBER or name in times or _is_ordered(self._numbers(name)))
        ]
        # Of one time in several units, the coarsest.
        found = [name for name in named if not re.search("[un]s$", name)] or named or times
        if len(found) > 1:
            raise InputError(
                f"the time could be {' or '.join(found)}; choose one with --time_field"
            )
        return found[0] if found else None

    def reasons_to_leave_out(self, settled: dict[str, str]) -> dict[str, str]:
        """A column that looks like numbers and cannot be read stays in, so that `width` names it."""
        reasons = {name: self.reason(name) for name in self.columns if name not in settled}
        open_ = [name for name, reason in reasons.items() if not reason]
        widths = {
            name: self.width(name, is_vector=True) or 0
            for name in open_
            if self.kinds[name] is Kind.VECTOR
        }
        # Beside an embedding, short lists are tags or coordinates.
        arrays = [name for name, width in widths.items() if 8 * width > max(8, *widths.values())]
        if len(arrays) > 1:
            raise InputError(
                f"the vector could be {' or '.join(map(repr, arrays))}; choose one with --vector_field"
            )
        if arrays:
            reasons |= {name: "beside a vector" for name in open_ if name not in arrays}
        return settled | {name: reason for name, reason in reasons.items() if reason}

    def reason(self, name: str) -> str | None:
        """Why the column is no feature, if it is none."""
        kind, words = self.kinds[name], self._words[name]
        if name in self._envelope:
            return "in the envelope"
        if kind not in (Kind.NUMBER, Kind.VECTOR, Kind.UNREAD):
            return kind.value
        if self._is_id(name):
            return "an id"
        if self._is_time(name):
            return Kind.TIME.value
        if names.LABEL.fullmatch(words):
            return "a label"
        if kind is not Kind.NUMBER:
            return None
        column = self.columns[name]
        if self._is_whole and len(self._numbers(name)) < RARE_SHARE * len(column):
            return RARE if len(self._numbers(name)) else Kind.EMPTY.value
        is_text_by_type = name in self._stored_as_text and most_match(column, r"^\d+$")
        if is_text_by_type and (self._by_name_only or _are_codes(column)):
            return Kind.TEXT.value
        if names.BOOKKEEPING.fullmatch(words) and self._is_whole_numbers(name):
            return "a counter or a version"
        is_index = names.INDEX.fullmatch(words) or self._counts_rows(name)
        return "a row counter" if is_index else "the index" if name in self._index else None

    def _numbers(self, name: str) -> np.ndarray:
        if name not in self._parsed:
            values = numbers(self.columns[name])[0]
            self._parsed[name] = values[np.isfinite(values)]
        return self._parsed[name]

    def _is_whole_numbers(self, name: str) -> bool:
        return not (self._numbers(name) % 1).any()

    def _is_id(self, name: str) -> bool:
        """An "index" with decimals is a measurement, whatever its name."""
        kind, words = self.kinds[name], self._words[name]
        if names.ID.fullmatch(words):
            return kind is not Kind.VECTOR and (
                kind is not Kind.NUMBER or self._is_whole_numbers(name)
            )
        if kind is not Kind.NUMBER or self._by_name_only or not names.LIKE_AN_ID.fullmatch(words):
            return False
        values = self._numbers(name)
        are_distinct = len(np.unique(values)) == len(values) >= _ROWS_THAT_SHOW_A_PATTERN
        return are_distinct and self._is_whole_numbers(name)

    def _is_time(self, name: str) -> bool:
        """A "response time" is a measurement, unless it is large enough to count from 1970."""
        if self.kinds[name] is Kind.NUMBER and names.TIME.fullmatch(words := self._words[name]):
            values = np.abs(self._numbers(name))
            values = values[values > 0]  # Zero stands for "never".
            are_spreadsheet_days = ((values > 30_000) & (values < 60_000)).all()
            is_date = are_spreadsheet_days and re.search("(date|created|updated|at)$", words)
            return bool(len(values) and ((values > 1e8).all() or is_date))
        return self.kinds[name] is Kind.TIME

    def _counts_rows(self, name: str) -> bool:
        """A counter may start again in each file, so its first rows are judged too."""
        if self._by_name_only:
            return False
        values = self._numbers(name)
        if len(values) < _ROWS_THAT_SHOW_A_PATTERN or (values % 1).any():
            return False
        # Rows lost from the sample leave holes in a counter, but few.
        return any(
            steps.min() > 0 and np.mean(steps == steps.min()) > 0.9
            for steps in (np.diff(np.sort(rows)) for rows in (values, values[:SAMPLE_ROWS]))
        )


def _is_ordered(values: np.ndarray) -> bool:
    """Whether they go one way, from each to the next or on the whole."""
    if len(values) < _ROWS_THAT_SHOW_A_PATTERN:
        return True
    steps = np.diff(values)
    if min(np.mean(steps > 0), np.mean(steps < 0)) < 0.2:
        return True
    return bool(abs(np.corrcoef(values.argsort(), np.arange(len(values)))[0, 1]) > 0.7)


def _are_codes(column: pa.Array) -> bool:
    """Whether digits stored as text are all of one length, as postal codes are, or start with 0."""
    shortest, longest = (end.as_py() for end in pc.min_max(pc.binary_length(column)).values())
    has_zeros = pc.any(pc.match_substring_regex(column, r"^0\d")).as_py()
    return bool(shortest == longest or has_zeros)
