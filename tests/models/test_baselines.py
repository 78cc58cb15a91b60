"""A frozen model tells unusual rows, even if its own table had a few wild ones."""

import numpy as np
import pandas as pd
import pytest

from subflock import P3C, RPHash, load
from tests.support import blobs


@pytest.mark.parametrize(
    "estimator", [RPHash(20, scale=True, random_state=1), P3C(random_state=1)], ids=str
)
def test_many_attacks_and_few_normal_connections_are_outliers(public_data, estimator):
    table = pd.read_csv(public_data / "nslkdd-test.txt.gz", header=None)
    rows, is_normal = (
        table.iloc[:, :41].select_dtypes("number").to_numpy(float),
        table[41] == "normal",
    )
    baseline = estimator.fit(rows[is_normal][::2]).model_.with_noise()
    sides = rows[is_normal][1::2], rows[~is_normal]
    normal, attacks = (np.mean(baseline.assign(side) == -1) for side in sides)
    assert normal < 0.1
    assert attacks > 0.2


@pytest.mark.parametrize("estimator", [RPHash(3, scale=True), P3C()], ids=str)
def test_with_noise_survives_saving_and_sees_a_change_in_a_constant_column(tmp_path, estimator):
    rows = np.c_[blobs(3000)[0], np.zeros(3000)]
    strict = estimator.fit(rows).model_.with_noise()
    strict.save(tmp_path / "model.avro")
    odd = np.r_[rows[:100] * 3, rows[100:200] + np.eye(9)[8], rows[200:]]
    labels = load(tmp_path).assign(odd)
    assert np.array_equal(labels, strict.assign(odd))
    assert (labels[:200] == -1).all()
    assert np.mean(labels[200:] == -1) < 0.05
