"""The forward fit of the engine's rows: what the models and the shared analysis call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import logit

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.moments import Compressed, compress
from invreg.core.rank import span
from invreg.core.rows import Block, Rows, add, merge_pairwise
from invreg.core.saving import saved
from invreg.reduction.common.subspace import direction_signs
from invreg.reduction.forward.added import Test, search_test, strongest
from invreg.reduction.forward.batches import Batch, Scaling, draw_sample
from invreg.reduction.forward.covariance import Uncertainty
from invreg.reduction.forward.descent import State, descend, finish
from invreg.reduction.forward.fit import Fit
from invreg.reduction.forward.hazard import Hazard
from invreg.reduction.forward.losses import Logistic, Loss, Squared
from invreg.reduction.forward.restricted import restricted_test
from invreg.reduction.forward.search import ALPHA, Search

SAMPLE_ROWS = 20_000
"""The dimension is chosen on at most this many rows."""
MAX_PARAMS = 1_000
"""Free parameters of the directions, d(p - d). Each step costs their square for each row."""
_RESTRICTED_WORK = 2e7
"""Past this many rows × free parameters², a fit without each term costs more than the search."""
WORTH_A_REFIT = 0.2
"""A refit can only raise a p-value, so one above any usual level is left as it is."""
CHUNK = 4_000
"""Rows at a time, since a link's basis is wider than a block."""


@saved("forward estimate")
@dataclass(frozen=True, eq=False)
class ForwardEstimate:
    """A fit and its covariance, in terms of the predictors. It holds no rows."""

    scaling: Scaling
    covariance: Uncertainty

    @property
    def fit(self) -> Fit:
        return self.covariance.bread.fit

    @property
    def vectors(self) -> Array:
        """Predictors × d. The indices are uncorrelated with variance 1; the mean's come first."""
        return np.asarray(self.scaling.whitener @ self.fit.basis)

    @property
    def _standardiser(self) -> Array:
        whitener = self.scaling.whitener
        return np.asarray(self.scaling.spreads[: len(whitener), None] * whitener)

    @property
    def coefficients(self) -> Array:
        """`vectors` for predictors with standard deviation 1, which no change of units alters."""
        return np.asarray(self._standardiser @ self.fit.basis)

    @property
    def _shrinkage(self) -> Array:
        """A unit vector tilted by Δ keeps 1 - ‖Δ‖²/2 of itself. This is the expected loss.

        It is all the error that there is in the coefficient of a predictor that makes up a
        direction alone, so its square is added to the variance.
        """
        direction = np.nonzero(self.fit.free)[0]
        tilts = np.bincount(direction, self.covariance.tilts.diagonal(), self.fit.d)
        return np.asarray(self.coefficients * (1 - 1 / np.sqrt(1 + tilts)))

    @property
    def cov_coefficients(self) -> Array:
        """The covariance of ``coefficients.ravel()``, with no turning within their span."""
        shrinkage = self._shrinkage.ravel()
        covariance = self.covariance.of_coefficients(self._standardiser)
        return np.asarray(covariance + np.outer(shrinkage, shrinkage))

    @property
    def standard_errors(self) -> Array:
        derivative = self.covariance.loadings(self._standardiser)
        variances = ((derivative @ self.covariance.tilts) * derivative).sum(axis=2)
        return np.asarray(np.sqrt(variances + self._shrinkage**2))

    def sensitivity(self, columns: Sequence[int]) -> float:
        """Σ precision × (change in the links)², as some predictors move by their covariance."""
        kept = self.scaling.kept
        # Column j of the whitener's inverse is predictor j, as a direction among whitened ones.
        own = self._unwhitener[:, np.isin(np.flatnonzero(kept), columns)]
        moves = own @ self.vectors[[at for at in columns if kept[at]]]
        return float(((moves @ self.covariance.information) * moves).sum())

    @cached_property
    def _unwhitener(self) -> Array:
        return np.linalg.inv(self.scaling.whitener[self.scaling.kept])

    def wald(self, columns: Sequence[int]) -> tuple[float, int, float]:
        """Test that some predictors are in no direction: statistic, df and p-value."""
        return self.covariance.wald(self.scaling.whitener[list(columns)])


def _totals(block: Block, origin: Array, n_classes: int) -> tuple[Array, Array]:
    weights = block.case_weights
    codes = np.rint(block.values[:, -1] + origin[-1]) if n_classes else np.zeros(len(weights))
    each = weights if block.counts is None else weights / block.counts
    return weights @ each, np.bincount(codes.astype(np.intp), weights, n_classes)


def _on_block(block: Block, function: Callable[[Batch], Any], scaling: Scaling) -> Any:
    chunks = (block.take(slice(at, at + CHUNK)) for at in range(0, len(block.values), CHUNK))
    return merge_pairwise((function(scaling.batch(chunk)) for chunk in chunks), add)


