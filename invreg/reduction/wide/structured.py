"""Principal fitted components (Cook): inverse regression with diagonal or isotropic errors."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import digamma, polygamma

from invreg.core.arrays import Array
from invreg.core.moments import Compressed
from invreg.core.rank import span
from invreg.core.saving import saved
from invreg.reduction.common.canonical import (
    canonical_analysis,
    information_criteria,
    log_likelihoods,
)
from invreg.reduction.common.inverse_model import InverseModel
from invreg.reduction.first_moment.inverse_curves import InverseCurvesResults
from invreg.reduction.inverse import dimension
from invreg.reduction.inverse.report import Choice
from invreg.reduction.wide.error_structures import (
    ErrorFit,
    NoiseLevel,
    error_fits,
    noise_level,
    optimism,
)
from invreg.reduction.wide.inference import WideReduction, flattery_note, given_dimension
from invreg.reduction.wide.marginals import Marginals, marginal_fits
from invreg.sample.local import LocalSample
from invreg.sample.lone import require_whole
from invreg.stats.chisquare import scaled_chi2
from invreg.summary import Panel, number
from invreg.tables.errors import listing


def check_inexact(model: InverseModel, marginals: Marginals, structure: str) -> None:
    """Refuse an error variance of zero, at which the likelihood has no maximum."""
    kept = marginals.kept
    exact = kept[~marginals.beyond_rounding(marginals.residual_squares)[kept]]
    if len(exact) >= (1 if structure == "diagonal" else len(kept)):
        raise ValueError(
            f"The basis fits {listing([model.predictor_names[at] for at in exact])} with no error. "
            "Leave out any predictor that is computed from the response, or that is constant "
            "within each slice or class."
        )


def count_parameters(marginals: Marginals, structure: str, d: Any, n_strata: int) -> Any:
    """Count the means, the curves of rank d, and the errors' variances and covariances."""
    p, q = len(marginals.kept), len(marginals.cross)
    errors = {"isotropic": 1, "diagonal": p, "unstructured": p * (p + 1) // 2}[structure]
    return p * n_strata + d * (p + q - d) + errors


def fit_structured(model: InverseModel, structure: str, d: int | None) -> "StructuredResults":
    """Fit a structure at a given dimension, or at the first where the criterion stops falling."""
    marginals, nobs = marginal_fits(model), model.sample.nobs
    check_inexact(model, marginals, structure)
    kept, fits, noise = marginals.kept, error_fits(marginals, structure, nobs), None
    if d is not None:
        d = given_dimension(d, 0, min(len(kept), len(marginals.cross)))
        fit = next(islice(fits, d, None))
    else:
        noise = _noise_level(model, marginals, structure)
        d, fit = 0, next(fits)
        for larger in fits:
            if 2 * (larger.llf - fit.llf) <= noise.penalty(larger, d, nobs, model._n_strata):
                break
            d, fit = d + 1, larger
    scale = np.sqrt(fit.variances)
    _, values, right = np.linalg.svd(marginals.cross[:, kept] / scale, full_matrices=False)
    eigenvalues = values**2 / nobs
    vectors = right.T / scale[:, None] / np.sqrt(1 + eigenvalues)
    subspace = marginals.subspace(vectors, eigenvalues)
    fields = model, subspace, structure, marginals, fit.variances, d, noise
    return StructuredResults(StructuredReduction(*fields, given=None if noise else d))


def _noise_level(model: InverseModel, marginals: Marginals, structure: str) -> NoiseLevel:
    df_resid = model.sample.nobs - len(marginals.cross) - model._n_strata
    return noise_level(model._rows_for("The criterion"), marginals, structure, df_resid)


@saved("structured reduction")
@dataclass(frozen=True, eq=False, repr=False)
class StructuredReduction(WideReduction):
    """Principal fitted components, whose dimension is chosen by a criterion."""

    model: InverseModel
    structure: str
    marginals: Marginals
    variances: Array
    """Those of the errors of the predictors that vary."""
    chosen: int
    """The d at which those were fitted."""
    noise: NoiseLevel | None
    """None until it is needed, if d was given."""
    kept_table: dict[str, Array] | None = None
    """`table`, if the numbers behind it were withheld."""

    fitted_by: ClassVar[str] = "a fit with diagonal or isotropic errors"
    criteria = ("criterion", "aic", "bic")
    lacks = ("compare_bases",)
    revealing: ClassVar = ("variances",)

    @property
    def rank(self) -> int:
        return self.chosen

    def refit(self, **changes: Any) -> Any:
        return fit_structured(self.model._altered(**changes), self.structure, self.chosen)._fit

    @cached_property
    def _noise(self) -> NoiseLevel:
        return self.noise or _noise_level(self.model, self.marginals, self.structure)

    def leading_table(self, count: int | None = None) -> pd.DataFrame:
        """The likelihood and the criteria of the first `count` dimensions, or of all."""
        if self.kept_table:
            return pd.DataFrame(self.kept_table).rename_axis("d").iloc[:count]
        model, nobs = self.model, self.nobs
        fits: list[ErrorFit] = list(islice(error_fits(self.marginals, self.structure, nobs), count))
        llf = np.array([fit.llf for fit in fits])
        size = count_parameters(
            self.marginals, self.structure, np.arange(len(llf)), model._n_strata
        )
        penalty = self._noise.penalty
        prices = [penalty(fit, d, nobs, model._n_strata) for d, fit in enumerate(fits[1:])]
        criterion = np.cumsum([0, *prices]) - 2 * llf
        return information_criteria(llf, size, nobs).assign(criterion=criterion)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.leading_table()

    def likelihoods(self) -> pd.DataFrame:
        self.model._require_classical("The normal likelihood")
        return self.table.copy()

    def select_by(self, criterion: str) -> int:
        if criterion != "criterion":
            return super().select_by(criterion)
        values = self.table["criterion"]
        return next((d for d, (a, b) in enumerate(pairwise(values)) if b >= a), len(values) - 1)

    def without_data(self) -> Self:
        bare = replace(super().without_data(), noise=self._noise)
        if not np.isnan(bare.variances).any():
            return bare
        return replace(bare, kept_table={name: self.table[name].to_numpy() for name in self.table})

    def training_points(self, sample: LocalSample, d: int) -> Array:
        rows, vectors = self.model._row_builder()(sample), self.subspace.vectors[:, :d]
        points = super().training_points(sample, d)
        points -= optimism(rows, self.marginals, self.variances, vectors)
        return points


@saved("structured inverse regression results")
class StructuredResults(InverseCurvesResults):
    """The results of inverse regression with diagonal or isotropic errors.

    The eigenvalues are the variances of the fitted curves along the directions, in units of the
    errors' variance. `params` and `predict` give the least-squares curves, as after a plain fit.

    References
    ----------
    Cook, R. D. and Forzani, L. (2008). Principal fitted components for dimension reduction in
    regression. *Statistical Science* 23, 485-501.

    Examples
    --------
    >>> import invreg, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=50)
    >>> X = np.outer(y, rng.normal(size=300)) + rng.normal(size=(50, 300))
    >>> res = invreg.InverseRegression(X, invreg.poly(y, 3)).fit(structure="diagonal")
    >>> res.dimension, res.directions(1).shape
    (1, (300, 1))
    """

    _fit: StructuredReduction

    @property
    def structure(self) -> str:
        """The errors' covariance: "diagonal" or "isotropic"."""
        return self._fit.structure

    @property
    def error_variances(self) -> pd.Series:
        """The errors' maximum-likelihood variances. A constant predictor has 0."""
        require_whole(self._fit.variances, "The errors' variances")
        values = np.zeros(len(self._fit.subspace.scale))
        values[self._fit.subspace.kept] = self._fit.variances
        return pd.Series(values, self.model.predictor_names, name="error_variances")

    llf, aic, bic = dimension.llf, dimension.aic, dimension.bic

    @property
    def criterion(self) -> pd.Series:
        """-2 `llf`, plus for each direction a bound on what noise would gain, indexed by d."""
        return self._fit.table["criterion"].copy()

    def _moments(self) -> tuple[Compressed, Array]:
        marginals = self._fit.marginals
        return marginals.fitted, marginals.residual_squares

    def _facts(self) -> list[tuple[str, str]]:
        return [("Basis Rank", f"{len(self._fit.marginals.cross):,}"), ("Errors", self.structure)]

    def _choice(self) -> Choice:
        fit, d = self._fit, self.rank
        table = fit.leading_table(max(d + 2, 5))
        table = table[["criterion"]] if self.model._unclassical else table
        eigenvalues = ["", *map(number, self.eigenvalues)]
        rows = [[eigenvalues[k], *(f"{v:.1f}" for v in row)] for k, row in table.iterrows()]
        headers = ["Choice of dimension", "eigenvalue", *table.columns]
        verdict = f"The criterion first stops falling at d = {d}."
        if fit.given is not None:
            verdict = f"d = {d} was given, not estimated."
        elif d == fit.max_d:
            verdict = f"The criterion falls as far as d = {d}, the most that this model can find."
        notes = [
            verdict,
            "The directions assume that the predictors are uncorrelated given the response. "
            "model.compare_structures() checks that where there are enough rows; fit_regularized() "
            "does not need it.",
            *flattery_note(len(fit.subspace.kept), self.nobs),
        ]
        if self.structure == "isotropic":
            notes.append("Isotropic errors also need predictors that are on one scale.")
        return Choice([Panel(headers, [f"d = {k}" for k in table.index], rows)], notes)


STRUCTURES = ("isotropic", "diagonal", "unstructured")


def compare_structures(self: InverseModel, d: int | None = None) -> pd.DataFrame:
    """Compare the error structures by their normal likelihoods.

    Parameters
    ----------
    d : int, optional
        The dimension of each fit. The default is the largest, which leaves the inverse curves
        free, so that the comparison does not rest on a choice of d.

    Returns
    -------
    DataFrame
        A row for each structure, simplest first, with `llf`, `n_parameters`, `aic` and `bic`.
        `statistic`, `df` and `pvalue` are the likelihood-ratio test of that row against the
        next. The p-value is corrected for the number of rows, and needs normal errors.
        "unstructured" is left out where the predictors' covariance matrix is singular.

    References
    ----------
    Cook, R. D. and Forzani, L. (2008). Principal fitted components for dimension reduction in
    regression. *Statistical Science* 23, 485-501.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> model = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells)
    >>> model.compare_structures()["bic"].idxmin()
    'unstructured'
    """
    self._require_classical("Comparing the structures' likelihoods")
    marginals, nobs = marginal_fits(self), self.sample.nobs
    check_inexact(self, marginals, "diagonal")
    p, q = len(marginals.kept), len(marginals.cross)
    d = min(p, q) if d is None else given_dimension(d, 0, min(p, q))
    llf = [next(islice(error_fits(marginals, s, nobs), d, None)).llf for s in STRUCTURES[:2]]
    if _has_full_rank(self, marginals):
        llf.append(log_likelihoods(*canonical_analysis(self, odds=True), nobs)[0][d])
    names = pd.Index(STRUCTURES[: len(llf)], name="structure")
    sizes = [count_parameters(marginals, name, d, self._n_strata) for name in names]
    table = information_criteria(np.array(llf), np.array(sizes), nobs).set_axis(names)
    table.insert(1, "n_parameters", sizes)
    table["statistic"] = np.append(np.maximum(2 * np.diff(llf), 0), np.nan)
    table["df"] = np.append(np.diff(sizes), np.nan)
    df_resid = nobs - self._n_strata - d * (p + q - d) / p
    table["pvalue"] = [
        _pvalue(name, statistic / nobs, p, df_resid)
        for name, statistic in table["statistic"].items()
    ]
    return table


def _has_full_rank(model: InverseModel, marginals: Marginals) -> bool:
    p, kept = len(model.predictor_names), marginals.kept
    if model._is_wide or model.sample.nobs < len(kept) + len(marginals.cross) + model._n_strata:
        return False
    compressed = model._compressed
    return span(compressed.total_root(model._strata)[:, :p], compressed.noise[:p]).rank == len(kept)


def _pvalue(structure: str, log_ratio: float, p: int, df_resid: float) -> float:
    """Refer a log ratio of determinants to its exact mean and variance under normal errors.

    The plain chi-square would reject nearly always once p is not small beside the rows.
    """
    if np.isnan(log_ratio):
        return np.nan
    half = df_resid / 2
    if structure == "isotropic":
        mean = p * (digamma(p * half) - np.log(p) - digamma(half))
        variance = p * polygamma(1, half) - p**2 * polygamma(1, p * half)
    else:
        halves = half - np.arange(1, p) / 2
        mean = (digamma(half) - digamma(halves)).sum()
        variance = (polygamma(1, halves) - polygamma(1, half)).sum()
    return float(scaled_chi2(log_ratio, mean, variance / 2)[2])
