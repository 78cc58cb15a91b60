"""How stored values become bytes: files with a version and a checksum, and a runner's state."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import fastavro
import numpy as np
import orjson

from subflock.models.errors import InputError
from subflock.models.kernels.sparse import csr, is_sparse
from subflock.models.stored.codecs import ARRAY, Codec, record

Value = TypeVar("Value")
Chunks = Sequence[bytes | memoryview]

FORMAT_VERSION = 2
_VERSION_KEY = "subflock.format"
_CHECKSUM_KEY = "subflock.sha256"
_PART = "\0part"
_OBJECTS = "\0objects"
_SPARSE = "\0sparse"


def tree_schema(name: str) -> Any:
    """Of nested plain data as JSON, in which each array or run of bytes refers to one of `parts`."""
    parts = Codec(schema={"type": "array", "items": ["bytes", ARRAY.schema]})
    return record(dict, {"json": Codec(schema="bytes"), "parts": parts}, name).schema


_TREE = fastavro.parse_schema(tree_schema("state"))


def avro(schema: Any, datum: Any) -> bytes:
    fastavro.schemaless_writer(buffer := io.BytesIO(), schema, datum)
    return buffer.getvalue()


def tree_chunks(tree: Any) -> Iterator[bytes | memoryview]:
    """The tree in Avro. Arrays are not copied, since a checkpoint's can be most of the memory."""
    parts: list[Any] = []

    def stored(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {_OBJECTS: value.tolist()}
        if is_sparse(value):
            rows = csr(value)
            return {_SPARSE: [rows.data, rows.indices, rows.indptr, rows.shape]}
        if isinstance(value, np.ndarray | bytes):
            parts.append(value)
            return {_PART: len(parts) - 1}
        return value.item() if isinstance(value, np.generic) else str(value)

    yield avro("bytes", orjson.dumps(tree, stored, orjson.OPT_NON_STR_KEYS))
    for part in parts:
        # Each is a block of one item, followed by its branch of the union.
        yield avro("long", 1) + avro("long", int(isinstance(part, np.ndarray)))
        if isinstance(part, np.ndarray):
            part = np.asarray(part, part.dtype.newbyteorder("<"), order="C")  # noqa: PLW2901
            yield avro("string", part.dtype.str)
            yield avro({"type": "array", "items": "long"}, part.shape)
        data = memoryview(part if isinstance(part, bytes) else part.reshape(-1).view(np.uint8))
        yield from (avro("long", len(data)), data)
    yield avro("long", 0)


def tree_of(datum: dict[str, Any]) -> Any:
    """The tree that a record of `tree_schema` holds."""

    def restored(node: Any) -> Any:
        if isinstance(node, list):
            return [restored(item) for item in node]
        if not isinstance(node, dict):
            return node
        if _OBJECTS in node:
            return np.fromiter(restored(node[_OBJECTS]), object)
        if _SPARSE in node:
            *arrays, shape = restored(node[_SPARSE])
            return csr(tuple(arrays), shape=tuple(shape))
        if _PART in node:
            part, datum["parts"][node[_PART]] = datum["parts"][node[_PART]], None
            return part if isinstance(part, bytes) else ARRAY.decode(part)
        return {name: restored(value) for name, value in node.items()}

    return restored(orjson.loads(datum["json"]))


def dumps(codec: Codec, value: Any) -> bytes:
    """A value for a runner's state or shuffle: one byte of format version, then its tree."""
    return b"".join([bytes([FORMAT_VERSION]), *tree_chunks(codec.encode(value))])


def loads(codec: Codec, data: bytes) -> Any:
    stream = io.BytesIO(data)
    _require_known(stream.read(1)[0], "the runner's state")
    return codec.decode(tree_of(fastavro.schemaless_reader(stream, _TREE)))  # type: ignore[arg-type]


def write_file(target: str | os.PathLike[str] | BinaryIO, schema: Any, chunks: Chunks) -> None:
    """Writes an Avro file of one encoded record. A path is replaced whole or not at all."""
    if isinstance(target, str | os.PathLike):
        draft = Path(target).with_name(f".{Path(target).name}.draft")
        with draft.open("wb") as file:
            write_file(file, schema, chunks)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
        return
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _CHECKSUM_KEY: digest.hexdigest()}
    marker = digest.digest()[:16]  # Not random, so that equal records make equal files.
    fastavro.writer(header := io.BytesIO(), schema, [], metadata=metadata, sync_marker=marker)
    sizes = avro("long", 1) + avro("long", sum(map(len, chunks)))
    target.writelines([header.getvalue(), sizes, *chunks, marker])


def read_file(
    file: BinaryIO, name: str, kinds: Sequence[str], decode: Callable[[str, int, Any], Value]
) -> Value:
    """`decode(kind, version, record)`, for a file that holds one of the `kinds`."""
    try:
        reader = fastavro.block_reader(file)
        version = int(reader.metadata.get(_VERSION_KEY, 0))
        if not version:
            raise InputError(f"{name} is Avro, but was not saved by subflock")
        _require_known(version, name)
        kind = reader.writer_schema["name"].removeprefix("subflock.")  # type: ignore[call-overload,index]
        if kind not in kinds:
            raise InputError(f"{name} holds a {kind!r}, not one of: {', '.join(kinds)}")
        block: Any
        (block,) = reader
        if hashlib.sha256(block.bytes_.getvalue()).hexdigest() != reader.metadata[_CHECKSUM_KEY]:
            raise ValueError("its checksum does not match")
        (datum,) = block
        del block
        return decode(kind, version, datum)
    except InputError:
        raise
    except Exception as error:  # Damaged bytes can trip the decoder in any way.
        raise InputError(
            f"{name} is damaged, cut short or not saved by subflock: {error}"
        ) from None


def _require_known(version: int, name: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name} has format {version}, and this release reads up to {FORMAT_VERSION}: upgrade subflock"
        )
