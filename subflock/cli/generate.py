"""The generate job: synthetic rows to a file or to standard output."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from subflock.io.brokers.addresses import is_broker
from subflock.io.brokers.clients import open_publisher
from subflock.io.folder import new_file
from subflock.io.formats.base import BARE, CHUNK_BYTES, vectors_table
from subflock.io.formats.files import TRUTH_SUFFIX
from subflock.io.formats.writers import WRITERS, json_line, write_tables
from subflock.models.errors import InputError, require_whole
from subflock.models.synthetic import GaussianClusters, SubspaceClusters

_START = 1_767_225_600  # 2026-01-01T00:00:00Z


def generate(options: Namespace) -> None:
    is_file = options.output != "-" and not is_broker(options.output)
    extension = options.output.rpartition(".")[2] if is_file else "jsonl"
    if extension not in (*WRITERS, "npy"):
        raise InputError(f"the output must be - or end in .{', .'.join(WRITERS)} or .npy")
    require_whole("rows", options.rows, 1, 10**12)
    require_whole("the seed", options.seed, 0, 2**63 - 1)
    if options.rate is not None and not 0 < options.rate < np.inf:
        raise InputError("--rate must be above zero")
    if options.drift and not options.rate:
        raise InputError("--drift needs --rate, which gives the rows their times")
    rng = np.random.default_rng(options.seed)
    truth: GaussianClusters | SubspaceClusters
    if options.kind == "gaussian":
        truth = GaussianClusters.random(options.clusters, options.dimensions, rng)
    elif options.drift or not options.sigma > 0:
        raise InputError("boxes take no --drift, and a --sigma above zero")
    else:
        truth = SubspaceClusters.random(options.clusters, options.dimensions, rng, options.sigma)
        if is_file:
            _write_truth(options.output, truth)
    is_raw = extension == "npy" or options.message_format == "float32"
    as_vectors = is_raw or (options.kind == "gaussian" and extension != "csv")
    tables = _tables(options, truth, rng, as_vectors=as_vectors)
    if is_broker(options.output):
        _publish(options, tables)
        return
    first = next(tables)
    with new_file(options.output) if is_file else nullcontext(sys.stdout.buffer) as file:
        if extension == "npy":
            _write_npy(file, chain([first], tables), (options.rows, options.dimensions))
        else:
            write_tables(file, extension, first, tables)


def _write_truth(output: str, truth: SubspaceClusters) -> None:
    clusters = [
        {
            "id": cluster,
            "intervals": {
                f"x{c}": [truth.low[cluster, c], truth.high[cluster, c]] for c in columns
            },
        }
        for cluster, columns in enumerate(truth.subspaces)
    ]
    with new_file(output + TRUTH_SUFFIX) as file:
        file.write(json_line({"clusters": clusters}))


def _tables(
    options: Namespace,
    truth: GaussianClusters | SubspaceClusters,
    rng: np.random.Generator,
    *,
    as_vectors: bool,
) -> Iterator[pa.Table]:
    epoch = time.time() if is_broker(options.output) else _START
    step = max(1, 2 * CHUNK_BYTES // (4 * options.dimensions))
    for start in range(0, options.rows, step):
        ids = np.arange(start, min(start + step, options.rows))
        seconds = ids / options.rate if options.rate else None
        if isinstance(truth, GaussianClusters) and seconds is not None:
            values, labels = truth.draw(
                len(ids), options.noise, rng, moved=seconds / 60 * options.drift
            )
        else:
            values, labels = truth.draw(len(ids), options.noise, rng)
        times = {} if seconds is None else {"time": epoch + seconds}
        if as_vectors:
            features = {"vector": vectors_table(values)[BARE]}
        else:
            features = {f"x{i}": column for i, column in enumerate(values.T)}
        yield pa.table({"id": ids} | times | features | {"label": labels})


def _publish(options: Namespace, tables: Iterator[pa.Table]) -> None:
    """With a rate, the rows are stamped from now on, and each is sent when its time has come."""
    publisher = open_publisher(options.output, options.kafka_config)
    for table in tables:
        for batch in table.to_batches(max(1, int(options.rate / 10)) if options.rate else None):
            rows = batch.to_pylist()
            time.sleep(max(0, rows[-1].get("time", 0) - time.time()))
            raw = options.message_format == "float32"
            values = (
                np.array(row["vector"], "<f4").tobytes() if raw else json_line(row) for row in rows
            )
            publisher.publish(
                (str(row["id"]), value, round(row.get("time", 0) * 1e6))
                for row, value in zip(rows, values, strict=True)
            )


def _write_npy(file: BinaryIO, tables: Iterator[pa.Table], shape: tuple[int, int]) -> None:
    npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    for table in tables:
        file.write(table["vector"].chunk(0).flatten().to_numpy().tobytes())
