"""Kernels that find records and fields, and tell real quotes from stray ones.

A quoted field ends only at a quote before a delimiter or a line end, as in RFC 4180, and its record
must then have the table's number of fields. Any other quote is an ordinary character. What a record
is depends only on the bytes from its start on, so a file may be cut between any two records.
"""

import numpy as np

from subflock.models.kernels.compiling import kernel

MAX_RECORD_BYTES = 64 << 20
_MAX_QUOTED_BYTES = MAX_RECORD_BYTES // 2  # A quote that stays open longer is a stray one.
NONE = -1  # In place of a byte that a syntax does not have, or a place that was not found.
_UNDECIDED = -2  # The bytes that would tell have not been read yet.
# How a record is read. Any CSV parser reads a standard one as we do.
# With Python's own integers, numba would compile each kernel once for each.
STANDARD, _QUOTED, _QUOTED_IN_LINE, _UNQUOTED = np.arange(4)
_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE = b'\t\n\r "'

# Delimiter, quote, escape, comment mark and number of fields.
Marks = tuple[int, int, int, int, int]


@kernel
def count_line_ends(data: np.ndarray) -> int:
    count = np.int32(0)
    for at in range(len(data)):
        count = np.int32(count + np.int32((data[at] == 10) | (data[at] == 13)))
    return int(count)


@kernel
def scan(data: np.ndarray, marks: Marks, final: bool, found: np.ndarray) -> tuple[int, int]:
    """Fills `found` with starts, stops, field counts and readings. Also says where the rest starts."""
    delimiter, _, _, comment, expected = marks
    count = start = 0
    while start < len(data) and count < found.shape[1]:
        count, start = _scan_usual(data, start, marks, found, count)
        if start == len(data) or count == found.shape[1]:
            break
        reading = _QUOTED
        stop, fields, blank, standard, broken = _record(data, start, marks, reading)
        if stop == _UNDECIDED and not final:
            break
        if stop < 0 or (broken and not _is_one_row(data, start, stop, fields, marks)):
            reading = _QUOTED_IN_LINE
            stop, fields, blank, _, _ = _record(data, start, marks, reading)
            standard = False
        if stop < 0:
            break
        if expected not in (NONE, fields) and _record(data, start, marks, _UNQUOTED)[1] == expected:
            reading, fields, standard = _UNQUOTED, expected, False
        # Data can start with the comment mark too, but then has a record's fields. Between spaces
        # a remark's words would pass for fields, so there they must be mostly numbers.
        is_comment = data[start] == comment and (
            fields != expected
            or fields == 1
            or (
                delimiter == _SPACE
                and 2 * _numeric_fields(data, start, marks, fields).sum() < fields
            )
        )
        if not blank and not is_comment:
            found[0, count], found[1, count], found[2, count] = start, stop, fields
            found[3, count] = STANDARD if standard else reading
            count += 1
        start = stop + 1
    return count, start


@kernel
def _scan_usual(
    data: np.ndarray, start: int, marks: Marks, found: np.ndarray, count: int
) -> tuple[int, int]:
    """Takes lines quickly, up to the first whose quotes, spaces or comment mark need judging."""
    delimiter, quote, escape, comment, expected = marks
    at, fields, blank = start, 1, True
    while at < len(data) and count < found.shape[1] and delimiter != _SPACE:
        if not blank:
            skipped, delimiters = _skip_plain(data[at:], np.uint8(delimiter), np.uint8(quote))
            at, fields = at + skipped, fields + delimiters
        leap_at = min(at + 64, len(data))
        while at < leap_at:
            byte = data[np.uint64(at)]
            at += 1
            if byte in (_NEWLINE, _RETURN):
                if not blank:
                    if data[start] == comment or expected not in (NONE, fields):
                        return count, start
                    found[0, count], found[1, count] = start, at - 1
                    found[2, count], found[3, count] = fields, STANDARD
                    count += 1
                start, fields, blank = at, 1, True
                break
            if byte == quote:
                if at - 1 > start and data[at - 2] != delimiter:
                    return count, start
                while at < len(data) and data[np.uint64(at)] != quote:
                    if data[np.uint64(at)] in (_NEWLINE, _RETURN, escape):
                        return count, start
                    at, blank = at + 1, False
                at += 1
                if at >= len(data) or data[at] not in (_NEWLINE, _RETURN, delimiter):
                    return count, start
            elif byte == delimiter:
                fields += 1
            elif byte > _SPACE:
                blank = False
    return count, start


