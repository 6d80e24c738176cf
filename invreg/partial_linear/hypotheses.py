"""The tests of the added terms, and of the curve's shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from invreg.core.errors import NotAvailable
from invreg.core.resampling import Seed
from invreg.partial_linear.estimates import NestedFits
from invreg.partial_linear.fitted import Wald
from invreg.partial_linear.scales import link_name
from invreg.partial_linear.spline.bands import worst_violation
from invreg.partial_linear.terms import factor_name, group_labels, z_name
from invreg.sample.local import Sample
from invreg.tables.errors import listing

_SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
"""The order of the differences that each shape restricts, and their sign."""


@dataclass(frozen=True, repr=False)
class FTest:
    """The outcome of an F test.

    Attributes
    ----------
    null : str
        The hypothesis that was tested.
    statistic, pvalue : float
    df_num, df_denom : float
        The robust tests estimate these. Where the second is infinite, the test is a chi-square.

    Examples
    --------
    >>> import invreg
    >>> seo = invreg.datasets.load_seo()
    >>> model = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 7)", seo)
    >>> model.fit("nonrobust").linearity_test().df_num
    12
    """

    null: str
    statistic: float
    pvalue: float
    df_num: float
    df_denom: float

    def __repr__(self) -> str:
        outcome = f"F({describe_df(self)}) = {self.statistic:.4g}, p = {self.pvalue:.3g}"
        return f"H0: {self.null}\n{outcome}"


@dataclass(frozen=True, repr=False)
class ShapeTest:
    """The outcome of ``results.shape_test``.

    Attributes
    ----------
    null : str
        The hypothesis that was tested.
    statistic : float
        The curve's worst departure from the shape, in standard errors. It is negative if there is
        none.
    pvalue : float
    where : tuple of float
        The stretch of z over which that departure lies.
    group
        Under ``by=``, the level whose curve has it.

    Examples
    --------
    >>> import invreg
    >>> seo = invreg.datasets.load_seo()
    >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z)", seo).fit()
    >>> res.shape_test("increasing").where[1] < 40
    True
    """

    null: str
    statistic: float
    pvalue: float
    where: tuple[float, float]
    group: Any = None

    def __repr__(self) -> str:
        place = f"from {self.where[0]:.4g} to {self.where[1]:.4g}"
        place += "" if self.group is None else f" in {self.group}"
        outcome = f"largest departure = {self.statistic:.3g} ({place}), p = {self.pvalue:.3g}"
        return f"H0: {self.null}\n{outcome}"


def describe_df(test: FTest) -> str:
    return f"{round(test.df_num, 1)}, {round(test.df_denom, 1)}"


def added_test(sample: Sample, fits: NestedFits) -> FTest:
    """Test the columns by which the two fits differ."""
    statistic, count, df = fits.end.reported.added_test(fits.added_columns)
    if not count:
        z = z_name(sample)
        raise NotAvailable(
            f"The added terms are a smooth function of {z}, or of {z} and the other terms, so "
            "their effect cannot be told from the curve."
        )
    return refer(f"{' + '.join(fits.added)} can be left out", (statistic, count, df))


def linearity_test(sample: Sample, fits: NestedFits) -> FTest:
    null = f"{'each' if group_labels(sample) else 'the'} curve in {z_name(sample)}"
    estimator = fits.end.reported
    return refer(f"{null} is a straight line", estimator.linearity(), estimator.n_tests)


def check_linked(sample: Sample, fits: NestedFits, advice: str) -> None:
    """Refuse to compare the heights of groups' curves that an absorbed factor keeps apart."""
    lines = fits.end.lines.fit
    fitted = lines.df_resid + lines.subsets.n_params + len(lines.columns)
    if lines.effects is not None and sample.nobs - fitted < len(lines.effects) - 1:
        raise NotAvailable(
            f"Some groups of {factor_name(sample, 'groups')} share no level of "
            f"{factor_name(sample, 'absorb')}, so the gap between their curves cannot be told from "
            f"its effects. Each curve is drawn for its own average level. {advice}"
        )


def equality_test(sample: Sample, fits: NestedFits, parallel: bool) -> FTest:
    wald = (fits.end.spline.parallel if parallel else fits.end.spline.same)()
    if not parallel:
        check_linked(sample, fits, "Test their shapes, with parallel=True.")
    relation, by = "are parallel" if parallel else "are the same", factor_name(sample, "groups")
    return refer(f"the curves in {z_name(sample)} {relation} for all levels of {by}", wald)


def shape_test(
    sample: Sample, fits: NestedFits, shape: str, rng: Seed, n_resamples: int
) -> ShapeTest:
    if not isinstance(shape, str) or shape not in _SHAPES:
        raise ValueError(f"shape must be one of {listing(list(_SHAPES))}, not {shape!r}.")
    spline, labels = fits.end.spline.fitted(), group_labels(sample)
    statistic, pvalue, group, where = worst_violation(spline, *_SHAPES[shape], rng, n_resamples)
    null = f"{'each' if labels else 'the'} curve in {z_name(sample)} is {shape}"
    null += f" on the {link} scale" if (link := link_name(spline.family)) else ""
    return ShapeTest(null, statistic, pvalue, where, labels[group] if labels else None)


def refer(null: str, wald: Wald, n_tests: int = 1) -> FTest:
    """Refer a statistic to its F distribution, allowing for a choice among `n_tests`."""
    statistic, df_num, df_denom = wald
    ratio = statistic / df_num
    tail = chdtrc(df_num, statistic) if df_denom == np.inf else fdtrc(df_num, df_denom, ratio)
    return FTest(null, float(ratio), float(np.minimum(n_tests * tail, 1)), df_num, df_denom)
