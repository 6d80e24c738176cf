"""The best fits with d = 0, 1, 2, ... indices, on rows in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from invreg.core.arrays import Array
from invreg.core.moments import group_sums
from invreg.forward.features import MOST_BENDS, Features
from invreg.forward.index import Tilting
from invreg.forward.starts import gradient_directions, residual_directions
from invreg.smooth.families import Family, Gaussian
from invreg.smooth.fit import Fit, fit
from invreg.smooth.observations import Observations
from invreg.smooth.smooths import smooth_over

IndexFit = Fit[Tilting]

SCREENED_ROWS = 1_000
"""Starts are compared on about this many rows."""
LINK_PRICE = 4.0
"""By so much must bends lower -2 log restricted likelihood, for a link to have them. A straight
link then stays straight in about 97% of samples."""
_SURFACE_BENDS, _MOST_IN_LINKS = 25, 600
"""A link's bends for each index after the first, and those of all the links together."""
MIN_GAIN = 0.1
"""The share of the remaining deviance that a further direction must remove, by default."""
_FINALISTS, _STEPS = 3, 5
"""So many starts are tried beyond their first link. A stage of the search has so many steps."""


def best(fits: Sequence[IndexFit], prices: Sequence[float] | float = 0.0) -> IndexFit:
    """The fit with the least deviance, at a price of 3 for each degree of freedom."""
    dispersion = min(each.dispersion * each.equations.design_effect for each in fits)
    costs = [each.equations.deviance / dispersion + 3 * each.edf.sum() for each in fits]
    return fits[int(np.nan_to_num(np.add(costs, prices), nan=np.inf).round(5).argmin())]


def is_gain(null: float, plain: float, richer: float, share: float) -> bool:
    """Whether a richer fit's deviance is lower by a share of what the plain one leaves, or else of
    all that it explains. The second counts where the signal is weak."""
    return bool(plain - richer > share * max(min(plain, null - richer), 0))