class Forward:
    """The regression of a response on a few combinations of `p` predictors.

    Parameters
    ----------
    rows : Rows
        The predictors, then the numeric responses or one column of class codes. Their cells, if
        any, are strata, each with a link of its own.
    p : int
        The number of predictors. Collinear ones are set aside.
    n_classes : int
        The number of classes, which are coded from 0. It is 0 for numeric responses.
    shortest : float
        If positive, the response is a time and whether it is an event, and a time of 0 is raised
        to this.
    spread : bool
        Whether to seek directions that change only the spread of a numeric response.
    hints : array, optional
        Predictors × k: directions to start from besides the search's own, best first.
    compressed : Compressed, optional
        The rows' moments, if they are at hand.
    """

    def __init__(
        self,
        rows: Rows,
        p: int,
        *,
        n_classes: int = 0,
        shortest: float = 0.0,
        spread: bool = True,
        hints: Array | None = None,
        compressed: Compressed | None = None,
    ) -> None:
        self.rows, compressed = rows, compressed or compress(rows)
        total = compressed.weights.sum()
        root = compressed.root / np.sqrt(total)
        predictors = span(compressed.root[:, :p], compressed.noise[:p])
        self.root = root[:, :p]
        """Its cross-products are the predictors' covariance matrix within strata."""
        self._to_whitened = predictors.basis.T @ self.root
        spreads = np.linalg.norm(root, axis=0)
        spreads[spreads * np.sqrt(total) <= compressed.noise] = 1
        squares, counts = rows.reduce(
            partial(_totals, origin=compressed.origin, n_classes=n_classes),
            origin=compressed.origin,
        )
        self.variances = (compressed.total_root()[:, p:] ** 2).sum(axis=0) / total
        """Of the numeric responses, over all strata."""
        self.size = float(total**2 / squares)
        """Kish's effective number of rows."""
        self.shares = counts / total if n_classes else None
        whitener = predictors.whitener * np.sqrt(total)
        self.scaling = Scaling(
            compressed.origin,
            compressed.means,
            whitener,
            spreads,
            n_classes,
            self.size / total,
            shortest,
        )
        self.sample = draw_sample(rows, self.scaling, compressed, self.shares, SAMPLE_ROWS)
        loss, hints = self.loss_for(self.sample), None if hints is None else self.whitened(hints)
        self.search = Search(self.sample, loss, spread and loss.quadratic, hints)

    def loss_for(self, batch: Batch) -> Loss:
        if self.scaling.shortest:
            return Hazard.of(batch.y, batch.case_weights)
        return Logistic() if self.scaling.n_classes else Squared()

    def whitened(self, vectors: Array) -> Array:
        """Directions among the predictors, as directions among the whitened ones."""
        return np.asarray(self._to_whitened @ vectors)

    @cached_property
    def most_d(self) -> int:
        """The most directions that can be fitted: two rows a parameter, and `MAX_PARAMS`.

        Under unequal weights, each parameter also needs one effective row.
        """
        p = self.search.p
        for d in range(1, p + 1):
            rows = min(self.rows.nobs, SAMPLE_ROWS, 2 * self.sample.size - 2 + 1e-6)
            if d * (p - d) > MAX_PARAMS or self.rows_needed(d) > rows:
                return d - 1
        return p

    def rows_needed(self, d: int) -> int:
        return 2 * (d * (self.search.p - d) + self.sample.n_strata * (d + 1))

    def test(self, d: int, candidates: Array | None = None) -> Test:
        """Test that `d` directions are enough, for ``d < most_d``.

        `candidates` (predictors × k) are another method's first d + 1 directions. They add a
        score test that takes them as given, so its p-value is to be used only as the larger of
        it and that method's own.
        """
        if candidates is None:
            return self.search.step(d).test
        given = self.search.candidate_test(d, self.whitened(candidates))
        settled = given.pvalue < ALPHA / 50 or self.search.frugal
        return given if settled else strongest(given, self.test(d))

    def choose(self, max_d: int, least: int = 0) -> int:
        """The first d from `least` that `test` keeps, up to `max_d` and `most_d`."""
        most = max(min(max_d, self.most_d), least)
        return next((d for d in range(least, most) if self.test(d).pvalue >= ALPHA), most)

    def vectors(self, d: int) -> Array:
        """Predictors × d: the search's directions, with no pass over the rows."""
        return np.asarray(self.scaling.whitener @ self.search.joint(d).fit.basis)

    def estimate(
        self, d: int, start: Array | None = None, *, all_rows: bool = True, straight: bool = False
    ) -> ForwardEstimate:
        """Fit `d` directions to convergence, with their covariance.

        With `start` (predictors × d) there is no search. Without `all_rows` the fit stays on the
        bounded sample. `straight` fits a linear or logistic regression as one direction, whose
        Wald tests hold their level even where the dimension is 0.
        """
        search, batch = self.search, self.sample
        if straight:
            state = search.straight
        elif start is None:
            state = search.final(d)
        else:
            state = descend(search.calibrated(search.start(self.whitened(start), batch)), 100)
            if search.spread:
                state = descend(search.with_spread(state), 100)
        return self.conclude(_in_order(state, self._signs), all_rows)

    def estimate_for_terms(self, d: int) -> ForwardEstimate:
        """Fit d directions. For d = 0 the fit is linear, which is valid with no signal."""
        if max(d, 1) > self.most_d:
            raise NotAvailable(
                f"The forward fit has too few rows, or too many predictors, for d = {max(d, 1)}. "
                "Use a smaller d, or another method."
            )
        return self.estimate(max(d, 1), straight=d == 0)

    def test_predictors(
        self, estimate: ForwardEstimate, columns: Sequence[int]
    ) -> tuple[float, int, float]:
        """The weaker of Wald's test and, if the sample has every row, `restricted_test`."""
        wald, fit, batch = estimate.wald(columns), estimate.fit, self.sample
        too_large = len(batch) < self.rows.nobs or len(batch) * fit.n_params**2 > _RESTRICTED_WORK
        if wald[2] > WORTH_A_REFIT or too_large or len(batch.z) - len(columns) < fit.d:
            return wald
        state = State.of(fit, batch, tune=False)
        restricted = restricted_test(state, self.scaling.whitener[list(columns)])
        return restricted if restricted[2] > wald[2] else wald

    def may_be_straight(self) -> bool:
        """Whether a bent link gains no more on a straight one than a search does by chance.

        With a weak signal, useless predictors can turn the index until a bend fits a few rows.
        """
        bent = self.search.state(1)
        if len(self.sample) < self.rows.nobs or bent.fit.spread is not None:
            return False
        return search_test(self.search.straight, bent).pvalue >= ALPHA

    def conclude(self, state: State, all_rows: bool) -> ForwardEstimate:
        """Take a fit of the bounded sample on to all the rows, if asked, and to its covariance."""
        batch, fit = self.sample, state.fit
        if all_rows and len(batch) < self.rows.nobs:
            # The design effect grows with the clusters, of which the sample has a part each.
            effect = 1 + (batch.design_effect - 1) * self.rows.nobs / len(batch)
            fit, products = finish(self._unsampled(fit), self.reduce, self.size, effect)
            covariance = Uncertainty.by_passes(
                fit, products, self.reduce, self.size, State.of(fit, batch)
            )
            return ForwardEstimate(self.scaling, covariance)
        covariance = Uncertainty.of(state)
        bread = replace(covariance.bread, fit=self._unsampled(fit))
        return ForwardEstimate(self.scaling, replace(covariance, bread=bread))

    def _signs(self, basis: Array) -> Array:
        return direction_signs(self.scaling.whitener @ basis, np.linalg.norm(self.root, axis=0))

    def reduce(self, function: Callable[[Batch], Any]) -> Any:
        """Add up a function's results over all the rows."""
        on_block = partial(_on_block, function=function, scaling=self.scaling)
        return self.rows.reduce(on_block, origin=self.scaling.origin)

    def _unsampled(self, fit: Fit) -> Fit:
        """Undo the shift in log odds that oversampling a class gives."""
        if self.shares is None or len(self.sample) == self.rows.nobs:
            return fit
        link, batch = fit.links[0], self.sample
        sampled = (batch.y @ batch.case_weights / batch.size).clip(1e-9, 1 - 1e-9)
        coefficients = link.coefficients.copy()
        shares = self.shares[-len(sampled) :].clip(1e-9, 1 - 1e-9)
        coefficients[..., 0] += (logit(shares) - logit(sampled))[:, None]
        return replace(fit, links=(replace(link, coefficients=coefficients),))


def _in_order(state: State, signs: Callable[[Array], Array]) -> State:
    """Turn the directions of the mean, and the others, to the principal axes of their gradients."""
    fit, batch, basis, start = state.fit, state.batch, state.fit.basis.copy(), 0
    for fitted in state.smooths:
        link = fitted.link
        parts = fit.linearise(link, batch, fitted.y, fitted.design)
        outer = sum(
            batch.products(part.gradient[start:], part.weights).sum(axis=0) / dispersion
            for part, dispersion in zip(parts, link.dispersions, strict=True)
        )
        basis[:, start : link.d] = basis[:, start : link.d] @ np.linalg.eigh(outer)[1][:, ::-1]
        start = link.d
    return replace(state, fit=replace(fit, basis=basis * signs(basis)))
