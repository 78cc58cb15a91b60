import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import numpy as np
import pytest

from subflock.io.columns.choice import ColumnChoice
from subflock.io.decoding import Decoder
from subflock.io.formats.messages import MessageFormat, Messages
from subflock.transforms import Block

VECTOR = {"name": "v", "type": {"type": "array", "items": "float"}}
SCHEMA = {
    "type": "record",
    "name": "r",
    "fields": [{"name": "body", "type": {"type": "record", "name": "b", "fields": [VECTOR]}}],
}
ROWS = np.arange(30, dtype=np.float32).reshape(10, 3)


def avro(row):
    fastavro.schemaless_writer(buffer := io.BytesIO(), SCHEMA, {"body": {"v": row.tolist()}})
    return buffer.getvalue()


def framed(row, schema=7):
    return b"\0" + schema.to_bytes(4, "big") + avro(row)


def decoded(message_format, values, **choice):
    batch = Messages(
        "topic/0", values, 100 + np.arange(len(values)), np.zeros(len(values), np.int64)
    )
    *rejects, block = Decoder(message_format, ColumnChoice(**choice)).blocks([batch])
    assert isinstance(block, Block)
    assert np.array_equal(block.values, ROWS)
    return {reject.row - 100: reject.reason for reject in rejects}


@pytest.fixture
def registry():
    """Answers as Confluent's REST API does, after failing once."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["Authorization"]))
            self.send_response(
                503 if len(requests) == 1 else 200 if self.path == "/schemas/ids/7" else 404
            )
            self.end_headers()
            self.wfile.write(json.dumps({"schema": json.dumps(SCHEMA)}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_raw_floats():
    reasons = decoded(
        MessageFormat("float32"), [b"\0" * 24, b"", b"abcde", *(row.tobytes() for row in ROWS)]
    )
    assert [reasons[row] for row in range(3)] == [
        "the row has 6 values where 3 are expected",
        "the message is empty",
        "5 bytes are no whole number of float32 values",
    ]


def test_plain_avro_rejects_a_confluent_header_and_reaches_nested_fields(tmp_path):
    (tmp_path / "s.avsc").write_text(json.dumps(SCHEMA))
    message_format = MessageFormat.of("avro", str(tmp_path / "s.avsc"), None, None)
    reasons = decoded(
        message_format, [framed(ROWS[0]), b"\x7f", *map(avro, ROWS)], vector_field="body.v"
    )
    assert "bytes are left" in reasons[0]
    assert "does not fit" in reasons[1]


def test_confluent_avro_waits_for_the_registry_and_asks_once_for_each_schema(registry, tmp_path):
    (tmp_path / "k").write_text("basic.auth.user.info = me:secret\n")
    message_format = MessageFormat.of("confluent", None, registry[0], str(tmp_path / "k"))
    reasons = decoded(message_format, [*map(framed, ROWS), framed(ROWS[0], 8), avro(ROWS[0])])
    assert reasons == {
        10: "the registry has no Avro schema 8",
        11: "the message lacks Confluent's 5-byte header",
    }
    assert registry[1] == [(f"/schemas/ids/{number}", "Basic bWU6c2VjcmV0") for number in (7, 7, 8)]
    assert "secret" not in repr(message_format)


def test_an_oversized_or_deeply_nested_message_is_rejected():
    odd = [b" " * (17 << 20), b'{"a":' * 100 + b"1" + b"}" * 100]
    reasons = decoded(MessageFormat(), [*odd, *(json.dumps(row).encode() for row in ROWS.tolist())])
    assert reasons == {0: "the message is over 16 MB", 1: "fields are nested more than 64 deep"}
