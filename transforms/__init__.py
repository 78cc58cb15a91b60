"""Beam transforms and CombineFns. They wrap `subflock.models`, and hold no mathematics."""

from typing import TYPE_CHECKING

from subflock.lazy import lazy_names
from subflock.models.block import Block, LateRow, Reject, SkippedRows
from subflock.models.labels import Assignment, LabelledBlock
from subflock.transforms.assign import AssignClusters
from subflock.transforms.combiners import (
    CountMinCombineFn,
    EMStatisticsCombineFn,
    HistogramCombineFn,
    MinMaxCombineFn,
    SummaryCombineFn,
    SupportCombineFn,
)
from subflock.transforms.fit import FitP3C, FitRPHash
from subflock.transforms.latest import AssignLatest
from subflock.transforms.messages import DecodeMessages
from subflock.transforms.read import ReadVectors
from subflock.transforms.screening import LimitKeys, ScreenRows
from subflock.transforms.tracking import TrackClusters
from subflock.transforms.windows import WindowRows

if TYPE_CHECKING:
    from subflock.transforms.inference import ClusterModelHandler

__all__ = [
    "AssignClusters",
    "AssignLatest",
    "Assignment",
    "Block",
    "ClusterModelHandler",
    "CountMinCombineFn",
    "DecodeMessages",
    "EMStatisticsCombineFn",
    "FitP3C",
    "FitRPHash",
    "HistogramCombineFn",
    "LabelledBlock",
    "LateRow",
    "LimitKeys",
    "MinMaxCombineFn",
    "ReadVectors",
    "Reject",
    "ScreenRows",
    "SkippedRows",
    "SummaryCombineFn",
    "SupportCombineFn",
    "TrackClusters",
    "WindowRows",
]

# Beam's inference module is slow to load, and few jobs need it.
__getattr__ = lazy_names(__name__, {"ClusterModelHandler": "transforms.inference"})
