"""A stream's messages, decoded into the same tables that files give."""

import io
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import fastavro
import numpy as np
import orjson
import pyarrow as pa

from subflock.io.formats.base import BARE, Chunk, Wanted
from subflock.io.formats.files import absolute, open_raw, wrap_read_errors
from subflock.io.formats.records import chunk_of, parse_json
from subflock.io.formats.settings_file import read_settings
from subflock.models.block import Reject
from subflock.models.errors import InputError, require_choice

MAX_MESSAGE_BYTES = 16 << 20
_SCHEMAS_KEPT = 1000
_log = logging.getLogger("subflock")


class Messages(NamedTuple):
    """From one partition, in order. `stamps` are the broker's times, in microseconds."""

    partition: str
    values: Sequence[bytes]
    offsets: np.ndarray
    stamps: np.ndarray


class RegistryError(InputError):
    """No fault of the message, so the stream stops rather than reject it."""


@dataclass
class MessageFormat:
    """It holds the path of the settings file and never its content, so it can go in a job graph."""

    name: str = "json"
    schema: Any = None
    registry: str | None = None
    settings_file: str | None = None
    _schemas: dict[int, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, name: str, schema_file: str | None, registry: str | None, settings_file: str | None
    ) -> "MessageFormat":
        require_choice("the message format", name, ("json", "avro", "confluent", "float32"))
        if (name == "avro") != bool(schema_file) or (name == "confluent") != bool(registry):
            raise InputError(
                "--message_format avro goes with --schema, and confluent with --schema_registry"
            )
        if registry and ("@" in registry or not registry.startswith(("http://", "https://"))):
            raise InputError(
                "--schema_registry is an http(s) URL; put basic.auth.user.info in --kafka_config"
            )
        schema = None
        if schema_file:
            with wrap_read_errors(path := absolute(schema_file)), open_raw(path) as file:
                schema = fastavro.parse_schema(parse_json(file.read()))
        return cls(name, schema, registry, settings_file and absolute(settings_file))

    def decode(self, values: Sequence[bytes], wanted: Wanted | None) -> Chunk:
        """The chunk's rows are positions among the values."""
        if self.name == "float32":
            return _float32_chunk(values)
        return chunk_of([self._record(value) for value in values], range(len(values)), wanted)

    def _record(self, value: bytes) -> Any:
        try:
            if fault := _size_fault(len(value)):
                raise InputError(fault)
            if self.name == "json":
                return parse_json(value)
            if self.name == "avro":
                return _read_avro(value, self.schema)
            if len(value) < 5 or value[0]:
                raise InputError("the message lacks Confluent's 5-byte header")
            return _read_avro(value[5:], self._registered(int.from_bytes(value[1:5], "big")))
        except RegistryError:
            raise
        except InputError as error:
            return error

    def _registered(self, number: int) -> Any:
        if number not in self._schemas:
            if len(self._schemas) >= _SCHEMAS_KEPT:
                self._schemas.clear()
            self._schemas[number] = self._fetch_schema(number)
        if self._schemas[number] is None:
            raise InputError(f"the registry has no Avro schema {number}")
        return self._schemas[number]

    def _fetch_schema(self, number: int) -> Any:
        entry = self._get(f"schemas/ids/{number}")
        named: dict[str, Any] = {}

        def parsed(entry: dict[str, Any]) -> Any:
            for other in entry.get("references", ()):
                path = f"subjects/{other['subject']}/versions/{other['version']}"
                parsed(self._get(path) or {"schema": '"null"'})
            return fastavro.parse_schema(orjson.loads(entry["schema"]), named)

        return parsed(entry) if entry and entry.get("schemaType", "AVRO") == "AVRO" else None

    def _get(self, path: str) -> Any:
        """Waits out an outage."""
        import requests  # Slow to load.

        login = read_settings(self.settings_file).get("basic.auth.user.info", "")
        user, _, password = login.partition(":")
        url = f"{(self.registry or '').rstrip('/')}/{path}"
        while True:
            try:
                reply = requests.get(url, auth=(user, password) if user else None, timeout=10)
                if reply.status_code in (401, 403):
                    raise RegistryError(
                        "the schema registry refused us; set basic.auth.user.info in --kafka_config"
                    )
                if reply.status_code == 404:
                    return None
                reply.raise_for_status()
                return reply.json()
            except requests.RequestException as error:
                cause = type(error).__name__
                _log.warning("waiting for the schema registry at %s (%s)", self.registry, cause)
                time.sleep(2)


def _float32_chunk(values: Sequence[bytes]) -> Chunk:
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    bad = np.flatnonzero((sizes % 4 > 0) | (sizes == 0) | (sizes > MAX_MESSAGE_BYTES)).tolist()
    rejects = []
    for row in bad:
        uneven = f"{sizes[row]} bytes are no whole number of float32 values"
        rejects.append(Reject(_size_fault(sizes[row]) or uneven, row=row))
    rows = np.delete(np.arange(len(values)), bad)
    data = b"".join([values[row] for row in rows.tolist()] if bad else values)
    starts = np.r_[0, np.cumsum(sizes[rows] // 4)]
    vectors = pa.LargeListArray.from_arrays(starts, np.frombuffer(data, "<f4"))
    return Chunk(pa.table({BARE: vectors}), rows, rejects)


def _size_fault(size: int) -> str | None:
    if size > MAX_MESSAGE_BYTES:
        return f"the message is over {MAX_MESSAGE_BYTES >> 20} MB"
    return None if size else "the message is empty"


def _read_avro(data: bytes, schema: Any) -> Any:
    stream = io.BytesIO(data)
    try:
        record = fastavro.schemaless_reader(stream, schema)
    except Exception as error:  # Other bytes can trip the decoder in any way.
        raise InputError(
            f"the message does not fit the Avro schema ({type(error).__name__})"
        ) from None
    if left := len(data) - stream.tell():
        raise InputError(
            f"{left} bytes are left after the Avro record; is it --message_format confluent?"
        )
    return record
