"""Labels a runner's rows as they come, with the latest model that has reached their worker."""

import io
import random
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.coders import BytesCoder, VarIntCoder
from apache_beam.transforms.userstate import ReadModifyWriteStateSpec

from subflock.io.lines import WindowResult, live_labels
from subflock.models.block import Block
from subflock.models.loading import load
from subflock.models.rphash.model import RPHashModel
from subflock.models.tracking.keyed import Key

_COPIES = 8


class LabelRows(beam.PTransform):
    """`((key, block) pairs, results)` to tables of labels. A side input would stall rows until a model came."""

    def __init__(self, warm_start: RPHashModel | None) -> None:
        super().__init__()
        self._warm_start = warm_start

    def expand(self, inputs: tuple[beam.PCollection, beam.PCollection]) -> beam.PCollection:
        rows = inputs[0] | "Spread" >> beam.MapTuple(_spread).with_output_types(tuple[str, Any])
        models = inputs[1] | "Copy" >> beam.FlatMap(_copied).with_output_types(tuple[str, Any])
        return (rows, models) | beam.Flatten() | "Label" >> beam.ParDo(_Label(self._warm_start))


def _holders(key: Key) -> list[str]:
    """Keys spread the work by themselves."""
    return [str(copy) for copy in range(_COPIES)] if key is None else [f"={key}"]


def _spread(key: Any, block: Any) -> tuple[str, Any]:
    return random.choice(_holders(key)), block


def _copied(result: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(result, WindowResult) and result.model and result.is_latest:
        has_expired = not result.rows.used and not len(result.model.ids)
        update = (result.end, b"" if has_expired else result.model.to_bytes())
        yield from ((holder, update) for holder in _holders(result.key))


class _Label(beam.DoFn):
    MODEL = ReadModifyWriteStateSpec("model", BytesCoder())
    END = ReadModifyWriteStateSpec("end", VarIntCoder())

    def __init__(self, warm_start: RPHashModel | None) -> None:
        self._warm_start = warm_start

    def process(
        self,
        element: Any,
        model: Any = beam.DoFn.StateParam(MODEL),
        end: Any = beam.DoFn.StateParam(END),
    ) -> Iterator[pa.Table]:
        if isinstance(item := element[1], Block):
            latest: Any = load(io.BytesIO(saved)) if (saved := model.read()) else self._warm_start
            yield live_labels(latest, item)
        elif not item[1]:
            model.clear()
            end.clear()
        elif end.read() is None or item[0] > end.read():
            end.write(item[0])
            model.write(item[1])
