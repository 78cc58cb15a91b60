"""A run's folder. Files are written aside and moved in together, so a failed run changes nothing."""

import os
import re
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from subflock.io.formats.files import (
    absolute,
    create,
    exists,
    filesystems,
    is_local,
    join,
    matching,
    open_raw,
    remove_tree,
    wrap_read_errors,
)
from subflock.io.formats.writers import json_line
from subflock.models.block import Reject
from subflock.models.errors import InputError
from subflock.models.loading import MODEL_FILE
from subflock.models.model import Model

CLUSTERS_FILE = "clusters.json"
REPORT_FILE = "report.html"
_REASONS_KEPT = 50
_SHARD = re.compile(
    r"(assignments|rejects|late|windows)-\d[\w.-]*\.(parquet|avro|csv|jsonl)|model-.*-[0-9a-f]{12}\.avro"
)


def reject_line(reject: Reject) -> bytes:
    return json_line({name: value for name, value in reject._asdict().items() if value is not None})


def count_reason(tally: Counter[str], reason: str) -> None:
    """Counts reasons that differ only in the offending value as one."""
    kind = re.sub(r"""(['"]).*\1""", "...", reason)
    tally[kind if kind in tally or len(tally) < _REASONS_KEPT else "other reasons"] += 1


@dataclass(frozen=True)
class ResultFolder:
    path: str
    run: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    @classmethod
    def at(cls, location: str) -> "ResultFolder":
        path = absolute(location)
        if is_local(path) and Path(path).exists() and not Path(path).is_dir():
            raise InputError(f"{location} is a file; the output must be a folder")
        return cls(path)

    @property
    def staging(self) -> str:
        return self.file(f".staging-{self.run}")

    def file(self, name: str) -> str:
        return join(self.path, name)

    def new_draft(self) -> str:
        return join(self.staging, uuid.uuid4().hex)

    def draft(self, content: bytes) -> str:
        with create(path := self.new_draft()) as file:
            file.write(content)
            if is_local(path):  # A checkpoint may soon say that it was delivered.
                file.flush()
                os.fsync(file.fileno())
        return path

    def draft_model(self, model: Model, description: dict[str, Any]) -> dict[str, str]:
        return {
            MODEL_FILE: self.draft(model.to_bytes()),
            CLUSTERS_FILE: self.draft(json_line(description)),
        }

    def shards(self, kind: str = "") -> list[str]:
        """The names of this kind of file, in order."""
        return [name for name in self._find(f"{kind}*") if _SHARD.fullmatch(name)]

    def _find(self, glob: str) -> list[str]:
        """Paths from the folder on, in order."""
        if is_local(self.path):
            return sorted(
                path.relative_to(self.path).as_posix() for path in Path(self.path).glob(glob)
            )
        return sorted(file.path[len(self.path) :].lstrip("/") for file in matching(self.file(glob)))

    def remove(self, names: list[str]) -> None:
        if not is_local(self.path):
            filesystems().delete([path for path in map(self.file, names) if exists(path)])
            return
        for name in names:  # Beam's local filesystem would read a bracket in the path as a glob.
            Path(self.path, name).unlink(missing_ok=True)

    def clear(self) -> None:
        """Removes an earlier result, and nothing else. Without `clusters.json` none is complete."""
        self.remove([CLUSTERS_FILE, MODEL_FILE, REPORT_FILE, *self.shards()])

    def move_in(self, drafts: dict[str, str]) -> None:
        """Gives drafts their names, `clusters.json` last."""
        for name in sorted(drafts, key=lambda name: name == CLUSTERS_FILE):
            filesystems().rename([drafts[name]], [self.file(name)])

    def discard_drafts(self) -> None:
        remove_tree(self.staging)

    @contextmanager
    def cleaned_up_on_failure(self) -> Iterator[None]:
        is_new = is_local(self.path) and not Path(self.path).exists()
        try:
            yield
        except BaseException:
            self.discard_drafts()
            if is_new:
                with suppress(OSError):
                    Path(self.path).rmdir()
            raise

    def runs(self) -> list["ResultFolder"]:
        """This folder if it holds a finished run, or else those directly in it that do."""
        if exists(self.file(CLUSTERS_FILE)):
            return [self]
        found = self._find(f"*/{CLUSTERS_FILE}")
        return [ResultFolder(self.file(path.partition("/")[0])) for path in found]

    def description(self) -> dict[str, Any]:
        if not exists(self.file(CLUSTERS_FILE)):
            raise InputError(
                f"{self.path} has no {CLUSTERS_FILE}; give the folder of a finished run"
            )
        with wrap_read_errors(path := self.file(CLUSTERS_FILE)), open_raw(path) as file:
            description = orjson.loads(file.read())
            if not {"rows", "columns", "clusters"} <= description.keys():
                raise InputError("subflock did not write this file")
        return description
