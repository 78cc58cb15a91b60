"""Step one: random projection, as published and turned towards the data."""

from dataclasses import dataclass

import numpy as np

from subflock.models.kernels.distances import halved_norms, normalized, project
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.sparse import Matrix, csr
from subflock.models.kernels.threads import serial_blas

# More rows and iterations find the main directions more exactly, and take longer.
_TRAINING_ROWS, _POWER_ITERATIONS = 2048, 2
# Folded columns get factors in this range. With signs alone, two could be mistaken for each other.
_FOLD_FACTORS = (0.8, 1.2)
# In median lengths. An outlier may claim a direction, but must not drown others in rounding error.
_LONGEST_ROW = 4


def achlioptas(dimensions: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Achlioptas (2001), theorem 1.1: entries -1, 0, 1 with chances 1/6, 2/3, 1/6."""
    signs = np.array([-1, 0, 0, 0, 0, 1], np.float32)[rng.integers(6, size=(dimensions, width))]
    return signs * np.float32(np.sqrt(3 / dimensions))


def folded(rows: Matrix, fold: int, rng: np.random.Generator) -> np.ndarray:
    """Sparse rows as dense ones of at most `fold` columns, to a random one of which each is added."""
    width = rows.shape[1]
    factors = _fold_factors(width, rng) if width > fold else np.ones(width)
    arrays = (factors, rng.permutation(width) % fold, np.arange(width + 1))
    return (rows @ csr(arrays, shape=(width, np.clip(width, 1, fold)))).toarray()


def _fold_factors(width: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice([-1, 1], width) * rng.uniform(*_FOLD_FACTORS, width)


@dataclass(frozen=True)
class Projection:
    """Folds wide rows with random factors, then keeps the directions in which they vary most."""

    normalization: Normalization
    basis: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        normalization: Normalization,
        dimensions: int,
        fold: int,
        rng: np.random.Generator,
    ) -> "Projection":
        """An Achlioptas matrix, turned towards the data by power iteration."""
        width = rows.shape[1]
        if width <= dimensions:
            return cls(normalization, np.eye(width, dtype=np.float32))
        if width > fold:
            factors = _fold_factors(width, rng)
            normalization = Normalization(normalization.origin, normalization.scale * factors)
        fold = min(fold, width)
        if len(rows) > _TRAINING_ROWS:
            rows = rows[rng.choice(len(rows), _TRAINING_ROWS, replace=False)]
        points = normalized(rows, normalization, fold)
        lengths = np.sqrt(halved_norms(points))
        ceiling = _LONGEST_ROW * np.median(lengths) or np.float32(1)
        points *= (ceiling / np.maximum(lengths, ceiling))[:, None]
        basis = achlioptas(dimensions, fold, rng)
        with serial_blas():
            for _ in range(_POWER_ITERATIONS):
                images = project(points, Normalization.identity(fold), basis)
                images -= images.mean(axis=0)
                basis = np.linalg.qr(points.T @ images)[0].T
        return cls(normalization, np.ascontiguousarray(basis))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return project(rows, self.normalization, self.basis)
