"""Projection and nearest-centre search, built on the tile product."""

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.panels import PANEL, TILE, multiply_tile, pack
from subflock.models.kernels.rows import squared_lengths
from subflock.models.kernels.sparse import Matrix, centered, measured, with_values
from subflock.models.kernels.threads import in_parallel, serial_blas

# Normalized values are clipped here, so that a sum of their squares still fits float32.
_LIMIT = np.float32(1e15)
# Scores this close, relative to the squared lengths behind them, may be rounding error.
_ROUNDING = np.float32(4e-6)
_DOUBLE_ROUNDING = 1e-14  # The same in float64.


@kernel
def _load_tile(rows: np.ndarray, origin: np.ndarray, scale: np.ndarray, tile: np.ndarray) -> int:
    """Normalizes the rows into the tile, and returns how many values it had to clip.

    If the tile is narrower, the rows are folded: column j is added to column j modulo its width.
    """
    clipped = np.int32(0)
    width, fold = rows.shape[1], tile.shape[1]
    for row in range(min(len(tile), len(rows))):
        source, target = rows[row], tile[row]
        for column in range(fold):
            target[column] = (source[column] - origin[column]) * scale[column]
        for first in range(fold, width, fold):
            for column in range(np.uint64(min(fold, width - first))):
                at = np.uint64(first) + np.uint64(column)
                target[column] += np.float32((source[at] - origin[at]) * scale[at])
        for column in range(fold):
            value = target[column]
            clipped += np.int32(not abs(value) < _LIMIT)
            value = value if value < _LIMIT else _LIMIT
            target[column] = value if value > -_LIMIT else -_LIMIT
    return int(clipped)


@kernel
def _normalize_rows(
    start: int, stop: int, rows: np.ndarray, origin: np.ndarray, scale: np.ndarray, out: np.ndarray
) -> None:
    _load_tile(rows[start:stop], origin, scale, out[start:stop])


def normalized(rows: np.ndarray, normalization: Normalization, fold: int) -> np.ndarray:
    """The rows in the normalization's coordinates, as float32, folded into this many columns."""
    out = np.empty((len(rows), fold), np.float32)
    in_parallel(
        _normalize_rows, len(rows), 16 * rows.shape[1], frozen(rows), *normalization.like(rows), out
    )
    return out


@kernel
def project_rows(
    start: int,
    stop: int,
    rows: np.ndarray,
    origin: np.ndarray,
    scale: np.ndarray,
    panels: np.ndarray,
    out: np.ndarray,
) -> int:
    """Writes these rows' products with the panels to `out`. Returns how many values were clipped."""
    clipped = 0
    tile = np.zeros((TILE, panels.shape[1]), np.float32)
    products = np.empty((TILE, len(panels) * PANEL), np.float32)
    for first in range(start, stop, TILE):
        last = min(first + TILE, stop)
        clipped += _load_tile(rows[first:last], origin, scale, tile)
        for panel in range(len(panels)):
            multiply_tile(tile, panels, panel, products, rows[last:])
        for row in range(last - first):
            for column in range(out.shape[1]):
                out[first + row, column] = products[row, column]
    return clipped


def project(rows: np.ndarray, normalization: Normalization, basis: np.ndarray) -> np.ndarray:
    """The normalized rows, folded to the width of `basis`, times each row of it."""
    out = np.empty((len(rows), len(basis)), np.float32)
    arguments = (frozen(rows), *normalization.like(rows), pack(basis), out)
    in_parallel(project_rows, len(rows), basis.size, *arguments)
    return out


@kernel
def squared_distance(first: np.ndarray, second: np.ndarray) -> float:
    total = np.float32(0)
    for column in range(len(first)):
        total += (first[column] - second[column]) ** 2
    return total  # type: ignore[return-value]


