"""The means and covariance matrices of whitened variates within slices."""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.saving import saved


@saved("slice moments")
@dataclass(frozen=True, eq=False)
class SliceMoments:
    """The slices' moments of some whitened variates. A batch of fits adds leading axes."""

    shares: Array
    """Each slice's share of the weight."""
    means: Array
    covariances: Array

    def of(self, combinations: Array) -> "SliceMoments":
        """Return the moments of ``variates @ combinations``."""
        covariances = combinations.T @ self.covariances @ combinations
        return SliceMoments(self.shares, self.means @ combinations, covariances)

    def average(self, matrices: Array) -> Array:
        """Average a matrix for each slice."""
        average: Array = np.einsum("...h,...hjk->...jk", self.shares, matrices)
        return average
