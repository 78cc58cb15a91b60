"""`subflock inspect`"""

from argparse import Namespace
from typing import Any

from tqdm import tqdm

from subflock.cli import text
from subflock.cli.inspection import inspect
from subflock.models.errors import InputError
from subflock.wording import counted, printable

_COLUMNS_PRINTED = 50  # Of those used, and of the others.
_POLICIES = {
    "keep": "Rows with gaps are kept",
    "reject": "Rows with gaps are rejected; p3c keeps them by default",
}


def run(options: Namespace) -> None:
    found = inspect(options)
    if options.format == "json":
        print(text.as_json(found))
    else:
        print(_headline(found), _table(found["columns"]), sep="\n\n")
        used = [column for column in found["columns"] if column.get("used")]
        if any(column["gaps"] and "width" not in column for column in used):
            print(f"\n{_POLICIES[found['missing']]} (--missing).")
        for reason, count in list(found["reasons"].items())[:5]:
            print(f"{count:,} of these rows would be rejected: {printable(reason)}")
    if "error" in found:
        raise InputError(found["error"])


def _headline(found: dict[str, Any]) -> str:
    facts, rows = [found["format"]], found.get("estimated_rows")
    if "files" in found:
        facts += [counted(found["files"], "file"), tqdm.format_sizeof(found["bytes"], "B")]
    if rows:
        facts.append("about " * (rows != found["sampled"]) + counted(rows, "row"))
    return f"Format: {', '.join(facts)}\nFrom the first {counted(found['sampled'], 'row')}:"


def _table(columns: list[dict[str, Any]]) -> str:
    used, others = ([c for c in columns if c.get("used", False) is side] for side in (True, False))
    shown = {id(column) for column in used[:_COLUMNS_PRINTED] + others[:_COLUMNS_PRINTED]}
    rows = [("column", "use", "type", "gaps", "values")]
    rows += [_row(column) for column in columns if id(column) in shown]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if more := len(columns) - len(shown):
        lines.append(
            f"... and {more:,} more, which --format json lists. In all, {len(used):,} are used."
        )
    return "\n".join(lines)


def _row(column: dict[str, Any]) -> tuple[str, str, str, str, str]:
    use = {True: "used", False: f"left out: {column.get('reason')}", None: ""}[column.get("used")]
    kind = column["type"] + (f" of {column['width']}" if "width" in column else "")
    if "range" in column:
        low, high = (
            end if isinstance(end, str) else f"{end:.15g}" if end % 1 == 0 else f"{end:.5g}"
            for end in column["range"]
        )
        values = f"{low} to {high}" if column["range"][0] != column["range"][1] else f"always {low}"
    elif "example" in column:
        values = f"{column['distinct']:,} distinct, such as {column['example']!r}"
    else:
        values = ""
    name = column["name"] or "(unnamed)"
    return printable(name), use, kind, f"{column['gaps']:,}", printable(values)