@kernel
def _record(
    data: np.ndarray, start: int, marks: Marks, reading: int
) -> tuple[int, int, bool, bool, bool]:
    """Its end and its fields, and whether it is blank, standard, and broken over lines."""
    delimiter, quote, _, _, expected = marks
    spaced = delimiter == _SPACE
    at, fields, blank, standard, broken = start, 0 if spaced else 1, True, True, False
    in_gap, in_label = True, False
    while at < len(data):
        if not blank and not spaced:
            skipped, delimiters = _skip_plain(data[at:], np.uint8(delimiter), np.uint8(quote))
            at, fields = at + skipped, fields + delimiters
        leap_at = min(at + 64, len(data))
        while at < leap_at:
            byte = data[np.uint64(at)]
            if byte in (_NEWLINE, _RETURN):
                return at, fields, blank, standard and not (spaced and (in_gap or in_label)), broken
            if spaced and not in_label:
                was_gap, in_gap = in_gap, _separates(byte, delimiter)
                standard &= byte != _TAB and not (was_gap and in_gap)
                if was_gap and not in_gap:
                    fields += 1
                    in_label = fields == expected > 1 and _is_letter(byte)
            if byte == delimiter:
                fields += not spaced
            elif byte == quote:
                close = NONE
                if reading != _UNQUOTED and not in_label and _starts_field(data, at, start, marks):
                    close, lines = _closing_quote(data, at, marks, reading)
                    if close < 0 and reading == _QUOTED:
                        return close, fields, blank, standard, broken
                    broken |= lines
                padded = (at > start and data[at - 1] == _SPACE) or data[close + 1] == _SPACE
                standard &= close >= 0 and not padded
                blank &= close == at + 1
                at = max(at, close)
            else:
                blank &= byte <= _SPACE
            at += 1
    return _UNDECIDED, fields, blank, standard, broken


@kernel
def _skip_plain(data: np.ndarray, delimiter: np.uint8, quote: np.uint8) -> tuple[int, int]:
    """Leaps, a vector register at a time, over bytes that can neither end a line nor open a quote."""
    skipped = delimiters = 0
    while skipped + 64 <= len(data):
        special = here = np.uint8(0)
        for at in range(64):
            byte = data[np.uint64(skipped + at)]
            special |= np.uint8((byte == 10) | (byte == 13) | (byte == quote))
            here = np.uint8(here + np.uint8(byte == delimiter))
        if special:
            break
        skipped, delimiters = skipped + 64, delimiters + int(here)
    return skipped, delimiters


@kernel
def _separates(byte: int, delimiter: int) -> bool:
    return byte == delimiter or (byte == _TAB and delimiter == _SPACE)


@kernel
def _ends_field(byte: int, delimiter: int) -> bool:
    return byte in (_NEWLINE, _RETURN) or _separates(byte, delimiter)


@kernel
def _starts_field(data: np.ndarray, at: int, start: int, marks: Marks) -> bool:
    while at > start and data[at - 1] == _SPACE != marks[0]:
        at -= 1
    return at == start or _separates(data[at - 1], marks[0])


@kernel
def _is_letter(byte: int) -> bool:
    """Between spaces, a last field that starts with one is a label, which may hold spaces."""
    return 97 <= (byte | 32) <= 122 or byte > 127


@kernel
def _closing_quote(data: np.ndarray, opening: int, marks: Marks, reading: int) -> tuple[int, bool]:
    """Where the field ends if it is a quoted one, and whether it holds a line end."""
    delimiter, quote, escape, _, _ = marks
    at, broken = opening + 1, False
    while at < min(len(data) - 1, opening + _MAX_QUOTED_BYTES):
        byte = data[np.uint64(at)]
        if byte in (_NEWLINE, _RETURN):
            if reading == _QUOTED_IN_LINE:
                return NONE, False
            broken = True
        elif byte in (quote, escape) and data[at + 1] in (quote, np.int64(byte)):
            at += 1
        elif byte == quote:
            after = at + 1
            while after < len(data) and data[after] == _SPACE != delimiter:
                after += 1
            if after == len(data):
                break
            return (at, broken) if _ends_field(data[after], delimiter) else (NONE, False)
        at += 1
    return _UNDECIDED if at < opening + _MAX_QUOTED_BYTES else NONE, False


