"""The named tests of dimension, and the choice of one."""

from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.limits import check_cells
from invreg.core.resampling import N_RESAMPLES, Seed, as_generator, check_count, check_resolution
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.inverse.kernel import KernelReduction
from invreg.reduction.inverse.reduction import InverseResults
from invreg.reduction.inverse.reweighting import Reweighting

_LADLE_RESAMPLES = 200


def dimension_test(
    self: InverseResults,
    method: str | None = None,
    *,
    n_resamples: int = N_RESAMPLES,
    rng: Seed = None,
) -> pd.DataFrame:
    """Test each dimension d against a larger one.

    Parameters
    ----------
    method : str, optional
        The default is the first of these.

        - "confirmed" rejects d ≥ 1 only if the robust test and the forward fit both
          do, and shows the test with the larger p-value. It needs no condition on the
          predictors. It is NaN where the forward fit stops for another reason: at four
          directions, or at one that is not worth having.
        - "robust" tests the rank of the method's kernel. It allows non-constant covariance,
          heavy tails and weights, but like all that follow it needs linearly related predictors.
        - "permutation" keeps the first d reduced predictors and permutes the rest (Cook and
          Yin), with the robust statistic. With clusters or a series, it gives each cluster's
          score a random sign instead.
        - "chi2" is the estimator's classical test, which needs normal predictors.
        - "lr" is the normal inverse model's likelihood ratio, with Bartlett's correction.
        - "bura" is the test as Bura printed it, whose degrees of freedom are too many.

        The classical tests refuse unequal weights, clusters and series.
    n_resamples : int, default 999
        The number of permutations for each d, in a test that permutes.
    rng : int or Generator, optional
        The source of those permutations.

    Returns
    -------
    DataFrame
        `statistic`, `df` and `pvalue`, indexed by d. The robust statistic is rescaled to
        follow a chi-square, whose degrees of freedom need not be whole.

    References
    ----------
    Berger, R. L. (1982). Multiparameter hypothesis testing and acceptance sampling.
    *Technometrics* 24, 295-300.

    Cook, R. D. and Yin, X. (2001). Dimension reduction and visualization in discriminant
    analysis. *Australian & New Zealand Journal of Statistics* 43, 147-199.

    Satterthwaite, F. E. (1946). An approximate distribution of estimates of variance
    components. *Biometrics Bulletin* 2, 110-114.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> res.dimension_test("chi2")["df"].tolist()
    [6, 2]
    >>> float(res.dimension_test("permutation", n_resamples=99, rng=0).loc[0, "pvalue"])
    0.01
    """
    method = self._fit.check_method("dimension_test", method, self._fit.dimension_tests)
    fit, generator = cast(KernelReduction, self._fit), as_generator(rng)
    count = len(fit.classical_test(method)[0]) if method == "bura" else fit.max_d
    rows = [test_rank(fit, method, d, n_resamples, generator) for d in range(count)]
    return pd.DataFrame(rows, columns=["statistic", "df", "pvalue"]).rename_axis("d")


def test_rank(fit: KernelReduction, method: str, d: int, n_resamples: int, rng: Seed) -> Row:
    if method in ("confirmed", "robust"):
        return fit.tests.row(d) if method == "robust" else fit.tests.confirmed_row(d)
    if method == "permutation":
        return fit.permutation_test(d, n_resamples, rng)
    fit.model._require_classical(f"The test {method!r}")
    statistics, df = fit.classical_test(method)
    return statistics[d], df[d], chdtrc(df[d], statistics[d])


