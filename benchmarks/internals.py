"""The measurements that the public interface cannot make."""

import math
from unittest.mock import patch

import numpy as np
from apache_beam.coders import PickleCoder

from subflock import P3C, InputError
from subflock.models.block import Block
from subflock.models.p3c.published import search, significance
from subflock.models.p3c.settings import P3CSettings
from subflock.models.p3c.steps import first_step as first_p3c_step
from subflock.models.rphash.settings import RPHashSettings
from subflock.models.rphash.steps import first_step as first_rphash_step
from subflock.models.steps import PassAccumulator


def summary_megabytes(rows: np.ndarray, k: int | None) -> float:
    """What a worker sends after the first pass of RPHash or, without k, of P3C+."""
    step = first_rphash_step(RPHashSettings(n_clusters=k)) if k else first_p3c_step(P3CSettings())
    return len(PickleCoder().encode(PassAccumulator().add_strictly(step, Block(rows)))) / 1e6


def core_counts(rows: np.ndarray, threshold: float, *, effect_size: bool) -> tuple[float, float]:
    """Cluster cores before and after the redundancy filter; NaN if the search is given up."""
    tests = {"ALPHA_POISSON": threshold} | ({} if effect_size else {"EFFECT_SIZE": 0})
    with patch.multiple(significance, **tests), patch.object(search, "MAX_CORES", math.inf):
        try:
            counts = P3C(variant="light", random_state=0).fit(rows).model_.statistics
        except InputError:
            return math.nan, math.nan
    return counts["maximal_signatures"], counts["cluster_cores"]
