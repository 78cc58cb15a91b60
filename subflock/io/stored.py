"""The stored formats of blocks and layouts, which need Arrow."""

import pyarrow as pa

from subflock.io.columns.layout import Layout
from subflock.io.columns.values import whole
from subflock.models.block import Block
from subflock.models.stored.codecs import Codec, optional, plain, record
from subflock.models.stored.state import COLUMNS


def _arrow_bytes(table: pa.Table) -> bytes:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue().to_pybytes()


TABLE = Codec(_arrow_bytes, lambda data: pa.ipc.open_stream(data).read_all())
_IDS = Codec(
    lambda ids: TABLE.encode(pa.table([ids], ["id"])), lambda data: whole(TABLE.decode(data)[0])
)
BLOCK = record(
    Block,
    plain("values weights file rows times keys typical beyond_limits texts")
    | {"columns": COLUMNS, "ids": optional(_IDS), "extras": optional(TABLE)},
)
LAYOUT = record(
    Layout,
    plain("features id_field whole_ids weight_field time_field time_unit key_field")
    | plain("text_field embed")
    | plain("kept typical left_out decimal_comma is_mark_open expects_few_gaps ignored"),
)
