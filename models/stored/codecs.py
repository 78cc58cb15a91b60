"""The building blocks from which each stored format is declared."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np


def _same(value: Any) -> Any:
    return value


class Codec(NamedTuple):
    """Turns a value into plain data and back. Only the formats of models need the Avro `schema`."""

    encode: Callable[[Any], Any] = _same
    decode: Callable[[Any], Any] = _same
    schema: Any = None


PLAIN = Codec()  # Whatever JSON can hold, with arrays and bytes anywhere in it.
LONG = Codec(int, schema="long")
DOUBLE = Codec(float, schema="double")
STRING = Codec(schema="string")
BOOLEAN = Codec(bool, schema="boolean")


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.encode(value),
        lambda data: None if data is None else codec.decode(data),
        ["null", codec.schema],
    )


def sequence(item: Codec, into: Callable[[Any], Any] = list) -> Codec:
    return Codec(
        lambda values: [item.encode(value) for value in values],
        lambda data: into(map(item.decode, data)),
        {"type": "array", "items": item.schema},
    )


def numbers(schema: Any, dtype: type) -> Codec:
    """A numpy array as an Avro array of these items."""
    array = {"type": "array", "items": schema}
    return Codec(np.ndarray.tolist, lambda data: np.array(data, dtype), array)


def tuple_of(*items: Codec) -> Codec:
    return Codec(
        lambda values: [item.encode(value) for item, value in zip(items, values, strict=True)],
        lambda data: tuple(item.decode(part) for item, part in zip(items, data, strict=True)),
    )


def mapping(values: Codec) -> Codec:
    """A dict as a list of pairs, so that its keys need not be text."""
    pairs = sequence(tuple_of(PLAIN, values), dict)
    return Codec(lambda found: pairs.encode(found.items()), pairs.decode)


def one_of(**kinds: tuple[type, Codec]) -> Codec:
    """A value of one of several classes, stored under that class's declared name."""
    names = {cls: name for name, (cls, _) in kinds.items()}
    return Codec(
        lambda value: [names[type(value)], kinds[names[type(value)]][1].encode(value)],
        lambda data: kinds[data[0]][1].decode(data[1]),
    )


def record(
    build: Callable[..., Any],
    fields: Mapping[str, Codec],
    name: str = "",
    attributes: Mapping[str, str] | None = None,
) -> Codec:
    """An object as its declared fields.

    Args:
        build: Makes the object from keyword arguments.
        fields: By their stored names, which never change.
        name: Of the Avro record.
        attributes: The Python name of each field whose stored name differs from it.
    """
    listed = [(key, (attributes or {}).get(key, key), codec) for key, codec in fields.items()]
    schema = [{"name": key, "type": codec.schema} for key, codec in fields.items()]
    return Codec(
        lambda value: {key: codec.encode(attrgetter(own)(value)) for key, own, codec in listed},
        lambda data: build(**{own: codec.decode(data[key]) for key, own, codec in listed}),
        {"type": "record", "name": f"subflock.{name}", "fields": schema},
    )


def plain(names: str) -> dict[str, Codec]:
    """Fields that are stored as they are."""
    return dict.fromkeys(names.split(), PLAIN)


def _array_data(array: np.ndarray) -> dict[str, Any]:
    portable = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return {"type": portable.dtype.str, "shape": list(array.shape), "data": portable.tobytes()}


ARRAY = Codec(
    _array_data,
    lambda data: np.frombuffer(data["data"], data["type"]).reshape(data["shape"]).copy(),
    record(
        dict, {"type": STRING, "shape": sequence(LONG), "data": Codec(schema="bytes")}, "array"
    ).schema,
)
