"""Gives keys that were tracked apart the ids and versions of one stream."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from subflock.models.rphash.model import RPHashModel
from subflock.models.stream.keys import Key
from subflock.models.tracking.tracker import Numbering

_FIELDS_WITH_IDS = ("cluster", "from", "into")


@dataclass
class KeyIds:
    """The stream's id for each of a key's own, and the numbering as of the key's last rows."""

    ids: dict[int, int]
    numbering: Numbering


@dataclass
class Renumbering:
    """Ids below `first_id` are a warm start's, and stay as they are."""

    numbering: Numbering
    first_id: int
    by_key: dict[Key, KeyIds] = field(default_factory=dict)

    @classmethod
    def after(cls, warm_start: RPHashModel | None) -> Self:
        numbering = Numbering(warm_start.next_id, warm_start.version) if warm_start else Numbering()
        return cls(numbering, numbering.next_id)

    def renumbered(self, key: Key, model: RPHashModel) -> RPHashModel:
        """Models must come in the order of their windows."""
        known = self.by_key.get(key) or KeyIds({}, self.numbering)
        ids, living = dict(known.ids), model.ids.tolist()
        for new in sorted(id_ for id_ in living if id_ >= self.first_id and id_ not in ids):
            ids[new] = self.numbering.next_id
            self.numbering.next_id += 1
        has_rows = model.rows.read > 0
        self.numbering.version += has_rows and model.is_latest
        numbering = replace(self.numbering) if has_rows else known.numbering
        if model.is_latest and (living or has_rows):
            self.by_key[key] = KeyIds({id_: ids.get(id_, id_) for id_ in living}, numbering)
        elif model.is_latest:
            self.by_key.pop(key, None)
        events = tuple(
            {
                name: ids.get(value, value) if name in _FIELDS_WITH_IDS else value
                for name, value in event.items()
            }
            for event in model.events
        )
        renamed = np.array([ids.get(id_, id_) for id_ in living], np.int64)
        return replace(
            model, ids=renamed, events=events, next_id=numbering.next_id, version=numbering.version
        )
