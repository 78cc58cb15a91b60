"""Weighted means and scatter of groups of rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subflock.models.kernels.groups import group_means
from subflock.models.kernels.sparse import Matrix, column_moments
from subflock.models.kernels.threads import serial_blas

_LEAST_MEMBERSHIP = 1e-9  # Rows that weigh less in a group are skipped, which saves their products.
_VALUES_AT_ONCE = 1 << 16  # The means of sparse rows can be too large to make copies of.


@dataclass
class Moments:
    """For each group: its weight, its mean, and its scatter around that mean.

    The scatter is a vector (one sum of squares a column), a matrix, or absent. It stays centred
    through every merge (Chan, Golub and LeVeque, 1979), so an offset of 1e9 costs no digits.

    Attributes:
        weights: Each group's total weight, of shape (groups,).
        means: The weighted means, of shape (groups, columns); zeros for an empty group.
        scatter: The weighted sums of products of offsets from the mean, of shape (groups, columns)
            or (groups, columns, columns); or None.

    Example:
        >>> moments = Moments.of_mixture(np.array([[0.0], [2.0]]), memberships=np.ones((2, 1)))
        >>> moments.merge(Moments.of_mixture(np.array([[4.0], [6.0]]), np.ones((2, 1))))
        >>> moments.means.tolist(), moments.covariances().tolist()
        ([[3.0]], [[[5.0]]])
    """

    weights: np.ndarray
    means: np.ndarray
    scatter: np.ndarray | None = None

    @classmethod
    def empty(cls, groups: int, width: int, scatter_axes: int = 0) -> Self:
        """Makes the moments of no rows.

        Args:
            groups: The number of groups.
            width: The number of columns.
            scatter_axes: 0 for no scatter, 1 for a vector in each group, or 2 for a matrix.

        Returns:
            Moments that are all zero.
        """
        scatter = np.zeros((groups, *[width] * scatter_axes)) if scatter_axes else None
        return cls(np.zeros(groups), np.zeros((groups, width)), scatter)

    @classmethod
    def of_groups(cls, rows: Matrix, weights: np.ndarray, labels: np.ndarray, groups: int) -> Self:
        """Averages rows that each belong to one group.

        Args:
            rows: Values of shape (n, columns).
            weights: The rows' weights, of shape (n,).
            labels: Each row's group, from 0 to `groups - 1`, of shape (n,).
            groups: The number of groups.

        Returns:
            Moments without scatter.
        """
        means, totals = group_means(rows, weights, labels, groups)
        return cls(totals, means)

    @classmethod
    def of_columns(cls, rows: Matrix, weights: np.ndarray) -> Self:
        """Summarizes each column over all the rows.

        Args:
            rows: Values of shape (n, columns).
            weights: The rows' weights, of shape (n,).

        Returns:
            Moments of one group, with scatter of shape (1, columns).
        """
        if not isinstance(rows, np.ndarray):
            means, scatter = column_moments(rows, weights)
            return cls(weights.sum(keepdims=True), means[None], scatter[None])
        moments = cls.of_groups(rows, weights, np.zeros(len(rows), np.int64), 1)
        offsets = rows - moments.means
        moments.scatter = np.einsum("i,ij,ij->j", weights, offsets, offsets)[None]
        return moments

    @classmethod
    def of_mixture(cls, rows: np.ndarray, memberships: np.ndarray) -> Self:
        """Computes EM's sufficient statistics, for rows that belong in part to several groups.

        Args:
            rows: Values of shape (n, columns).
            memberships: Each row's weight in each group, of shape (n, groups).

        Returns:
            Moments with scatter of shape (groups, columns, columns).
        """
        moments = cls.empty(memberships.shape[1], rows.shape[1], scatter_axes=2)
        assert moments.scatter is not None
        with serial_blas():
            for group in range(memberships.shape[1]):
                if len(members := np.flatnonzero(memberships[:, group] > _LEAST_MEMBERSHIP)):
                    weights = memberships[members, group]
                    member = rows[members[0]].astype(np.float64)  # Offsets from it keep digits.
                    offsets = rows[members] - member
                    shift = weights @ offsets / weights.sum()
                    moments.weights[group], moments.means[group] = weights.sum(), member + shift
                    offsets = (offsets - shift) * np.sqrt(weights)[:, None]
                    moments.scatter[group] = offsets.T @ offsets
        return moments

    def covariances(self) -> np.ndarray:
        """Divides each group's scatter matrix by its weight. The scatter must be matrices.

        Returns:
            The maximum-likelihood covariances, of shape (groups, columns, columns).
        """
        assert self.scatter is not None
        return self.scatter / np.maximum(self.weights, 1e-300)[:, None, None]

    def merge(self, other: Self) -> None:
        """Takes in the rows that another has seen.

        Args:
            other: Moments of the same shapes, which are left unchanged.
        """
        total = self.weights + other.weights
        share = np.divide(other.weights, total, out=np.zeros_like(total), where=total > 0)
        if self.scatter is not None and other.scatter is not None:
            shift = other.means - self.means
            pattern = "g,gi,gi->gi" if self.scatter.ndim == 2 else "g,gi,gj->gij"
            self.scatter += other.scatter + np.einsum(pattern, self.weights * share, shift, shift)
        step = max(1, _VALUES_AT_ONCE // max(1, self.means.shape[1]))
        for first in range(0, len(total), step):
            some = slice(first, first + step)
            self.means[some] += share[some, None] * (other.means[some] - self.means[some])
        self.weights = total

    def deviations(self) -> np.ndarray:
        """Computes the first group's standard deviations. The scatter must be vectors.

        Returns:
            An array of shape (columns,).
        """
        assert self.scatter is not None
        return np.sqrt(self.scatter[0] / self.weights[0])

    def units(self) -> np.ndarray:
        """What to divide each column by to standardize it.

        Returns:
            The `deviations`, of shape (columns,), with 1 for a constant column.
        """
        deviations = self.deviations()
        return np.where(deviations > 0, deviations, 1.0)