@dataclass(eq=False)
class Search:
    """Each fit grows from the one before, by the best of several starts."""

    rows: Observations
    """Their values are the `features`, and any head of them is a sample."""
    features: Features
    family: Family
    prior: Array
    n_strata: int = 1
    hints: Array | None = None
    """Straight features × k: directions to start from besides the search's own, best first."""
    held: Array | None = None
    """Features × k: indices that every fit has, and that do not count in d."""
    detail: int = 1
    """A link has so many times the usual bends."""
    _fits: dict[int, IndexFit] = field(default_factory=dict, init=False)

    @cached_property
    def _level(self) -> Array:
        return self.family.start(self.rows)

    @cached_property
    def _held(self) -> Array:
        return np.empty((self.features.size, 0)) if self.held is None else self.held

    def head(self, count: int) -> "Search":
        """Return the search on about so many rows: more if they are wide, or events are rare."""
        count = max(count, 15 * self.features.size, 30 * self.n_strata)
        if self.family.dispersion:
            shares = self.family.expected(self.rows).mean(axis=0)
            count = int(count / np.clip(4 * np.minimum(shares, 1 - shares).min(), 1e-3, 1))
        if len(self.rows) <= 1.5 * count:
            return self
        return replace(self, rows=self.rows.take(slice(count)))

    def link(self, weights: Array, bent: bool = True, price: float = LINK_PRICE) -> IndexFit:
        """Standardise some indices, and fit a link to them as they stand."""
        shares = self.rows.case_weights / self.rows.case_weights.sum()
        indices, d = self.rows.values @ weights, weights.shape[1]
        indices -= (centre := shares @ indices)
        whiten, copies = whitener((indices.T * shares) @ indices), len(self._level) * self.n_strata
        count = self.detail * (MOST_BENDS if d == 1 else _SURFACE_BENDS * (d - 1))
        count = min(count, len(shares) // (4 * self.n_strata), _MOST_IN_LINKS // copies)
        # While the indices move, the bends must run on smoothly past where they were laid.
        smooth = smooth_over(indices @ whiten, shares, count * bent)
        smooth = replace(smooth, reach=np.outer([-np.inf, np.inf], np.ones(d)))
        links = np.zeros((len(self._level), self.n_strata, 1 + d + len(smooth.roughness)))
        links[:, :, 0] = self._level[:, None]
        own = self.features, weights @ whiten, -centre @ whiten, smooth, links, d
        # A plane cannot tell two directions apart, and their steps would follow rounding errors.
        price = -np.inf if d - self._held.shape[1] > copies else price
        flat = Tilting(*own, prior=self.prior, link_price=price)
        # For least squares the first step is exact. Any other family need only come near.
        tolerance = np.inf if isinstance(self.family, Gaussian) else 5.0
        return fit(flat, self.family, self.rows, steps=20, tolerance=tolerance, tunings=4)

    @cached_property
    def _covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.rows.values.T, aweights=self.rows.case_weights, ddof=0))

    def _tether(self, link: IndexFit) -> Array | None:
        """Charge an index one unit of deviance for a variance of 1 outside its starting span.

        Where a link is flat nothing else holds it, and a tail or a level could run off for ever.
        """
        if not len(link.predictor.smooth.roughness):
            return None
        along = self._covariance @ link.predictor.weights
        noise = link.dispersion * link.equations.design_effect
        return np.asarray(noise * (self._covariance - along @ along.T))

    def descend(self, link: IndexFit, steps: int = _STEPS, tolerance: float = 0.0) -> IndexFit:
        """Move the indices and the link together. By default a gain of 0.1% is not pursued."""
        whole = replace(link.estimate, n_held=self._held.shape[1], tether=self._tether(link))
        tolerance, tunings = tolerance or 0.3 + len(self.rows) / 1000, min(steps, _STEPS + 1)
        return fit(whole, link.family, self.rows, steps=steps, tolerance=tolerance, tunings=tunings)

    def _residuals(self, found: IndexFit) -> Array:
        return found.family.working(self.rows, found.predictor.eta(self.rows))[0]

    @cached_property
    def _whitened(self) -> tuple[Array, Array]:
        """Return what whitens the straight features within strata, and what it makes of them."""
        rows, weights = self.rows, self.rows.case_weights
        values = rows.values[:, : len(self.features.kept)]
        totals = group_sums(weights[:, None], rows.strata, self.n_strata).clip(1e-300)
        means = group_sums(values, rows.strata, self.n_strata, weights) / totals
        centred = values - (means if rows.strata is None else means[rows.strata])
        variances, axes = np.linalg.eigh((centred.T * weights) @ centred / len(centred))
        # A column may be constant in these rows, and then gets no weight in any start.
        whiten = axes / np.sqrt(np.where(variances > 1e-12 * variances[-1], variances, 1))
        return whiten, centred @ whiten

    @cached_property
    def ordinary(self) -> IndexFit:
        """Least squares, the GLM or Cox's model, with any curves: one index, a straight link."""
        whiten, white = self._whitened
        slopes = (white.T * self.rows.case_weights) @ self._residuals(self.fit(0))
        direction = whiten @ np.linalg.svd(slopes, full_matrices=False)[0][:, :1]
        start = np.eye(self.features.size, len(direction)) @ direction
        return self.descend(self.link(start, bent=False), 4 * _STEPS)

    def fit(self, d: int) -> IndexFit:
        if d not in self._fits:
            self._fits[d] = self._grown(d) if d else self.descend(self.link(self._held), 20, 0.01)
        return self._fits[d]

    def _grown(self, d: int) -> IndexFit:
        """Seek a further direction among the predictors' lines, and their curves as they stand."""
        before, p = self.fit(d - 1), len(self.features.kept)
        lines, bends = np.eye(self.features.size, p), before.predictor.weights[p:]
        shapes = [lines, before.predictor.shapes][: 1 + ((bends**2).sum() > 1e-6)]
        grown = [self._among(own)._add_direction(before, own, self) for own in shapes]
        chosen = grown.index(best(grown))
        link = self.link(shapes[chosen] @ grown[chosen].predictor.weights)
        if d == 1 and self.held is None:
            return self._or_ordinary(self.descend(link))
        # A direction that gains no more than chance would is not worth refining.
        fall = (before.equations.deviance - link.equations.deviance) / link.dispersion
        return self.descend(link, _STEPS if fall + link.decrement > self._chance else 1)

    @property
    def _chance(self) -> int:
        """A search gains about two units of deviance for each predictor, with nothing to find."""
        return 2 * len(self.features.kept)

    def _or_ordinary(self, found: IndexFit) -> IndexFit:
        """Choose between a searched index and the ordinary model's, with its link set free.

        Where the ordinary model explains most of what can be, its index replicates far better.
        """
        freed = self.descend(self.link(self.ordinary.predictor.weights))
        fits = self.fit(0), self.ordinary, freed, found
        null, straight, plain, searched = (each.equations.deviance for each in fits)
        if 2 * (null - straight) < null - min(plain, searched) - self._chance * found.dispersion:
            return best([freed, found])
        is_better = is_gain(null, plain, searched, MIN_GAIN)
        return best([freed, found], [0, self._chance]) if is_better else freed

    def _among(self, shapes: Array) -> "Search":
        """Return the search among some fixed curves, one for each predictor."""
        if not self.features.curves:
            return self
        rows = replace(self.rows, values=(shapes.T @ self.rows.values.T).T)
        return replace(self, rows=rows, features=self.features.straight)

    @cached_property
    def _head(self) -> "Search":
        return self.head(SCREENED_ROWS)

    @cached_property
    def _steepest(self) -> Array:
        (whiten, white), rows = self._whitened, self._head.rows
        residuals = self._residuals(self.fit(0))[: len(rows)]
        steepest = gradient_directions(white[: len(rows)], residuals, rows.case_weights)
        return np.asarray(whiten @ steepest)

    def _starts(self, weights: Array, residuals: Array) -> list[Array]:
        d, (whiten, white) = weights.shape[1], self._whitened
        frame = np.linalg.qr(np.linalg.solve(whiten, weights), mode="complete")[0]
        inside, outside = np.hsplit(white @ frame, [d])
        added = residual_directions(inside, outside, residuals, self.rows.case_weights)
        starts = [np.column_stack([weights, whiten @ (frame[:, d:] @ each)]) for each in added]
        if len(frame) == d + 1 or self.held is not None:
            return starts[: 1 + (len(frame) > d + 1)]
        whole = [self._steepest] + ([] if self.hints is None else [self.hints])
        return starts + [each[:, : d + 1] for each in whole if each.shape[1] > d]

    def _add_direction(self, before: IndexFit, shapes: Array, parent: "Search") -> IndexFit:
        """Screen the starts by their links, and then by two steps, on some of the rows."""
        head = self._head
        starts = self._starts(shapes.T @ before.predictor.weights, parent._residuals(before))
        links = [head.link(start, price=0) for start in starts]
        promised = [each.objective - each.decrement * each.dispersion for each in links]
        order = np.argsort((promised / (abs(np.min(promised)) + 1e-300)).round(9), kind="stable")
        tried = best([head.descend(links[at], 2) for at in order[:_FINALISTS]])
        start = tried.predictor, tried.family, head.rows
        return fit(*start, steps=_STEPS - 1, tolerance=1.0, tunings=2, strengths=tried.strengths)


def whitener(covariance: Array) -> Array:
    """The triangular map to uncorrelated indices with variance 1, each from those before it."""
    steadied = covariance + np.diag(1e-12 * covariance.diagonal() + 1e-200)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(steadied)).T)
