"""Where each kind of a stream's lines goes."""

import re
from dataclasses import dataclass
from typing import Any

from subflock.io.brokers.addresses import is_broker
from subflock.io.folder import ResultFolder
from subflock.io.formats.files import absolute, resolved


def is_folder(location: str | None) -> bool:
    return location is not None and location != "-" and not is_broker(location)


@dataclass(frozen=True)
class Destinations:
    """Each is a folder, a topic or `-` for standard output."""

    output: str
    rejects: str | None = None
    labels: str | None = None
    events: str | None = None

    def of(self, name: str) -> str | None:
        """The place for a kind of line, or for a file of that kind. None is the log."""
        aside = self.rejects or (self.output if is_folder(self.output) else None)
        places = {"assignments": self.labels or self.output, "rejects": aside, "late": aside}
        places["events"] = self.events or self.output
        place = places.get(re.split(r"[-.]", name)[0], self.output)
        return resolved(absolute(place)) if place and is_folder(place) else place

    def places(self) -> list[str | None]:
        return list(dict.fromkeys(map(self.of, ("windows", "assignments", "rejects", "events"))))

    def folders(self, **role: Any) -> dict[str, ResultFolder]:
        main = self.of("windows")
        return {
            place: ResultFolder.at(place, beside=None if place == main else main, **role)
            for place in self.places()
            if place and is_folder(place)
        }
