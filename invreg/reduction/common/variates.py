"""Each row's variates of the predictors and of the response, for every pass after the fit."""

from dataclasses import dataclass, replace

import numpy as np

from invreg.core.arrays import Array
from invreg.core.limits import check_cells
from invreg.core.moments import Compressed, indicators
from invreg.core.rows import Block, Rows
from invreg.reduction.common.canonical import Canonical
from invreg.reduction.common.subspace import Subspace
from invreg.stats.ordering import value_order
from invreg.stats.permutation import PairedRows
from invreg.stats.quadratic_form import Scores, squares


@dataclass(frozen=True, eq=False)
class Variates:
    """Maps from a block, less `origin`, to p variates of the predictors and q of the response.

    Within strata, each side's variates have mean 0 and are uncorrelated with variance 1.
    """

    origin: Array
    means: Array
    """Strata × columns."""
    totals: Array
    """The weight of each stratum."""
    left: Array
    """The block's first columns × p."""
    right: Array
    """The block's last columns × q, or if `coded`, the q variates of each of its cells."""
    coded: bool
    cross: Array
    """The p × q covariances of the two sides."""
    strata: Array | None = None
    """The stratum of each cell."""

    @staticmethod
    def of(subspace: Subspace, canonical: Canonical) -> "Variates":
        """Return the canonical variates of a first-moment fit."""
        compressed, strata = canonical.compressed, canonical.strata
        right, coded = np.asarray(canonical.basis_vectors), canonical.scores is not None
        if canonical.scores is not None:
            right = complete_contrasts(
                compressed.weights / compressed.weights.sum(), strata, canonical.scores
            )
        cross = np.zeros((subspace.vectors.shape[1], right.shape[1]))
        np.fill_diagonal(cross, canonical.correlations)
        return Variates.within(compressed, strata, subspace.vectors, right, coded, cross)

    @staticmethod
    def within(
        moments: Compressed,
        strata: Array | None,
        left: Array,
        right: Array,
        coded: bool,
        cross: Array,
    ) -> "Variates":
        """Return the variates that some maps give of rows centred within their strata."""
        stratum = np.zeros(len(moments.weights), int) if strata is None else strata
        means = moments.stratum_means(strata)[np.unique(stratum, return_index=True)[1]]
        totals = np.bincount(stratum, moments.weights)
        return Variates(moments.origin, means, totals, left, right, coded, cross, strata)

    @property
    def table(self) -> Array | None:
        """Each cell's variates as `orthonormal` gives them, if they are coded."""
        return self.right / np.sqrt(self.totals.sum()) if self.coded else None

    def rotate(self, left: Array, right: Array | None = None) -> "Variates":
        """Return some combinations of each side's variates."""
        turned = replace(self, left=self.left @ left, cross=left.T @ self.cross)
        if right is None:
            return turned
        return replace(turned, right=self.right @ right, cross=turned.cross @ right)

    def read(self, block: Block, scale: float = 1.0) -> tuple[Array, Scores]:
        """Return both sides' variates, times `scale`. The block is centred in place."""
        values, left, right = block.values, self.left * scale, self.right * scale
        values -= self.means[self._strata(block)]
        if self.coded:
            return values @ left, Scores(right, block.cells)
        # Column order, in which scaling each row by a number of its own is quickest.
        x, f = left.T @ values[:, : len(left)].T, right.T @ values[:, -len(right) :].T
        return x.T, Scores(f.T)

    def orthonormal(self, block: Block) -> tuple[Array, Scores, Array]:
        """Return the variates times √(wᵢ / Σ w), and the leverage on the intercepts, of a case."""
        x, f = self.read(block, 1 / np.sqrt(self.totals.sum()))
        if block.weights is not None:
            root = np.sqrt(block.each_weight)
            f = replace(f, scale=root)
            x *= root[:, None]
        return x, f, np.asarray(block.each_weight / self.totals[self._strata(block)])

    def intercepts(self, block: Block) -> Array:
        """The strata's indicators, each with the weighted sum of squares 1."""
        columns = indicators(self._strata(block), len(block.values), len(self.totals))
        return np.asarray(columns / np.sqrt(self.totals))

    def _strata(self, block: Block) -> Array | int:
        return 0 if self.strata is None else self.strata[block.cells]

    def sort_keys(self, block: Block) -> Array:
        """Rows × keys for `value_order`. The first two ignore the order of the columns as well."""
        x, f = self.read(block)
        mixed = block.values[:, : len(self.left)] @ _mixture(self.left)
        if not self.coded:
            mixed += block.values[:, -len(self.right) :] @ _mixture(self.right) * np.pi
        return np.column_stack([squares(x), f.squares(), mixed, block.each_weight])

    def gather(self, rows: Rows, finer: Array | None = None) -> PairedRows:
        """Collect the variates of all cases by stratum, in an order that their values decide.

        `finer` is a number for each row. Its variation within cells becomes one more variate.
        """
        block = rows.reduce(_copy, _stack, self.origin)
        if block.counts is not None:
            width = 8 * (len(self.origin) + 4)
            check_cells(rows.nobs * width, "Permuting every case", "Use the test 'robust'.")
            cases = np.arange(len(block.values)).repeat(block.counts.astype(np.intp))
            weights = None if np.ptp(block.each_weight) == 0 else block.each_weight
            block = replace(block, weights=weights, counts=None).take(cases)
            finer = None if finer is None else finer[cases]
        strata = None if self.strata is None else self.strata[block.cells]
        x, f = self.read(_copy(block))
        order = value_order(strata, *self.sort_keys(block).T, block.cells, finer)
        if finer is not None:
            cells, weights = np.asarray(block.cells), block.case_weights
            finer = (
                finer - (np.bincount(cells, weights * finer) / np.bincount(cells, weights))[cells]
            )
            finer /= np.sqrt(np.average(finer**2, weights=weights))
            f = Scores(np.column_stack([f.dense(), finer]))
        block = replace(block, strata=strata).take(order)
        return PairedRows(x[order], f.take(order), block.weights, block.strata)


def complete_contrasts(weights: Array, strata: Array | None, *leading: Array) -> Array:
    """Extend any variates of the cells to all contrasts within strata, with Σ w v v' = I."""
    strata = np.zeros(len(weights), int) if strata is None else strata
    root, n_strata = np.sqrt(weights)[:, None], strata.max() + 1
    known = root * np.hstack([np.eye(n_strata)[strata], *leading])
    basis, triangle = np.linalg.qr(known, mode="complete")
    basis[:, : known.shape[1]] *= np.where(triangle.diagonal() < 0, -1, 1)
    return np.asarray(basis[:, n_strata:] / root)


def _mixture(vectors: Array) -> Array:
    """An arbitrary combination of columns, free of their units and of any turn of the variates."""
    return np.asarray(np.cos(np.arange(len(vectors))) * np.sqrt(squares(vectors)))


def _copy(block: Block) -> Block:
    return replace(block, values=block.values.copy())


def _stack(first: Block, second: Block) -> Block:
    pairs = zip(vars(first).values(), vars(second).values(), strict=True)
    values, *labels = (a if a is None else np.concatenate([a, b]) for a, b in pairs)
    return Block(np.asarray(values), *labels)
