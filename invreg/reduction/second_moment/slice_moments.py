"""The means and covariance matrices of whitened variates within slices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invreg.core.arrays import Array
from invreg.core.saving import saved

# Added to a slice's variances, some of which are zero if it has fewer rows than predictors.
_RIDGE = 0.1


@saved("slice moments")
@dataclass(frozen=True, eq=False)
class SliceMoments:
    """The slices' moments of some whitened variates. A batch of fits adds leading axes."""

    shares: Array
    """Each slice's share of the weight."""
    means: Array
    covariances: Array
    strata: Array | None = None
    """With groups, that of each slice. The variates are then centred within the groups."""

    def of(self, combinations: Array) -> "SliceMoments":
        """Return the moments of ``variates @ combinations``."""
        covariances = combinations.T @ self.covariances @ combinations
        return SliceMoments(self.shares, self.means @ combinations, covariances, self.strata)

    @property
    def within(self) -> Array:
        """Slices × slices: in each row, the shares of the slices in that one's group."""
        strata = np.zeros(self.shares.shape[-1]) if self.strata is None else self.strata
        shares = self.shares[..., None, :] * (strata[:, None] == strata)
        return np.asarray(shares / np.maximum(shares.sum(axis=-1, keepdims=True), 1e-300))

    @property
    def outer_means(self) -> Array:
        return np.asarray(self.means[..., :, None] * self.means[..., None, :])

    @cached_property
    def baselines(self) -> Array:
        """The covariance matrix of each slice's whole group, with which the slice is compared."""
        if self.strata is None:
            return np.broadcast_to(np.eye(self.means.shape[-1]), self.covariances.shape)
        return self.group_average(self.covariances + self.outer_means)

    def group_average(self, matrices: Array) -> Array:
        """For each slice, average a matrix over the slices of its group."""
        flat = matrices.reshape(*matrices.shape[:-2], -1)
        return np.asarray((self.within @ flat).reshape(matrices.shape))

    def average(self, matrices: Array) -> Array:
        """Average a matrix for each slice."""
        return np.asarray(np.einsum("...h,...hjk->...jk", self.shares, matrices))

    def ranked_axes(self) -> Array:
        """Return the *log axes*: the eigenvectors of Σ fₕ log(Cₕ + 0.1 I), from the lowest.

        In the population they span what SAVE's directions span. In a sample they are far less
        drawn to one slice's outliers, and so leave less of the signal among the trailing ones.
        """
        logs = _logarithms(self.covariances)
        if self.strata is not None:
            logs -= _logarithms(self.baselines)
        return np.linalg.eigh(self.average(logs))[1]


def _logarithms(covariances: Array) -> Array:
    values, axes = np.linalg.eigh(covariances)
    logs = np.log(np.maximum(values, 0) + _RIDGE)
    return np.asarray((axes * logs[:, None]) @ axes.swapaxes(1, 2))