@kernel
def _is_one_row(data: np.ndarray, start: int, stop: int, fields: int, marks: Marks) -> bool:
    """Whether lines that quotes join are one row.

    Two stray quotes in one column make valid CSV of all the rows between them. Then the last line
    is a whole row by itself, with its numbers where the first line or the one above has them.
    """
    if marks[4] not in (NONE, fields):
        return False
    last = _line_start(data, stop, start)
    if fields == 1 or _record(data, last, marks, _QUOTED_IN_LINE)[1] != fields:
        return True
    above = last - 1
    while data[above] in (_NEWLINE, _RETURN):
        above -= 1
    numeric = _numeric_fields(data, last, marks, fields)
    for line in (start, _line_start(data, above, start)):
        if _record(data, line, marks, _QUOTED_IN_LINE)[1] == fields:
            other = _numeric_fields(data, line, marks, fields)
            shared = either = 0
            for field in range(fields):
                shared += numeric[field] & other[field]
                either += numeric[field] | other[field]
            # The lines of a wrapped list of numbers are alike too, but end with the delimiter.
            wrapped = line != start and data[above] == marks[0]
            if not wrapped and (2 * shared > either or (not either and marks[0] == _TAB)):
                return False
    return True


@kernel
def _line_start(data: np.ndarray, at: int, start: int) -> int:
    while at > start and data[at - 1] not in (_NEWLINE, _RETURN):
        at -= 1
    return at


@kernel
def _numeric_fields(data: np.ndarray, at: int, marks: Marks, fields: int) -> np.ndarray:
    """Which fields of a line hold digits and no words."""
    numeric = np.zeros(fields, np.int64)
    for field in range(fields):
        first, stop, _, following = _field(data, at, marks, _QUOTED_IN_LINE)
        digits = letters = 0
        for place in range(first, stop):
            digits += 48 <= data[place] <= 57
            letters += 97 <= (data[place] | 32) <= 122 and (data[place] | 32) != 101
        numeric[field] = digits > 0 and letters == 0
        if data[following] in (_NEWLINE, _RETURN):
            break
        at = following + 1
    return numeric


@kernel
def _field(data: np.ndarray, at: int, marks: Marks, reading: int) -> tuple[int, int, bool, int]:
    """The bounds of its content, whether it is quoted, and the delimiter or line end after it."""
    delimiter, first = marks[0], at
    while delimiter == _SPACE and _separates(data[first], delimiter):
        at = first = first + 1
    while data[at] == _SPACE:
        at += 1
    close = NONE
    if data[at] == marks[1] and reading != _UNQUOTED:
        close = _closing_quote(data, at, marks, reading)[0]
    end = max(at, close)
    while not _ends_field(data[np.uint64(end)], delimiter):
        end += 1
    return (at + 1, close, True, end) if close >= 0 else (first, end, False, end)


@kernel
def standardize(data: np.ndarray, marks: Marks, records: np.ndarray, out: np.ndarray) -> int:
    """Writes records that `scan` found with RFC 4180's quoting. Returns how many bytes that took."""
    delimiter, quote, escape, _, expected = marks
    size = 0
    for record in range(records.shape[1]):
        at, fields, reading = records[0, record], records[2, record], records[3, record]
        for field in range(1, fields + 1):
            first, stop, quoted, at = _field(data, at, marks, reading)
            at += 1
            is_last = delimiter == _SPACE and field == expected > 1 and not quoted
            if is_last and _is_letter(data[first]):
                stop = records[1, record]
                while _separates(data[stop - 1], delimiter):
                    stop -= 1
            needs_quotes = quoted
            for place in range(first, stop):
                needs_quotes |= (data[place] == _QUOTE) | (data[place] == delimiter)
            out[size] = _QUOTE
            size += needs_quotes
            while first < stop:
                byte = data[first]
                if (
                    quoted
                    and byte in (quote, escape)
                    and data[first + 1] in (quote, np.int64(byte))
                ):
                    first += 1
                out[size] = out[size + 1] = data[first]
                size, first = size + 1 + (data[first] == _QUOTE), first + 1
            out[size] = _QUOTE
            size += needs_quotes
            out[size] = _NEWLINE if field == fields else delimiter
            size += 1
    return size
