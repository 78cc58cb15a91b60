"""The default P3C+ variant on public tables. `SUBFLOCK_TEST_DATA` names their folder."""

import os
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.metrics import adjusted_rand_score

from benchmarks.findings import Findings, Table
from benchmarks.p3c_cases import Case, nested
from benchmarks.sections import Scale
from subflock import P3C
from subflock.cli.evaluate import open_subspace_truth

_BUNDLED = {"wine": load_wine, "digits": load_digits, "breast cancer": load_breast_cancer}


def run(_: Scale) -> Findings:
    folder, table = Path(os.environ["SUBFLOCK_TEST_DATA"]), []
    for name, load in _BUNDLED.items():
        rows, classes = load(return_X_y=True)
        index = adjusted_rand_score(classes, P3C(random_state=0).fit_predict(rows))
        table.append([f"scikit-learn's {name}", f"ARI {index:.2f}"])
    for name in ("D50", "N50"):
        case = _open_subspace(folder / f"opensubspace-{name}.arff")
        table.append([f"OpenSubspace {name} (Müller et al., 2009)", _e4sc([case])])
    cases = [nested(0, *shape) for shape in product((20, 50, 75), (0.1, 0.4, 0.7))]
    table.append(
        [
            "Nine generated tables of nested clusters: 20 to 75 columns, up to 70% noise",
            _e4sc(cases),
        ]
    )
    table.append(["Colon (Alon et al., 1999), 62 x 2000", _colon(folder / "alon-colon.csv")])
    yield Table("tables", ["Table", "Result"], table)


def _open_subspace(path: Path) -> Case:
    rows = pd.read_csv(path, comment="@", header=None).to_numpy()[:, :-1]
    return Case(rows, open_subspace_truth(path.with_suffix(".true").read_text()), np.nan)


def _e4sc(cases: list[Case]) -> str:
    return f"E4SC {np.mean([case.e4sc_of(case.fit()) for case in cases]):.2f}"


def _colon(path: Path) -> str:
    colon, start = pd.read_csv(path), time.perf_counter()
    labels = P3C(random_state=0).fit_predict(colon.drop(columns="label"))
    seconds, counts = time.perf_counter() - start, pd.crosstab(labels, colon["label"])
    accuracy, commonest = counts.max(axis=1).sum() / len(colon), counts.sum().max() / len(colon)
    return (
        f'{accuracy:.1%} accuracy in {seconds:.1f} s; always saying "tumour" gives {commonest:.1%}'
    )
