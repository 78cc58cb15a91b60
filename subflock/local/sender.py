"""Sends a local stream's files to folders, topics and the terminal."""

import sys
from collections import defaultdict

from subflock.io.brokers.addresses import is_broker
from subflock.io.brokers.clients import open_publisher
from subflock.io.formats.files import remove, write_whole
from subflock.io.ownership import STREAM_NAMES
from subflock.pipelines.settings import StreamJob


class Sender:
    """A live or checkpointed stream adds to its folders as it goes. A plain replay stages its files,
    and replaces the earlier result only at its end."""

    def __init__(self, job: StreamJob, run: str, next_sequence: int) -> None:
        self._destinations = job.destinations
        self._inputs = job.replay.paths if job.replay else []
        is_history = bool(job.checkpoint) or not job.replay
        self.folders = job.destinations.folders(run=run, is_history=is_history)
        for folder in self.folders.values():
            folder.claim(STREAM_NAMES, self._inputs, next_sequence)
        self._drafts: dict[str, dict[str, str]] = defaultdict(dict)
        self._publishers = {
            place: open_publisher(place, job.kafka_config)
            for place in job.destinations.places()
            if place and is_broker(place)
        }

    def send(self, files: dict[str, bytes]) -> None:
        """Returns only when all of them have been delivered."""
        for name, content in files.items():
            place = self._destinations.of(name)
            if place in self.folders:
                if outdated := self._drafts[place].get(name):
                    remove(outdated)
                self._drafts[place][name] = self.folders[place].draft(content)
            elif place in self._publishers:
                self._publishers[place].publish_lines(content.splitlines())
            else:
                write_whole(sys.stdout if place else sys.stderr, content)
        for place, folder in self.folders.items():
            if folder.is_history and (drafts := self._drafts.pop(place, None)):
                folder.append(drafts)

    def finish(self, *, is_whole: bool) -> None:
        """A replay that was stopped, or used few of its rows, replaces no earlier result."""
        staged = {place: folder for place, folder in self.folders.items() if not folder.is_history}
        replaces = any(folder.contents().files for folder in staged.values())
        for place, folder in staged.items():
            if is_whole or not replaces:
                folder.publish(self._drafts[place], self._inputs)
            folder.discard_drafts()
