"""Rank, whitening and least squares on a compressed data matrix."""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array

TOLERANCE = 1e-9
"""A column is redundant if the earlier ones leave less than this share of its length."""


@dataclass(frozen=True, eq=False)
class Span:
    """An orthonormal basis for some columns, from those that add to the ones before them."""

    kept: Array
    """The positions of the independent columns."""
    basis: Array
    """Orthonormal columns, equal to ``matrix @ whitener``."""
    whitener: Array
    """Columns × rank, with rows of zeros for the redundant columns."""

    @property
    def rank(self) -> int:
        return len(self.kept)

    def solve(self, targets: Array) -> Array:
        """Return least-squares coefficients, with zeros for the redundant columns."""
        return np.asarray(self.whitener @ (self.basis.T @ targets))

    def residuals(self, targets: Array) -> Array:
        return np.asarray(targets - self.basis @ (self.basis.T @ targets))


def span(matrix: Array, noise: Array) -> Span:
    """Orthogonalise columns in order, setting aside the later one of each collinear set.

    A column is redundant when its residual on the earlier ones could be rounding error: `noise`
    is the length of that error in each column. The decision does not depend on units.
    """
    noise = noise + TOLERANCE * np.sqrt((matrix * matrix).sum(axis=0))
    if len(matrix) >= matrix.shape[1]:
        basis, triangle = np.linalg.qr(matrix)
        if (np.abs(triangle.diagonal()) > noise).all():
            whitener = np.linalg.inv(triangle)
            errors = noise[:, None] * whitener
            if ((errors * errors).sum(axis=0) < 1).all():
                return Span(np.arange(len(noise)), basis, whitener)
    return _span_one_by_one(matrix, noise)


def _span_one_by_one(matrix: Array, noise: Array) -> Span:
    most = min(matrix.shape)
    basis, whitener = np.zeros((most, len(matrix))), np.zeros((most, len(noise)))
    kept: list[int] = []
    for position, residual in enumerate(np.array(matrix.T)):
        rank = len(kept)
        combination = np.zeros(len(noise))
        combination[position] = 1
        for _ in range(2):  # Gram-Schmidt is accurate when it is done twice.
            coordinates = basis[:rank] @ residual
            residual -= coordinates @ basis[:rank]
            combination -= coordinates @ whitener[:rank]
        length = np.linalg.norm(residual)
        if rank < most and length > np.linalg.norm(noise * combination):
            basis[rank], whitener[rank] = residual / length, combination / length
            kept.append(position)
    return Span(np.array(kept, dtype=int), basis[: len(kept)].T, whitener[: len(kept)].T)
