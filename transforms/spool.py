"""Decodes slow formats once, into temporary Arrow files, for jobs of several passes."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import apache_beam as beam
import orjson
import pyarrow as pa

from subflock.io.columns.layout import Layout
from subflock.io.columns.values import whole
from subflock.io.formats.base import BARE, vectors_table
from subflock.io.formats.files import create, is_local, join, open_raw
from subflock.io.parts import Decoded, FilePart, Part
from subflock.models.block import Block, Reject

# Their workers share the launcher's disk.
ONE_MACHINE_RUNNERS = ("Direct", "FnApi", "Prism")


class Spool(beam.PTransform):
    """`PCollection[Part]` to the same rows, copied into `folder` if they are slow to decode."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = folder

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        # The shuffle commits each copy, so that a retry downstream does not make another.
        return (
            parts
            | beam.Map(_spooled, self._folder).with_output_types(Part)
            | beam.Reshuffle().with_output_types(Part)
        )


@dataclass(frozen=True, kw_only=True)
class SpooledPart(Part):
    """A file of Arrow streams, one for each block."""

    path: str
    offsets: tuple[int, ...]
    layout: Layout

    def tasks(self) -> Iterator[Callable[[], Decoded]]:
        return (partial(self._read, offset) for offset in self.offsets)

    def _read(self, offset: int) -> Decoded:
        with pa.OSFile(self.path) if is_local(self.path) else open_raw(self.path) as file:
            file.seek(offset)
            batch = pa.ipc.open_stream(file).read_next_batch()
        file_name, rejects = orjson.loads(batch.schema.metadata[b"origin"])
        fields = dict(zip(batch.schema.names, batch.columns, strict=True))
        vectors, ids = fields.pop(BARE), fields.pop("ids", None)
        values = vectors.flatten().to_numpy().reshape(len(batch), vectors.type.list_size)
        extras = pa.Table.from_struct_array(fields.pop("extras")) if "extras" in fields else None
        arrays = {name: column.to_numpy() for name, column in fields.items()}
        block = Block(
            values,
            self.layout.block_columns,
            file=file_name,
            ids=ids,
            extras=extras,
            typical=self.layout.typical,
            **arrays,
        )
        return block, [Reject(*reject) for reject in rejects]


def _spooled(part: Part, folder: str) -> Part:
    if not (isinstance(part, FilePart) and part.slow):
        return part
    path, offsets = join(folder, f"{uuid.uuid4().hex}.arrows"), []
    with create(path) as file:
        for block, rejects in part.decoded():
            offsets.append(file.tell())
            table = vectors_table(block.values)
            for name in ("rows", "weights", "ids"):
                if (column := getattr(block, name)) is not None:
                    table = table.append_column(name, [column])
            if block.extras is not None:
                kept = [whole(column) for column in block.extras.columns]
                table = table.append_column(
                    "extras", pa.StructArray.from_arrays(kept, block.extras.column_names)
                )
            origin = orjson.dumps([block.file, [list(reject) for reject in rejects]], default=str)
            batch = pa.record_batch(
                [c.chunk(0) for c in table.columns], table.schema.with_metadata({"origin": origin})
            )
            with pa.ipc.new_stream(file, batch.schema) as stream:
                stream.write_batch(batch)
    return SpooledPart(
        index=part.index, count=part.count, path=path, offsets=tuple(offsets), layout=part.layout
    )
