"""Rewrites the tables of a Markdown page between their markers, and the plots beside it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks import plots
from benchmarks.findings import Findings, Plot, Table, Target
from benchmarks.sections import DEFAULT, ON_REQUEST

_TARGETS_HEADER = ("Section", "Target", "Measured", "Met")
_VERDICTS = {True: "yes", False: "**no**", None: "unknown"}


class Page:
    def __init__(self, path: Path) -> None:
        self._path = path

    def update(self, section: str, findings: Findings) -> str:
        """Writes nothing until the section has finished. Returns its tables, to be printed."""
        found = list(findings)
        tables = {t.name: _markdown(t.header, t.rows) for t in found if isinstance(t, Table)}
        targets = [
            (f"`{section}`", target.claim, target.measured, _VERDICTS[target.met])
            for target in found
            if isinstance(target, Target)
        ]
        text = self._path.read_text()
        for name, table in tables.items():
            before, _, after = _split(text, name)
            text = before + table + after
        self._path.write_text(_with_targets(text, section, targets) if targets else text)
        for plot in found:
            if isinstance(plot, Plot):
                plots.draw(plot, self._path.parent / "plots")
        return "\n".join([*tables.values(), *map(_line, targets)])


def _split(text: str, name: str) -> tuple[str, str, str]:
    """The text before a table, the table, and the text after it."""
    marked = re.search(rf"<!-- table {name} -->\n\n(.*?)\n<!-- end -->", text, re.DOTALL)
    if not marked:
        raise LookupError(f"the page has no marker for the table {name}")
    return text[: marked.start(1)], marked[1], text[marked.end(1) :]


def _with_targets(text: str, section: str, targets: Sequence[Sequence[str]]) -> str:
    """All sections share one table, in which the others' rows stay as they are."""
    before, table, after = _split(text, "targets")
    old = [line[2:-2].split(" | ") for line in table.splitlines()[2:]]
    rows = [*(row for row in old if row[0] != f"`{section}`"), *targets]
    ordered = [row for name in DEFAULT + ON_REQUEST for row in rows if row[0] == f"`{name}`"]
    return before + _markdown(_TARGETS_HEADER, ordered) + after


def _markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join([_line(header), "|---" * len(header) + "|", *map(_line, rows)]) + "\n"


def _line(cells: Sequence[object]) -> str:
    return "| " + " | ".join(str(cell).replace("|", "/") for cell in cells) + " |"
