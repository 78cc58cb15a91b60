"""The one owner of a result folder.

A run removes only what an earlier run of ours is known to have written there, and only once its
own result is whole. The history of a live or checkpointed stream is never removed.
"""

import os
import re
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import orjson

from subflock.io.formats import files
from subflock.io.formats.writers import json_line
from subflock.io.ownership import (
    CLUSTERS_FILE,
    MANIFEST,
    MANIFEST_FILE,
    REPORT_FILE,
    STREAM_FILE,
    UNNAMED_RUN,
    Manifest,
    contents,
    read_manifest,
)
from subflock.models.errors import InputError
from subflock.wording import listed


def new_run() -> str:
    return uuid.uuid4().hex[:12]


@dataclass(frozen=True)
class ResultFolder:
    """A folder as one run writes to it. See `Manifest` for `is_history` and `beside`."""

    path: str
    run: str = field(default_factory=new_run)
    is_history: bool = False
    beside: str | None = None
    manifest_file: str = MANIFEST_FILE

    @classmethod
    def at(cls, location: str, **role: Any) -> "ResultFolder":
        path = files.absolute(location)
        if files.is_local(path) and Path(path).exists() and not Path(path).is_dir():
            raise InputError(f"{location} is a file; the output must be a folder")
        return cls(path, **role)

    @property
    def staging(self) -> str:
        return self.file(f".staging-{self.run}")

    def file(self, name: str) -> str:
        return files.join(self.path, name)

    def contents(self) -> Manifest:
        return contents(self.path, self.manifest_file)[0]

    def claim(self, needed: str, inputs: Collection[str] = (), next_sequence: int = 0) -> None:
        """Refuses a folder in which this run would harm something.

        Args:
            needed: A pattern for the names that the run may write.
            inputs: The files that it reads.
            next_sequence: For a stream that resumes, the number of its next file.
        """
        self._finish_moving_in()
        earlier, others = contents(self.path, self.manifest_file)
        if taken := list(filter(re.compile(needed).fullmatch, others)):
            raise InputError(
                f"{self.path} has {listed(taken)}, which is not known to be a result of subflock "
                "and would be in the way; move it, or write elsewhere"
            )
        if earlier.run == self.run:
            numbers = (re.fullmatch(STREAM_FILE, name) for name in earlier.files)
            if any(int(found["sequence"] or -1) >= next_sequence for found in numbers if found):
                raise InputError(
                    f"{self.path} has windows that the checkpoint does not know of; give a new folder"
                )
        elif earlier.is_history and not self._repeats_an_earlier_replay(earlier, inputs):
            raise InputError(
                f"{self.path} holds the history of another stream, which is never replaced; "
                "give a new folder, or that stream's own --checkpoint"
            )
        elif earlier.files.keys() - {REPORT_FILE} and earlier.beside != self.beside:
            raise InputError(f"{self.path} holds the results of another run; give a new folder")
        elif read := [path for path in inputs if self._holds(path, earlier)]:
            raise InputError(f"the input {read[0]} would be replaced; give another output folder")

    def _holds(self, path: str, earlier: Manifest) -> bool:
        folder, name = files.split(files.resolved(path))
        return name in earlier.files and folder == files.resolved(self.path)

    def _repeats_an_earlier_replay(self, earlier: Manifest, inputs: Collection[str]) -> bool:
        """With no manifest, a replay may have had a checkpoint. The same files make it anew."""
        is_replay = earlier.run == UNNAMED_RUN and CLUSTERS_FILE in earlier.files
        is_same = is_replay and self.description().get("inputs") == list(inputs)
        return is_same and not self.is_history and not files.exists(self.file(MANIFEST_FILE))

    def new_draft(self) -> str:
        return files.join(self.staging, uuid.uuid4().hex)

    def draft(self, content: bytes) -> str:
        with files.create(path := self.new_draft()) as file:
            file.write(content)
            if files.is_local(path):  # A checkpoint may soon say that it was delivered.
                file.flush()
                os.fsync(file.fileno())
        return path

    def is_published(self) -> bool:
        """Whether this run's result is in place. It finishes a publishing that was cut short."""
        return self._finish_moving_in().run == self.run

    def publish(self, drafts: Mapping[str, str], inputs: Collection[str] = ()) -> None:
        """Replaces the earlier result by these drafts. It can be tried again after any failure."""
        if not self.is_published():
            self.claim("|".join(map(re.escape, drafts)), inputs)  # Files may have come since.
            sizes = files.listing(self.staging)
            names = {name: files.split(draft)[1] for name, draft in drafts.items()}
            own = {name: sizes[draft] for name, draft in names.items()}
            # From this write on the new result stands, and whoever comes next moves it in.
            self._write(
                Manifest(self.run, self.is_history, self.beside, own, names, self.contents().files)
            )
            self._finish_moving_in()
        self.discard_drafts()

    def _finish_moving_in(self) -> Manifest:
        path = self.file(self.manifest_file)
        manifest = read_manifest(path) if files.exists(path) else Manifest()
        if not manifest.drafts and not manifest.replaced:
            return manifest
        owner, present = replace(self, run=manifest.run), files.listing(self.path)
        staged = files.listing(owner.staging)
        left = {name: draft for name, draft in manifest.drafts.items() if draft in staged}
        # A folder without clusters.json shows that it is not whole, so that goes first.
        for name in sorted(manifest.replaced, key=lambda name: name != CLUSTERS_FILE):
            is_new = name in manifest.drafts and name not in left
            if not is_new and present.get(name) == manifest.replaced[name]:
                files.remove(self.file(name))
        self.move_in({name: files.join(owner.staging, draft) for name, draft in left.items()})
        owner._write(manifest := replace(manifest, drafts={}, replaced={}))
        owner.discard_drafts()
        return manifest

    def _write(self, manifest: Manifest) -> None:
        self.move_in({self.manifest_file: self.draft(json_line(MANIFEST.encode(manifest)))})

    def append(self, drafts: Mapping[str, str]) -> None:
        """Adds to a stream's history. Its first files replace an earlier result."""
        if not files.exists(self.file(MANIFEST_FILE)) and self.contents().run == self.run:
            self.mark_as_history()
        self.move_in(drafts) if self.is_published() else self.publish(drafts)
        self.discard_drafts()

    def mark_as_history(self) -> None:
        """For a stream that adds its files one by one, to a folder with nothing to replace."""
        if not files.exists(self.file(self.manifest_file)):
            self._write(Manifest(self.run, is_history=True, beside=self.beside))

    def move_in(self, drafts: Mapping[str, str]) -> None:
        """Gives drafts their names, `clusters.json` last."""
        for name in sorted(drafts, key=lambda name: name == CLUSTERS_FILE):
            files.rename(drafts[name], self.file(name))

    def discard_drafts(self) -> None:
        files.remove_tree(self.staging)

    def tidy(self) -> None:
        """After a failure, leaves one whole result: the old one, or the new one if it stands."""
        self._finish_moving_in()
        self.discard_drafts()

    def shards(self, kind: str) -> list[str]:
        """The names of our files of this kind, in order."""
        return [name for name in self.contents().files if name.startswith(f"{kind}-")]

    def runs(self) -> list["ResultFolder"]:
        """This folder if it holds a finished run, or else those directly in it that do."""
        if files.exists(self.file(CLUSTERS_FILE)):
            return [self]
        found = files.matching(self.path, f"*/{CLUSTERS_FILE}")
        return [ResultFolder(files.split(file.path)[0]) for file in sorted(found)]

    def description(self) -> dict[str, Any]:
        if not files.exists(path := self.file(CLUSTERS_FILE)):
            raise InputError(
                f"{self.path} has no {CLUSTERS_FILE}; give the folder of a finished run"
            )
        with files.wrap_read_errors(path):
            description = orjson.loads(files.read_bytes(path))
            if not {"rows", "columns", "clusters"} <= description.keys():
                raise InputError("subflock did not write this file")
        return description


@contextmanager
def tidied_on_failure(
    folders: Collection[ResultFolder], has_stopped: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """A job that may still be running elsewhere keeps its drafts."""
    new = [Path(f.path) for f in folders if files.is_local(f.path) and not Path(f.path).exists()]
    try:
        yield
    except BaseException:
        with suppress(OSError):
            for folder in folders if has_stopped() else ():
                folder.tidy()
            for path in new:
                path.rmdir()
        raise


@contextmanager
def new_file(location: str) -> Iterator[Any]:
    """Opens a file of made-up data. It replaces an earlier one of ours, and nobody else's."""
    path, name = files.split(files.absolute(location))
    folder = ResultFolder(path, manifest_file=f".{name}.subflock")
    folder.claim(re.escape(name))
    with tidied_on_failure([folder]):
        with files.create(draft := folder.new_draft()) as file:
            yield file
        folder.publish({name: draft})
