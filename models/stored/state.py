"""The formats of what a stream remembers, in a checkpoint or in a runner's state."""

from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import orjson

from subflock.models.block import LateRow, Reject
from subflock.models.rphash.buckets import Buckets
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.published import HeavyBuckets
from subflock.models.rphash.reservoir import Reservoir, SparseReservoir
from subflock.models.rphash.settings import RPHashSettings
from subflock.models.rphash.sketch import AdaptiveSketch
from subflock.models.steps import ColumnGroup, PassAccumulator
from subflock.models.stored.codecs import (
    PLAIN,
    Codec,
    mapping,
    one_of,
    optional,
    plain,
    record,
    sequence,
    tuple_of,
)
from subflock.models.stored.models import MODEL_BYTES, RPHASH_FIELDS
from subflock.models.summaries.moments import Moments
from subflock.models.tracking.keyed import KeyedTrackers, TrackingSettings
from subflock.models.tracking.memory import Memory
from subflock.models.tracking.tracker import Numbering, Tracker
from subflock.models.tracking.tracks import Tracks

# As bytes, which a thousand keys' states share in memory. Format 1 had lists.
_packed_names = lru_cache(maxsize=16)(orjson.dumps)
_unpacked_names = lru_cache(maxsize=16)(orjson.loads)


def _columns(data: Any) -> Any:
    data = _unpacked_names(data) if isinstance(data, bytes) else data
    return tuple(data) if isinstance(data, list) else data


COLUMNS = Codec(_packed_names, _columns)
_UNBOUNDED = Codec(np.asarray, float)  # JSON has no infinity.

_REJECT = plain("reason file row id record row_count")
REJECT = one_of(
    rejected=(Reject, record(Reject, _REJECT)), late=(LateRow, record(LateRow, _REJECT))
)
CANDIDATES = record(Candidates, plain("points weights counts ids moved homes texts"))


def _summary(cls: type, state: dict[str, Codec]) -> tuple[type, Codec]:
    """Its capacity is not stored, so a summary that was shrunk comes back with room to merge."""

    def build(n_clusters: int, width: int, seed: int, **fields: Any) -> Any:
        summary = cls(n_clusters, width, seed)
        for path, value in fields.items():
            *parents, name = path.split(".")
            setattr(reduce(getattr, parents, summary), name, value)
        return summary

    return cls, record(build, plain("n_clusters width seed") | state)


_BUCKETS = {"buckets": record(Buckets, plain("means weights counts"))}
_SAMPLE = plain(
    "sample.rows sample.weights sample.priorities sample.buckets sample.ids sample.texts"
)
_TOTALS = {"rows_seen": PLAIN, "moments": optional(record(Moments, plain("weights means scatter")))}
_RESERVOIR = {
    "threshold": _UNBOUNDED,
    "parts": sequence(tuple_of(CANDIDATES, PLAIN)),
    "usual_rows": PLAIN,
}
_SPARSE = {"sparse": optional(_summary(SparseReservoir, _RESERVOIR | _TOTALS)[1])}
# The adaptive sketch's anchors are left out, and chosen again when it needs them.
_ADAPTIVE = _BUCKETS | _SAMPLE | _TOTALS | _SPARSE | {"waiting": sequence(CANDIDATES)}
_SUMMARY = one_of(
    adaptive=_summary(AdaptiveSketch, _ADAPTIVE),
    reservoir=_summary(Reservoir, _RESERVOIR | _TOTALS),
    paper=_summary(HeavyBuckets, _BUCKETS | plain("table keys")),
)
_GROUP = record(
    ColumnGroup,
    {"columns": COLUMNS, "summary": _SUMMARY, "rows": PLAIN, "first_rows": sequence(REJECT)},
)
ACCUMULATOR = record(PassAccumulator, {"groups": sequence(_GROUP)} | plain("rejected first_reason"))

_SETTINGS = record(RPHashSettings, plain("n_clusters variant metric scale noise refine seed"))
_CORESET = record(
    Coreset,
    {"settings": _SETTINGS, "candidates": CANDIDATES, "columns": COLUMNS}
    | plain("units rows usual_rows usual"),
)
# A model as transforms pass it on. Arrays stay arrays, which is far quicker than lists of numbers.
_PASSED_ON = {"coreset": optional(_CORESET), "events": sequence(PLAIN, tuple), "columns": COLUMNS}
RPHASH_MODEL = record(
    RPHashModel, RPHASH_FIELDS | _PASSED_ON | plain("is_latest is_first takes_usual centers spread")
)


def _latest(data: Any) -> RPHashModel:
    """Format 1 kept a tracker's latest model as a model file."""
    return (MODEL_BYTES if isinstance(data, bytes) else RPHASH_MODEL).decode(data)


_MEMORY = record(Memory, plain("points owners times ranks texts is_usual"))
_TRACKS = "ids centers radii reaches heard_at masses windows rates variances surging clearances"
_TRACKER = plain("half_life time units rows_seen has_baseline searched_at lone_radius") | {
    "columns": COLUMNS,
    "tracks": record(
        Tracks,
        plain(_TRACKS) | plain("born_at takes_usual"),
        attributes={"heard_at": "last_seen_at", "clearances": "neighbour_distances"},
    ),
    "memory": _MEMORY,
    "latest": optional(RPHASH_MODEL._replace(decode=_latest)),
}
NUMBERING = record(Numbering, plain("next_id version"))


def trackers_codec(settings: TrackingSettings) -> Codec:
    """Of `KeyedTrackers`. The settings are the job's, and are not stored."""
    fields = {"trackers": mapping(record(Tracker, _TRACKER)), "numbering": NUMBERING}
    return record(partial(KeyedTrackers, settings), fields | plain("warm_until time"))