@kernel
def lowest_score(products: np.ndarray, half_norms: np.ndarray) -> tuple[float, int]:
    """The least of `half_norms - products`, which ranks centres by distance, and its place."""
    # Packs each score's bits above its index, so that one vectorized integer minimum finds both.
    best = np.int64(2**63 - 1)
    for index in range(len(half_norms)):
        bits = np.int64(np.float32(half_norms[index] - products[index]).view(np.int32))
        best = min(best, (bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32 | index)
    place = best & 0xFFFFFFFF
    return half_norms[place] - products[place], place  # type: ignore[return-value]


@kernel
def _nearest_rows(
    start: int,
    stop: int,
    rows: np.ndarray,
    origin: np.ndarray,
    scale: np.ndarray,
    centers: np.ndarray,
    panels: np.ndarray,
    half_norms: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
) -> None:
    tile = np.zeros((TILE, rows.shape[1]), np.float32)
    products = np.empty((TILE, len(panels) * PANEL), np.float32)
    for first in range(start, stop, TILE):
        last = min(first + TILE, stop)
        _load_tile(rows[first:last], origin, scale, tile)
        for panel in range(len(panels)):
            multiply_tile(tile, panels, panel, products, rows[last:])
        for row in range(last - first):
            score, label = lowest_score(products[row], half_norms)
            distance = squared_distance(tile[row], centers[label])
            limit = score + _ROUNDING * (half_norms[label] + distance)
            contenders = np.int32(0)
            for center in range(len(centers)):
                contenders += np.int32(half_norms[center] - products[row, center] <= limit)
            # Far from the origin, products cancel: settle close calls by subtracting instead.
            for center in range(len(centers) if contenders > 1 else 0):
                if half_norms[center] - products[row, center] <= limit:
                    exact = squared_distance(tile[row], centers[center])
                    if exact < distance:
                        label, distance = center, exact
            labels[first + row], distances[first + row] = label, distance


def halved_norms(vectors: np.ndarray) -> np.ndarray:
    """Half of each vector's squared length."""
    return np.einsum("...j,...j->...", vectors, vectors) / np.float32(2)


def nearest(
    rows: Matrix, centers: np.ndarray, normalization: Normalization | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre, and its squared distance in the normalization's coordinates."""
    normalization = normalization or Normalization.identity(rows.shape[1])
    if not isinstance(rows, np.ndarray):
        return measured(rows, centers, normalization.scale)
    targets = (centers - normalization.origin) * normalization.scale
    targets = np.clip(targets, -_LIMIT, _LIMIT).astype(np.float32)
    panels = pack(targets)
    labels, distances = np.empty(len(rows), np.int64), np.empty(len(rows), np.float32)
    inputs = (frozen(rows), *normalization.like(rows), targets, panels, halved_norms(targets))
    in_parallel(_nearest_rows, len(rows), panels.size, *inputs, labels, distances)
    return labels, distances


@kernel
def _measure_rows(
    start: int,
    stop: int,
    rows: np.ndarray,
    centers: np.ndarray,
    places: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(start, stop):
        total, center = 0.0, centers[places[row]]
        for column in range(len(center)):
            total += ((rows[row, column] - center[column]) * scale[column]) ** 2
        out[row] = total


def squared_distances_to(
    rows: Matrix, centers: np.ndarray, places: np.ndarray, normalization: Normalization
) -> np.ndarray:
    """From each row to the centre at its place, in the normalization's coordinates."""
    if not isinstance(rows, np.ndarray):
        return measured(rows, centers, normalization.scale, places)[1]
    out = np.empty(len(rows))
    inputs = (frozen(rows), frozen(np.asarray(centers, np.float64)), places, normalization.scale)
    in_parallel(_measure_rows, len(rows), 32 * rows.shape[1], *inputs, out)
    return out


def squared_distances_to_all(
    rows: Matrix, centers: np.ndarray, normalization: Normalization
) -> np.ndarray:
    """From each row to every centre, in the normalization's coordinates."""
    origin, scale = normalization.origin, normalization.scale
    if isinstance(rows, np.ndarray):
        points = (rows - origin) * scale
    else:  # The normalization's origin could fill in the zeros.
        rows, origin = centered(rows, scale)
        points = with_values(rows, rows.data * scale[rows.indices])
    targets = (centers - origin) * scale
    with serial_blas():
        out = points @ (-2 * targets.T)
    out += (lengths := squared_lengths(points)[:, None])
    out += squared_lengths(targets)
    out[out < _DOUBLE_ROUNDING * lengths] = 0
    return out