def select_dimension(
    self: InverseResults,
    method: str | None = None,
    alpha: float = 0.05,
    *,
    n_resamples: int | None = None,
    rng: Seed = None,
) -> int:
    """Choose the dimension, by tests in turn or by a criterion.

    Parameters
    ----------
    method : str, optional
        A method of `dimension_test` gives the first d that it keeps. The default is that test's
        own, or without any test the first of these.

        - "criterion" gives the first d at which `criterion` stops falling.
        - "aic" gives the d that minimises Akaike's criterion for the normal inverse model.
        - "bic" gives the d that minimises the Bayesian criterion for that model.
        - "ladle" (Luo and Li) gives the d where the eigenvalues fall and the bootstrap's
          directions start to vary. It takes 200 resamples by default.
    alpha : float, default 0.05
        The level of each test.
    n_resamples : int, optional
        For a method that resamples. A test that permutes takes 999 by default.
    rng : int or Generator, optional
        The source of those resamples.

    Returns
    -------
    int

    References
    ----------
    Luo, W. and Li, B. (2016). Combining eigenvalues and variation of eigenvectors for order
    determination. *Biometrika* 103, 875-887.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> formula = "log(L) + log(W) + log(S) ~ poly(log(M), 2)"
    >>> res = invreg.InverseRegression.from_formula(formula, shells).fit()
    >>> res.select_dimension(alpha=0.01), res.select_dimension("bic")
    (1, 1)
    """
    fit, generator = self._fit, as_generator(rng)
    method = fit.check_method("select_dimension", method, fit.dimension_tests + fit.criteria)
    check_alpha(alpha)
    if method == "ladle":
        fit.sample.require_one_way("The ladle", "Use the default method.")
        if (reweighting := fit.reweighting("The ladle")) is None:
            raise fit.unavailable("The ladle")
        check_count(count := _LADLE_RESAMPLES if n_resamples is None else n_resamples)
        return _ladle(reweighting, fit.max_d, count, generator)
    if method in fit.criteria:
        return fit.select_by(method)
    count = N_RESAMPLES if n_resamples is None else n_resamples
    if method == "permutation":
        check_resolution(count, alpha, tails=1)
    return first_kept(cast(KernelReduction, fit), method, alpha, count, generator)


def first_kept(
    fit: KernelReduction, method: str, alpha: float, n_resamples: int = 0, rng: Seed = None
) -> int:
    if method in ("confirmed", "robust"):
        return fit.tests.first_kept(method == "confirmed", alpha)
    pvalues = (test_rank(fit, method, d, n_resamples, rng)[2] for d in range(fit.max_d))
    return next((d for d, pvalue in enumerate(pvalues) if not pvalue <= alpha), fit.max_d)


def _ladle(
    reweighting: Reweighting, count: int, n_resamples: int, generator: np.random.Generator
) -> int:
    """Choose among d = 0, 1, ..., where `count` directions are identified (Luo and Li).

    Up to the true dimension the eigenvalues are large, and past it the eigenvectors are arbitrary.
    So the sum of the next eigenvalue and of the leading directions' variability is least there.
    """
    p = reweighting.p
    if p == 1:
        raise ValueError(
            "The ladle needs at least two predictors, since it looks at how directions vary. Use "
            "the default method, 'robust'."
        )
    values = reweighting.eigenvalues**2 if reweighting.signed else reweighting.eigenvalues
    # All p directions together never vary, so d = p cannot be a candidate.
    most = min(count, p - 1)
    reach = min(most, p if p <= 10 else int(p / np.log(p)))
    while True:
        check_cells(3 * n_resamples * p * reach, "So many resamples", "Lower n_resamples.")
        moved = _movements(
            reweighting.resampler(reach, generator).run(n_resamples, generator, "Ladle")
        )
        variability, sizes = np.append(0, moved.mean(axis=0)), values[: reach + 1]
        d = int(np.argmin(variability / (1 + variability.sum()) + sizes / (1 + sizes.sum())))
        # The authors' range is too short if it ends before the eigenvalues have fallen.
        if reach == most or (d < reach and values[reach] < values[0] / 2):
            return d
        reach = min(2 * reach, most)


def _movements(directions: Array) -> Array:
    """For each resample and k, 1 less the volume that its first k directions keep in the fit's."""
    bases = np.linalg.qr(directions)[0]
    volumes = [np.linalg.det(bases[:, :k, :k]) for k in range(1, bases.shape[2] + 1)]
    return np.asarray(1 - np.abs(volumes).T)


def _by_dimension(column: str, doc: str) -> Any:
    return property(lambda results: results._fit.likelihoods()[column], doc=doc)


llf = _by_dimension("llf", "The log-likelihood of the normal inverse model, as a Series by d.")
aic = _by_dimension("aic", "Akaike's criterion for the normal inverse model, as a Series by d.")
bic = _by_dimension("bic", "The Bayesian criterion for the normal inverse model, as a Series by d.")
