"""Beam coders for what the transforms put out. Each encodes a declared format, and no class."""

from typing import Any

import numpy as np
from apache_beam import coders

from subflock.io.stored import BLOCK
from subflock.models.block import Block, LateRow, Reject, SkippedRows
from subflock.models.labels import Assignment, LabelledBlock
from subflock.models.p3c.model import P3CModel
from subflock.models.rphash.model import RPHashModel
from subflock.models.stored.codecs import PLAIN, Codec, optional, record
from subflock.models.stored.container import dumps, loads
from subflock.models.stored.models import MODEL_BYTES
from subflock.models.stored.state import ACCUMULATOR, RPHASH_MODEL

_MASKED = Codec(
    lambda array: [np.ma.getdata(array), np.ma.is_masked(array)],
    lambda data: np.ma.masked_all_like(data[0]) if data[1] else data[0],
)
_LABELS = {"block": BLOCK, "clusters": _MASKED, "scores": _MASKED, "version": PLAIN}
_FORMATS = {
    "block": BLOCK,
    "labelled block": record(LabelledBlock, _LABELS),
    "rphash": RPHASH_MODEL,
    "p3c": MODEL_BYTES,
    "accumulator": optional(ACCUMULATOR),
}


class StoredCoder(coders.Coder):
    """Encodes values in the named format, behind that format's version."""

    name = ""

    def __init__(self, name: str = "") -> None:
        self.name = name or self.name

    def encode(self, value: Any) -> bytes:
        return dumps(_FORMATS[self.name], value)

    def decode(self, encoded: bytes) -> Any:
        return loads(_FORMATS[self.name], encoded)

    @classmethod
    def from_type_hint(cls, typehint: Any, registry: Any) -> "StoredCoder":
        return cls(_NAMES[typehint])


class _RowRecordCoder(coders.Coder):
    """A reject or an assignment as its kind and its fields, which may hold any element of the user's."""

    _KINDS = (Reject, LateRow, SkippedRows, Assignment)  # Their places are stored.

    def encode(self, value: Any) -> bytes:
        return _FIELDS.encode((self._KINDS.index(type(value)), *value))

    def decode(self, encoded: bytes) -> Any:
        kind, *fields = _FIELDS.decode(encoded)
        return self._KINDS[kind](*fields)


_FIELDS = coders.FastPrimitivesCoder()
_NAMES = {Block: "block", LabelledBlock: "labelled block", RPHashModel: "rphash", P3CModel: "p3c"}
for _type in _NAMES:
    coders.registry.register_coder(_type, StoredCoder)
for _record in (Reject, Assignment):
    coders.registry.register_coder(_record, _RowRecordCoder)
