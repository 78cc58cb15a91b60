"""The format of a saved model, and the migration of earlier formats."""

import io
import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from subflock.models.model import Limit, Model, RowCounts
from subflock.models.p3c.classifiers import Boxes, Classifier, Gaussians, Histogrammed
from subflock.models.p3c.fences import Fences
from subflock.models.p3c.model import P3CModel
from subflock.models.p3c.rules import Rule
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.profiles import Trait
from subflock.models.rphash.topics import Topic
from subflock.models.stored.codecs import (
    ARRAY,
    BOOLEAN,
    DOUBLE,
    LONG,
    STRING,
    Codec,
    numbers,
    optional,
    record,
    sequence,
)
from subflock.models.stored.container import avro, read_file, write_file
from subflock.models.summaries.supports import Interval

MODEL_FILE = "model.avro"

_LONGS = numbers("long", np.int64)
_DOUBLES = numbers("double", np.float64)
_COUNTS = {"type": "map", "values": "long"}
_RANGE = {"low": DOUBLE, "high": DOUBLE}

ROW_COUNTS = record(RowCounts, dict.fromkeys(["used", "rejected", "late", "skipped"], LONG))
_EVERY_MODEL = {
    "columns": sequence(STRING, tuple),
    "ids": _LONGS,
    "sizes": _LONGS,
    "rows": ROW_COUNTS._replace(schema=_COUNTS),
    "limits": sequence(record(Limit, {"column": STRING} | _RANGE, "limit"), tuple),
    "strict": BOOLEAN,
}


def _rphash_model(centers: np.ndarray, **fields: Any) -> RPHashModel:
    return RPHashModel(centers=centers.reshape(-1, len(fields["columns"])), **fields)


_TRAIT = record(Trait, {"column": LONG} | _RANGE | {"others": DOUBLE}, "trait")
RPHASH_FIELDS = _EVERY_MODEL | {
    "variant": STRING,
    "metric": STRING,
    "centers": numbers(_DOUBLES.schema, np.float64),
    "spread": _DOUBLES,
    "units": optional(_DOUBLES),
    "radii": _DOUBLES,
    "reaches": _DOUBLES,
    "noise": BOOLEAN,
    "confidence": optional(DOUBLE),
    "typical": sequence(sequence(Codec(schema=["long", "string"]))),
    "traits": sequence(sequence(_TRAIT)),
    "topics": sequence(
        record(Topic, dict.fromkeys(["keywords", "examples"], sequence(STRING)), "topic")
    ),
    "version": LONG,
    "next_id": LONG,
}

_CLASSIFIER_ARRAYS = {
    "histogrammed": (Histogrammed, "columns edges prior owners places tables"),
    "boxes": (Boxes, "columns low high"),
    "gaussians": (
        Gaussians,
        "columns weights means covariances outlier_means outlier_covariances cutoffs",
    ),
}
_CLASSIFIERS = {
    kind: record(cls, dict.fromkeys(names.split(), ARRAY))
    for kind, (cls, names) in _CLASSIFIER_ARRAYS.items()
}


def _classifier_data(classifier: Classifier) -> dict[str, Any]:
    (kind,) = (kind for kind, (cls, _) in _CLASSIFIER_ARRAYS.items() if type(classifier) is cls)
    return {"kind": kind, "arrays": _CLASSIFIERS[kind].encode(classifier)}


_ARRAYS = Codec(schema={"type": "map", "values": ARRAY.schema})
_INTERVALS = sequence(record(Interval, {"column": LONG} | _RANGE, "interval"), tuple)
_RULE = {"intervals": _INTERVALS, "precision": DOUBLE, "coverage": DOUBLE, "allows_gaps": BOOLEAN}
_P3C_FIELDS = {
    "variant": STRING,
    "rules": sequence(record(Rule, _RULE, "rule"), tuple),
    "order": _LONGS,
    "constant": _LONGS,
    "statistics": Codec(schema=_COUNTS),
    "fences": record(Fences, {"low": _DOUBLES, "high": _DOUBLES, "allowed": LONG}, "fences"),
    "classifier": Codec(
        _classifier_data,
        lambda data: _CLASSIFIERS[data["kind"]].decode(data["arrays"]),
        record(dict, {"kind": STRING, "arrays": _ARRAYS}, "classifier").schema,
    ),
}

MODELS = {
    "rphash": record(_rphash_model, RPHASH_FIELDS, "rphash"),
    "p3c": record(P3CModel, _EVERY_MODEL | _P3C_FIELDS, "p3c"),
}


def _migrated(kind: str, version: int, data: dict[str, Any]) -> Model:
    if version < 2:
        data |= {"limits": [], "strict": False, "topics": []}
        if kind == "p3c":
            data["classifier"] = {"kind": data["classifier_kind"], "arrays": data["classifier"]}
    return MODELS[kind].decode(data)


def write_model(model: Model, target: str | os.PathLike[str] | BinaryIO) -> None:
    codec = MODELS[model.algorithm]
    write_file(target, codec.schema, [avro(codec.schema, codec.encode(model))])


def read_model(file: BinaryIO, name: str) -> Model:
    return read_file(file, name, list(MODELS), _migrated)


def load(source: str | os.PathLike[str] | BinaryIO) -> Model:
    """Opens a saved model of either algorithm, from this release or an earlier one.

    Args:
        source: A local file, the folder of a run, or an open binary file.

    Raises:
        InputError: If the file is damaged, is no model, or comes from a later release.

    Example:
        >>> subflock.load("segments").assign(frame)
    """
    if not isinstance(source, str | os.PathLike):
        return read_model(source, "the model")
    path = Path(source) / MODEL_FILE if Path(source).is_dir() else Path(source)
    with path.open("rb") as file:
        return read_model(file, str(path))


MODEL_BYTES = Codec(Model.to_bytes, lambda data: load(io.BytesIO(data)))
