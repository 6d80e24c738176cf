"""The first-moment tests of dimension and of predictors, for clustered or serial rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag, null_space

from invreg.core.arrays import Array
from invreg.core.rows import Block, Rows
from invreg.reduction.common.variates import Variates
from invreg.stats.clusters import ClusterTest, cluster_products, null_scores, over_pairs


@dataclass(frozen=True, eq=False)
class ClusteredVariates:
    """Each cluster's cross-products of the orthonormal predictors, basis and intercepts."""

    products: list[Array]
    """By way."""
    p: int
    q: int

    @staticmethod
    def of(rows: Rows, variates: Variates) -> "ClusteredVariates":
        p, q = variates.cross.shape
        width, factors = p + q + len(variates.totals), partial(_factors, variates=variates)
        products = cluster_products(rows, factors, (width, width), variates.origin)
        return ClusteredVariates(products, p, q)

    def dimension_test(self, d: int) -> ClusterTest:
        """Regress the trailing predictors on the basis. The split is jackknifed by cluster."""
        ways = [products[:, : self.p, self.p : self.p + self.q] for products in self.products]
        cross, stacks = ways[0].sum(axis=0), [each.reshape(-1, self.q) for each in ways]
        right = np.linalg.eigh(cross.T @ cross - over_pairs([own.T @ own for own in stacks]))[1]
        left = np.linalg.qr(cross @ right[:, self.q - d :], mode="complete")[0][:, d:]
        regressors = np.vstack([np.zeros((self.p, self.q)), right])
        return self._test(np.vstack([left, np.zeros((self.q, self.p - d))]), regressors, self.q - d)

    def coordinate_test(self, axes: Array) -> ClusterTest:
        """Regress the basis on the predictors, of whose variates `axes` are the part to test."""
        left = np.hstack([axes, null_space(axes.T)])
        regressors = np.vstack([left, np.zeros((self.q, self.p))])
        return self._test(np.eye(self.p + self.q)[:, self.p :], regressors, axes.shape[1])

    def _test(self, responses: Array, regressors: Array, tested: int) -> ClusterTest:
        """Both are combinations of the variates. The intercepts join the regressors."""
        width = self.p + self.q
        fitted = block_diag(regressors, np.eye(self.products[0].shape[1] - width))
        scores = []
        for products in self.products:
            half = fitted.T @ products
            cross = half[..., :width] @ responses
            scores.append(null_scores(half @ fitted, cross, tested))
        return ClusterTest(float((cross[:, :tested].sum(axis=0) ** 2).sum()), scores)


def _factors(block: Block, variates: Variates) -> tuple[Array, Array]:
    x, f = variates.read(block, 1 / np.sqrt(variates.totals.sum()))
    columns = np.hstack([x, f.dense(), variates.intercepts(block)])
    return columns, columns * block.case_weights[:, None]
