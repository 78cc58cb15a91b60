"""What is shuffled and kept in state is bounded in bytes, and is combined in a tree."""

import inspect
from collections import Counter

import numpy as np
import pytest

from benchmarks.p3c_cases import paper
from subflock import InputError, transforms
from subflock.models.stream.budget import require_fit
from subflock.transforms import FitP3C, FitRPHash, ReadVectors, SummaryCombineFn, merging
from tests.sizes import CLUSTERS, largest_values
from tests.support import blobs, run

NAMED = ["CountMin", "Histogram", "Support", "EMStatistics", "MinMax"]


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize(("rows", "dtype"), [(10_000, np.float64), (60_000, np.float32)])
def test_no_element_or_state_value_passes_50_mb(rows, dtype, is_stream):
    sizes, model = largest_values(rows, is_stream=is_stream, dtype=dtype)
    assert 20e6 < max(sizes.values()) < 50e6, sizes
    assert (model.rows.used, len(model.ids)) == (rows, CLUSTERS)
    assert model.sizes.min() > 0.6 * rows / CLUSTERS


def test_settings_too_large_for_a_runners_state_are_refused():
    require_fit(1000, 1536)
    with pytest.raises(InputError, match="at most 1,085"):
        require_fit(2000, 1536)


@pytest.mark.parametrize("parts", [1, 3])
def test_beams_combine_calls_each_of_the_named_combine_fns(tmp_path, monkeypatch, parts):
    np.save(tmp_path / "rows.npy", paper(1, 20_000, clusters=3, dimensions=10).rows)
    calls, add_input = Counter(), SummaryCombineFn.add_input

    def spy(self, accumulator, element):
        callers = (type(found.frame.f_locals.get("self")).__name__ for found in inspect.stack(0))
        calls[type(self)] += "CombineValuesDoFn" in callers
        return add_input(self, accumulator, element)

    monkeypatch.setattr(SummaryCombineFn, "add_input", spy)
    for fit in (FitRPHash(3, variant="paper"), FitP3C(variant="mvb")):
        (model,) = run(lambda p, fit=fit: p | ReadVectors(tmp_path / "rows.npy", parts=parts) | fit)
        assert len(model.ids) == 3
    assert all(calls[getattr(transforms, f"{name}CombineFn")] >= parts for name in NAMED)


_GROUPS, _SORTED = [], merging._sorted


def _noting_groups(group):
    _GROUPS.append(len(list(group[1])))
    return _SORTED(group)


def test_a_pass_over_256_parts_sends_no_worker_more_than_16_partial_results(tmp_path, monkeypatch):
    np.save(tmp_path / "rows.npy", blobs(2560, 4)[0])
    monkeypatch.setattr(merging, "_sorted", _noting_groups)
    (model,) = run(
        lambda p: p | ReadVectors(tmp_path / "rows.npy", parts=256) | FitRPHash(3, refine=1)
    )
    assert (model.rows.used, _GROUPS) == (2560, [16] * 17 * 2)
