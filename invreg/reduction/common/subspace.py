"""The estimated directions, and the reduced predictors that they give."""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.moments import Compressed
from invreg.core.rank import Span
from invreg.core.rows import LocalRows
from invreg.core.saving import saved
from invreg.core.wording import plural
from invreg.sample.local import LocalSample
from invreg.sample.lone import refusal


@saved("subspace")
@dataclass(frozen=True, eq=False)
class Subspace:
    """Directions in the space of the predictors, most important first."""

    eigenvalues: Array
    """One for each identified direction."""
    vectors: Array
    """Predictors × at least as many directions. Each gives a variate with variance 1."""
    kept: Array
    """The positions of the predictors that were not set aside."""
    origin: Array
    mean: Array
    """The training mean, relative to `origin`."""
    scale: Array
    """The predictors' standard deviations."""

    @staticmethod
    def of(
        compressed: Compressed,
        vectors: Array,
        eigenvalues: Array,
        kept: Array,
        omitted: Array | float = 0,
    ) -> "Subspace":
        """Hold vectors of any signs. `omitted` are sums of squares that `compressed` lacks."""
        p, total = len(vectors), compressed.total_root()[:, : len(vectors)]
        scale = np.sqrt(((total * total).sum(axis=0) + omitted) / compressed.weights.sum())
        vectors = vectors * direction_signs(vectors, scale)
        return Subspace(
            eigenvalues, vectors, kept, compressed.origin[:p], compressed.mean[:p], scale
        )

    @staticmethod
    def rotate(
        compressed: Compressed, predictors: Span, rotation: Array, eigenvalues: Array
    ) -> "Subspace":
        """Map the eigenvectors of a kernel in whitened coordinates back to the predictors.

        The whitened predictors are ``(x - mean) @ predictors.whitener * sqrt(n)``.
        """
        vectors = predictors.whitener @ rotation * np.sqrt(compressed.weights.sum())
        return Subspace.of(compressed, vectors, eigenvalues, predictors.kept)

    def largest(self, directions: Array, most: int) -> Array:
        """The `most` predictors with the largest standardised coefficients that are not zero."""
        sizes = np.abs(unit_length(directions * self.scale[:, None]))[self.kept].max(axis=1)
        return self.kept[np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))]]

    def log_det(self) -> float:
        """That of the predictors' covariance matrix, where the vectors whiten them all."""
        return float(-2 * np.linalg.slogdet(self.vectors[self.kept])[1])

    def leading(self, d: int) -> Array:
        """The first `d` vectors, unless `remove_data` has withheld some of them."""
        if d > (most := self.vectors.shape[1]):
            raise refusal(f"More than {plural(most, 'direction')}")
        return self.vectors[:, :d]

    def directions(self, d: int) -> Array:
        """The first `d` vectors at unit length."""
        return unit_length(self.vectors[:, :d])


def direction_signs(vectors: Array, scale: Array) -> Array:
    """The signs that make each vector's largest standardised coefficient positive."""
    sizes = np.abs(vectors) * scale[:, None]
    # The first of those that tie to within rounding, so that rounding never decides a sign.
    largest = (sizes >= (1 - 1e-9) * sizes.max(axis=0)).argmax(axis=0)
    return np.where(vectors[largest, np.arange(vectors.shape[1])] < 0, -1.0, 1.0)


def unit_length(vectors: Array) -> Array:
    lengths = np.sqrt((vectors * vectors).sum(axis=0))
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1) + 0.0)


def direction_labels(d: int) -> list[str]:
    return [f"dir{k + 1}" for k in range(d)]


def project(sample: LocalSample, subspace: Subspace, vectors: Array) -> Array:
    """Return ``(x - mean) @ vectors`` for each row."""
    rows = LocalRows(sample.columns("predictors"))
    reduced = rows.stack(lambda block: block.values @ vectors, subspace.origin)
    reduced -= subspace.mean @ vectors
    return reduced
