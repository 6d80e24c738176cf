"""Bootstrap standard errors and intervals for the directions, and the subspace's stability."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array, read_only
from invreg.core.limits import check_cells
from invreg.core.resampling import N_RESAMPLES, Seed, as_generator, check_count, check_resolution
from invreg.core.wording import plural
from invreg.reduction.analysis.reduction import Results
from invreg.reduction.analysis.refits import line_up, refitting
from invreg.reduction.analysis.report import MOST_PREDICTORS
from invreg.reduction.common.subspace import Subspace, direction_labels
from invreg.summary import Summary, coefficient_panel, number

_CERTAIN_ERRORS = 5


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapResults:
    """The directions in resamples of the rows, lined up with the estimate.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> res.bootstrap(d=1, n_resamples=200, rng=0)
    <BootstrapResults: 1 direction, 200 resamples>
    """

    _title: str
    _names: list[str]
    _nobs: int
    _subspace: Subspace
    _vectors: Array
    """Resamples × predictors × directions, each giving a variate with variance 1."""
    standardized: bool
    """Whether the coefficients are those of predictors scaled to unit variance."""
    distances: Array
    """Each resample's `subspace_distance` from the estimate, under the predictors' covariance."""
    _n_clusters: int
    _linear: bool

    @property
    def _inflation(self) -> float:
        """Resampling G clusters gives a variance that is too small by (G - 1) / G."""
        return (
            float(np.sqrt(self._n_clusters / (self._n_clusters - 1))) if self._n_clusters else 1.0
        )

    def _frame(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, self._names, direction_labels(self._vectors.shape[2]))

    @property
    def resamples(self) -> Array:
        """The aligned directions at unit length, as resamples × predictors × directions."""
        return np.asarray(self._vectors / np.linalg.norm(self._vectors, axis=1, keepdims=True))

    @property
    def params(self) -> pd.DataFrame:
        """The estimated directions, as predictors × directions."""
        return self._frame(self._subspace.directions(self._vectors.shape[2]))

    @property
    def bse(self) -> pd.DataFrame:
        """The standard errors of `params`."""
        return self._frame(self.resamples.std(axis=0, ddof=1) * self._inflation)

    @property
    def stability(self) -> float:
        """The mean squared correlation of the reduced predictors with their resampled versions.

        With several directions it is that of the least stable combination. It is 1 for a
        subspace that never moves.
        """
        return float(1 - np.mean(self.distances**2))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return confidence intervals for the directions' coefficients.

        They are percentile intervals, corrected for the shrinkage that scaling a noisy vector to
        unit length causes. So they can reach 1 or -1. With G clusters, they are widened to match a
        t distribution with G - 1 degrees of freedom.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level.

        Returns
        -------
        DataFrame
            Columns ``lower`` and ``upper``, indexed by direction and then predictor.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> res.bootstrap(d=1, rng=0).conf_int().loc["dir1"].shape
        (3, 2)
        """
        check_alpha(alpha)
        check_resolution(len(self.distances), alpha, tails=2)
        vectors = self._vectors
        if self._n_clusters:
            widening = stdtrit(self._n_clusters - 1, alpha / 2) / ndtri(alpha / 2) * self._inflation
            vectors = vectors + (widening - 1) * (vectors - vectors.mean(axis=0))
        lower, upper = _limits(vectors, self._subspace.directions(vectors.shape[2]), alpha)
        limits = {"lower": lower.T.ravel(), "upper": upper.T.ravel()}
        levels = [direction_labels(vectors.shape[2]), self._names]
        return pd.DataFrame(
            limits, pd.MultiIndex.from_product(levels, names=["direction", "predictor"])
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """Tabulate the coefficients with their standard errors and intervals.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level.

        Returns
        -------
        Summary

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> len(res.bootstrap(d=1, rng=0).summary().tables)
        2
        """
        count, p, d = self._vectors.shape
        limits = self.conf_int(alpha).to_numpy().reshape(d, p, 2)
        params, bse = self.params.to_numpy(), self.bse.to_numpy()
        shown, panels = self._subspace.kept, []
        for j, label in enumerate(direction_labels(d)):
            if len(self._subspace.kept) > MOST_PREDICTORS:
                shown = self._subspace.largest(params[:, [j]], MOST_PREDICTORS)
            names = [self._names[at] for at in shown]
            estimates = {"std coef" if self.standardized else "coef": params[shown, j]}
            figures = bse[shown, j], limits[j, shown], alpha
            panels.append(coefficient_panel(label, names, estimates, *figures))
        facts = [
            ("No. Observations", f"{self._nobs:,}"),
            ("No. Resamples", f"{count:,}"),
            ("Stability", f"{self.stability:.4f}"),
            (
                f"Distance, {100 * (1 - alpha):g}% point",
                number(np.quantile(self.distances, 1 - alpha)),
            ),
        ]
        notes = [
            "Stability is the mean squared correlation of the reduced predictors with their "
            "resampled versions. Distance is the sine of the largest angle between them."
        ]
        if self._n_clusters:
            notes.append(f"Whole clusters were resampled, of which there are {self._n_clusters:,}.")
        if self._linear:
            notes.append("Resamples are solved to first order, by one step from the estimate.")
        if d > 1:
            notes.append(
                "Resamples are rotated to match the estimate, so the errors are those of the "
                "subspace, and not of the choice of directions within it."
            )
        if len(shown) < len(self._subspace.kept):
            notes.append(
                f"Shown: the {len(shown)} of {p:,} predictors with the largest standardised "
                "coefficients. bse and conf_int() give all."
            )
        return Summary(
            "Bootstrap of the Directions", [("Method", self._title)], facts, panels, notes
        )

    def __repr__(self) -> str:
        count, _, d = self._vectors.shape
        return f"<BootstrapResults: {plural(d, 'direction')}, {count:,} resamples>"


def _limits(vectors: Array, estimate: Array, alpha: float) -> tuple[Array, Array]:
    """Percentiles of each coefficient, scaled by the length of the others without their noise.

    E‖b*‖² = ‖b‖² + tr V, so the raw norm of the others is biased upwards. It is measured along
    their estimate instead, less the variance across it. One very noisy coefficient can swamp that
    measure, so it is never taken below what the well determined ones make certain.
    """
    tiny = np.finfo(float).tiny
    along = _sum_of_others(vectors * estimate) / np.sqrt(_sum_of_others(estimate**2) + tiny)
    across = np.maximum(_sum_of_others(vectors.var(axis=0)) - along.var(axis=0), 0)
    margins = np.abs(vectors.mean(axis=0)) - _CERTAIN_ERRORS * vectors.std(axis=0)
    certain = _sum_of_others(np.maximum(margins, 0) ** 2)
    others = np.maximum(np.maximum(along, 0) ** 2 - across, certain)
    scaled = vectors / np.sqrt(np.maximum(vectors**2 + others, tiny))
    lower, upper = np.quantile(scaled, [alpha / 2, 1 - alpha / 2], axis=0, method="weibull")
    # Where the others may all be zero, with a margin, the interval goes all the way to ±1.
    vanish = (others <= across) & (certain == 0)
    lower[(vanish & (vectors < 0)).mean(axis=0) >= alpha / 2] = -1
    upper[(vanish & (vectors > 0)).mean(axis=0) >= alpha / 2] = 1
    return np.minimum(lower, estimate), np.maximum(upper, estimate)


def _sum_of_others(values: Array) -> Array:
    """Sum over all predictors but each in turn, without the cancellation of a subtraction."""
    sums = np.zeros_like(values)
    sums[..., 1:, :] = values[..., :-1, :].cumsum(axis=-2)
    sums[..., -2::-1, :] += values[..., :0:-1, :].cumsum(axis=-2)
    return sums


def bootstrap(
    self: Results,
    d: int | None = None,
    *,
    standardized: bool = True,
    n_resamples: int = N_RESAMPLES,
    rng: Seed = None,
) -> BootstrapResults:
    """Resample the rows, for the directions' standard errors and the subspace's stability.

    Each resample's directions are turned within their own span to lie nearest the estimate,
    so that a change of sign or a rotation does not count as error. Slices and knots stay
    where the fit put them.

    Parameters
    ----------
    d : int, optional
        How many directions. The default is `dimension`.
    standardized : bool, default True
        Give the coefficients of predictors scaled to unit variance, as `directions` can. The
        sample's standard deviations serve as fixed units. In raw units, one predictor's
        small scale can swamp every other's interval.
    n_resamples : int, default 999
        The number of resamples.
    rng : int or numpy.random.Generator, optional
        The source of randomness. The same seed gives the same result.

    Returns
    -------
    BootstrapResults
        With `bse`, `conf_int`, `stability` and `summary`.

    References
    ----------
    Ye, Z. and Weiss, R. E. (2003). Using the bootstrap to select one of a new class of
    dimension reduction methods. *Journal of the American Statistical Association* 98, 968-979.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> boot = res.bootstrap(d=1, rng=0)
    >>> boot.bse.shape, boot.stability > 0.95
    ((3, 1), True)
    """
    fit, generator = self._fit, as_generator(rng)
    if "bootstrap" in fit.lacks:
        raise fit.unavailable("The bootstrap")
    fit.sample.require_one_way("The bootstrap", "For tests of the predictors, use drop1().")
    d, subspace = fit.check_proper(d, "the bootstrap"), fit.subspace
    check_count(n_resamples)
    check_cells(n_resamples * len(subspace.scale) * d, "So many resamples", "Lower n_resamples.")
    if n_resamples == 1:
        raise ValueError("One resample gives no standard error. Use n_resamples=999, say.")
    resampler = fit.resampler(d, generator) or refitting(fit, d)
    vectors, distances = line_up(fit, resampler.run(n_resamples, generator))
    scale = subspace.scale[:, None] if standardized else 1
    subspace = replace(subspace, vectors=fit.vectors(d) * scale)
    if standardized:
        subspace = replace(subspace, scale=np.ones(len(subspace.scale)))
    return BootstrapResults(
        fit.model._title,
        fit.model.predictor_names,
        fit.nobs,
        subspace,
        vectors * scale,
        standardized,
        read_only(distances),
        fit.sample.n_clusters,
        resampler.first_order,
    )
