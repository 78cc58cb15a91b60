"""A job's input files, and the columns that a look at their first rows chooses."""

import math
import os
from dataclasses import dataclass
from typing import Any

from subflock.io.columns.choice import ColumnChoice, choose_layout
from subflock.io.columns.layout import Layout
from subflock.io.formats.base import Chunk
from subflock.io.formats.detect import open_reader
from subflock.io.formats.files import File, find_files, split, wrap_read_errors
from subflock.io.ownership import ANY_RESULT, contents
from subflock.models.errors import InputError

MAX_PARTS = 256
# Summarizing less than this costs more in moving the summary than a second machine saves.
_PART_BYTES = 256 << 20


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
    slow: bool
    sample: Chunk
    estimated_rows: int | None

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
                sample = reader.sample()
                if not len(sample.table) and not sample.rejects:
                    continue  # Shards without rows are common; a later one will show the columns.
                rows = reader.estimate_rows(file.size)
            total = rows and rows * sum(other.size for other in files) // file.size
            return cls(files, file.path, reader.name, reader.slow, sample, total)
        raise InputError(f"{files[0].path if len(files) == 1 else pattern} has no rows")


@dataclass(frozen=True)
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
    ) -> "Input":
        preview = InputPreview.at(pattern)
        with wrap_read_errors(preview.path):
            layout = choose_layout(preview.sample, choice, model_columns=model_columns, timed=timed)
        return cls(**vars(preview), layout=layout)
