"""The evaluate job: a run's assignments against the labels in its input."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from subflock.io.columns.choice import ColumnChoice
from subflock.io.folder import ResultFolder
from subflock.io.formats.base import Span
from subflock.io.formats.files import TRUTH_SUFFIX, absolute, exists, read_bytes, wrap_read_errors
from subflock.io.formats.saved_model import load_model
from subflock.io.input import Input
from subflock.io.parts import Part
from subflock.models.block import Block
from subflock.models.errors import InputError
from subflock.models.evaluation import SubspaceCluster, subspace_scores
from subflock.models.kernels.rows import unit_rows
from subflock.models.model import Model
from subflock.models.p3c.model import P3CModel
from subflock.models.summaries.moments import Moments


def evaluate(options: Namespace) -> dict[str, float]:
    """WCSSE; ARI and NMI given labels; and given true subspaces too, E4SC, F1, RNIA and CE."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score  # Slow to load.

    folder = ResultFolder.at(options.dir)
    model, description = load_model(folder.path), folder.description()
    inputs = description.get("inputs", [])
    if "late" in description["rows"]:
        raise InputError(
            f"{options.dir} is a stream's folder; evaluate a run of rphash, p3c or assign"
        )
    scatter = [Moments.empty(1, len(model.columns), scatter_axes=1) for _ in model.ids]
    found, labels, rows = [], [], []
    text = {"text_field": options.text_field, "embed": options.embed}
    choice = ColumnChoice(missing=description["missing"], **text).for_model(model)
    for block in _blocks(inputs, model, options.label_field, choice):
        clusters = model.label(block)[0]
        values = block.values
        if block.typical is not None:
            values = np.where(np.isnan(values), block.typical, values)
        values = unit_rows(values) if model.directional else values
        for index in np.flatnonzero(np.isin(model.ids, clusters)):
            members = values[clusters == model.ids[index]]
            scatter[index].merge(Moments.of_columns(members, np.ones(members.shape[0])))
        found.append(clusters)
        rows.append(block.rows)
        labels += [] if block.keys is None else [block.keys.astype(str)]
    scores = {"WCSSE": float(sum(np.sum(moments.scatter) for moments in scatter))}  # type: ignore[arg-type]
    assigned, true = np.concatenate(found), np.concatenate(labels) if labels else None
    if true is not None:
        scores["ARI"] = adjusted_rand_score(true, assigned)
        scores["NMI"] = normalized_mutual_info_score(true, assigned)
    beside = inputs[0] + TRUTH_SUFFIX
    if truth := options.truth or (beside if true is not None and exists(beside) else None):
        full = [range(len(model.columns))] * len(model.ids)
        subspaces: list[Any] = model.subspaces if isinstance(model, P3CModel) else full
        ours = [
            SubspaceCluster(np.flatnonzero(assigned == id_), frozenset(map(int, s)))
            for id_, s in zip(model.ids, subspaces, strict=True)
        ]
        theirs = _true_clusters(absolute(truth), model.columns, true, np.concatenate(rows))  # type: ignore[arg-type]
        scores |= subspace_scores(
            *([cluster for cluster in side if len(cluster.rows)] for side in (ours, theirs))
        )
    return scores


def _blocks(
    inputs: list[str], model: Model, label_field: str, choice: ColumnChoice
) -> Iterator[Block]:
    """The rows that the model can label, with their true labels as keys."""
    for path in inputs:
        source = Input.open(path, choice, model.columns)
        layout = source.layout
        if label_field in layout.left_out:
            layout = replace(layout, key_field=label_field)
        elif label_field != "label":
            raise InputError(
                f"{path} has no column {label_field!r} beside those that were clustered"
            )
        for item in Part(spans=((path, Span()),), layout=layout):
            if isinstance(item, Block) and len(block := model.admit(item)[0]):
                yield block


def _true_clusters(
    path: str, columns: tuple[str, ...], labels: np.ndarray | None, rows: np.ndarray
) -> list[SubspaceCluster]:
    with wrap_read_errors(path):
        content = read_bytes(path)
        if content.startswith(b"DIM="):
            return [
                c._replace(rows=np.flatnonzero(np.isin(rows, c.rows)))
                for c in open_subspace_truth(content.decode())
            ]
        if labels is None:
            raise InputError(
                "its clusters are matched to rows by label; name that column with --label_field"
            )
        place = {name: index for index, name in enumerate(columns)}
        return [
            SubspaceCluster(
                np.flatnonzero(labels == str(cluster["id"])),
                frozenset(place.setdefault(name, len(place)) for name in cluster["intervals"]),
            )
            for cluster in orjson.loads(content)["clusters"]
        ]


def open_subspace_truth(text: str) -> list[SubspaceCluster]:
    """A line of an OpenSubspace `.true` file has a flag for each column, a size and the row numbers."""
    header, *lines = text.strip().splitlines()
    width = int(header.split(";")[0].removeprefix("DIM="))
    records = [np.array(line.split(), int) for line in lines]
    return [
        SubspaceCluster(r[width + 1 :], frozenset(np.flatnonzero(r[:width]).tolist()))
        for r in records
    ]
