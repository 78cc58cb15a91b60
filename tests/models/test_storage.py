import io
from pathlib import Path

import fastavro
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import subflock
from subflock.models.stored import container
from tests.support import blobs

FIXTURES = Path(__file__).parents[1] / "fixtures"
SAVED = (FIXTURES / "rphash-format-1.avro").read_bytes()


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"scale": True}])
def test_a_saved_model_gives_the_same_answers(tmp_path, options):
    rows, _ = blobs()
    model = subflock.RPHash(3, random_state=0, **options).fit(rows).model_
    model.save(tmp_path / "model.avro")
    loaded = subflock.load(tmp_path)
    assert loaded.describe() == model.describe()
    assert np.array_equal(loaded.assign(rows * 0.3), model.assign(rows * 0.3))


def test_format_1_opens_whole():
    model = subflock.load(io.BytesIO(SAVED))
    assert (model.columns, model.sizes.tolist(), model.rows.used) == (("x0", "x1"), [3, 2], 5)
    assert model.centers.tolist() == [[1, 10], [100, 20]]
    assert model.assign([[0, 9], [90, 21]]).tolist() == [0, 1]
    assert next(fastavro.reader(io.BytesIO(SAVED)))["metric"] == "euclidean"


def test_format_1_of_p3c_opens_whole():
    model = subflock.load(FIXTURES / "p3c-format-1.avro")
    assert [cluster["rule"] for cluster in model.clusters()] == ["x0 0-4 AND x2 5-19"]
    assert model.assign([[2, 50, 10], [50, 50, 10], [2, np.nan, 19]]).tolist() == [0, -1, 0]


def test_a_newer_format_is_refused(monkeypatch):
    monkeypatch.setattr(container, "FORMAT_VERSION", 0)
    with pytest.raises(subflock.InputError, match="upgrade subflock"):
        subflock.load(io.BytesIO(SAVED))


@settings(max_examples=300)
@given(st.integers(0, len(SAVED) - 1), st.integers(0, 255), st.booleans())
def test_a_cut_or_damaged_file_is_refused_or_unharmed(position, byte, cut):
    damaged = SAVED[:position] if cut else SAVED[:position] + bytes([byte]) + SAVED[position + 1 :]
    try:
        described = subflock.load(io.BytesIO(damaged)).describe()
    except subflock.InputError:
        return
    assert described == subflock.load(io.BytesIO(SAVED)).describe()
