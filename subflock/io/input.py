"""A job's input files, and the columns that are chosen for all of them."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from subflock.io.columns.choice import ColumnChoice, choose_layout
from subflock.io.columns.layout import Layout
from subflock.io.columns.values import flattened, is_list, whole
from subflock.io.formats.base import Chunk, Span
from subflock.io.formats.detect import open_reader
from subflock.io.formats.files import File, find_files, split, wrap_read_errors
from subflock.io.ownership import ANY_RESULT, contents
from subflock.io.survey import partitions_of, surveyed, with_partitions
from subflock.models.errors import InputError
from subflock.models.kernels.threads import run_ahead

MAX_PARTS = 256
# Summarizing less than this costs more in moving the summary than a second machine saves.
_PART_BYTES = 256 << 20
# The columns of an input up to this size are chosen from all its rows, before the job starts.
SURVEYED_BYTES = 32 << 20
_WIDEST_LIST_OF_TAGS = 16
_SURVEY_TABLE_BYTES = 8 << 20  # Of a larger input, the survey keeps rows that took about this much.


def _without_results(files: list[File]) -> list[File]:
    """Our own results and checkpoints are input only where nothing else is."""
    places = [split(file.path) for file in files]
    ours = {
        (folder, name)
        for folder in {folder for folder, name in places if ANY_RESULT.fullmatch(name)}
        for name in contents(folder)[0].files
    }
    for folder in (folder for folder, name in places if name == "checkpoint.avro"):
        if (folder, "lock") in places:
            ours |= {(folder, name) for name in ("checkpoint.avro", "delivered", "lock")}
    return [file for file, place in zip(files, places, strict=True) if place not in ours] or files


@dataclass(frozen=True)
class InputPreview:
    """Files, and the first rows of the first one that has any."""

    files: list[File]
    path: str
    format: str
    sample: Chunk
    estimated_rows: int | None
    is_whole: bool = False  # Whether the sample stands for all the rows.
    unsuited: dict[str, str] = field(default_factory=dict)  # Columns, each with the reason.

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    @classmethod
    def at(cls, pattern: str | os.PathLike[str]) -> "InputPreview":
        files = _without_results(find_files(pattern))
        for file in files:
            with wrap_read_errors(file.path):
                reader = open_reader(file.path)
                sample = with_partitions(reader.sample(), file.path)
                if not len(sample.table) and not sample.rejects:
                    continue  # Shards without rows are common; a later one will show the columns.
                rows = reader.estimate_rows(file.size)
            total = rows and rows * sum(other.size for other in files) // file.size
            shared = set.intersection(*({*partitions_of(each.path).items()} for each in files))
            unsuited = {name: "one folder for all files" for name, _ in sorted(shared, key=str)}
            is_whole = len(files) == 1 and rows == len(sample.table) + len(sample.rejects)
            return cls(files, file.path, reader.name, sample, total, is_whole, unsuited)
        raise InputError(f"{files[0].path if len(files) == 1 else pattern} has no rows")

    def choose_layout(
        self, choice: ColumnChoice, model_columns: tuple[str, ...] = (), *, timed: bool = False
    ) -> Layout:
        return choose_layout(
            self.sample,
            choice,
            model_columns=model_columns,
            timed=timed,
            is_whole=self.is_whole,
            unsuited=self.unsuited,
        )

    @property
    def has_embedding(self) -> bool:
        """Then no other column is used, whatever later rows hold."""
        first = flattened(self.sample.table)
        lists = (whole(column) for column in first.columns if is_list(column.type))
        return any(len(column.flatten()) > _WIDEST_LIST_OF_TAGS * len(first) for column in lists)

    def surveyed(self, most_bytes: float = SURVEYED_BYTES) -> "InputPreview":
        """With a sample from all the rows of all the files, unless they are larger than this."""
        if self.is_whole or self.size > most_bytes:
            return self

        def chunks() -> Iterator[Chunk]:
            for path in self.paths:
                with wrap_read_errors(path):
                    for chunk in run_ahead(open_reader(path).tasks(Span(), None)):
                        yield with_partitions(chunk, path)

        sample = surveyed(chunks(), min(1, _SURVEY_TABLE_BYTES / self.size))
        # A record that lacks a field has a gap there, but a table that lacks a column is at fault.
        first, is_table = flattened(self.sample.table), sample.delimiter or not sample.untyped
        lacking = set(sample.table.column_names) - set(first.column_names) if is_table else ()
        unsuited = self.unsuited | dict.fromkeys(sorted(lacking), "not in the first file")
        return replace(self, sample=sample, is_whole=True, unsuited=unsuited)


@dataclass(frozen=True, kw_only=True)
class Input(InputPreview):
    layout: Layout

    @property
    def natural_parts(self) -> int:
        return min(MAX_PARTS, math.ceil(self.size / _PART_BYTES))

    def describe(self) -> dict[str, Any]:
        """For `clusters.json`, from which `evaluate` and `report` find the rows again."""
        return {
            "inputs": self.paths,
            "left_out": self.layout.left_out,
            "missing": self.layout.gap_policy,
        }

    @classmethod
    def open(
        cls,
        pattern: str | os.PathLike[str],
        choice: ColumnChoice,
        model_columns: tuple[str, ...] = (),
        *,
        timed: bool = False,
        surveyed_bytes: float = SURVEYED_BYTES,
    ) -> "Input":
        """A larger input's columns are chosen from its first rows, and checked as it is read."""
        preview = InputPreview.at(pattern)
        are_named = choice.columns or {*model_columns} & {
            *flattened(preview.sample.table).column_names
        }
        if are_named or not (choice.vector_field or preview.has_embedding):
            preview = preview.surveyed(surveyed_bytes)
        with wrap_read_errors(preview.path):
            try:
                layout = preview.choose_layout(choice, model_columns, timed=timed)
            except InputError:  # What the first rows lack or leave open, later ones may show.
                preview = preview.surveyed(_PART_BYTES)
                layout = preview.choose_layout(choice, model_columns, timed=timed)
        return cls(**vars(preview), layout=layout)
