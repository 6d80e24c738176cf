"""Predictions for new rows, and their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from invreg.core.arguments import check_alpha
from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.rows import Block
from invreg.partial_linear.estimates import LineCovariances, NestedFits
from invreg.partial_linear.lines.covariance import ROBUST
from invreg.partial_linear.regression.families import Family
from invreg.partial_linear.regression.local_lines import LocalFit
from invreg.partial_linear.spline.estimate import SmoothEstimate
from invreg.partial_linear.spline.variances import local_variance
from invreg.partial_linear.terms import STRATA, linear_sides, local_rows
from invreg.sample.dask_passes import empty_frame
from invreg.sample.design import COMPACT, OFFSETS
from invreg.sample.local import LocalSample, Sample
from invreg.sample.new_data import NewRows
from invreg.tables.errors import listing

PARTS = ["lines", "center", "error", "df", "variance", "variance_df"]


def new_rows(
    sample: Sample, formula: str | None, absent: list[str], new: Any, arrays: dict[str, Any]
) -> tuple[Any, list[str], list[str]]:
    """Return new data for `map_rows`, the sides that it needs, and those with columns."""
    keywords = {COMPACT: "z", "groups": "by", **{s: s for s in ("added", "absorb", *OFFSETS)}}
    if unknown := arrays.keys() - keywords.values():
        raise TypeError(f"{min(unknown)!r} is not among {listing(list(keywords.values()), 8)}.")
    from_arrays = formula is None
    linear = [s for s in linear_sides(sample) if s != "added" or not absent]
    others = [side for side in (*STRATA, *OFFSETS) if side in sample.sides]
    sides = [COMPACT, *linear]
    given = {s: arrays.get(keywords[s]) for s in sides + others if s in keywords}
    given = {side: array for side, array in given.items() if sample.sides[side].factors}
    given |= {side: arrays[side] for side in OFFSETS if side in arrays}
    passed = any(array is not None for array in arrays.values())
    is_table = new is None or hasattr(new, "keys") or not from_arrays
    if from_arrays and (passed or not is_table) and any(v is None for v in given.values()):
        call = ["X"] * ("linear" in sides) + [f"{keywords[s]}={keywords[s]}" for s in given]
        raise TypeError(
            "Pass one table with all the columns for a model with a formula, and for a model "
            f"built from arrays each of them: predict({', '.join(call)})."
        )
    return NewRows(new, **given), sides + others, sides


def predicted(
    sample: LocalSample, fit: LocalFit, family: Family | None, sides: Sequence[str]
) -> Array:
    """Predict from z and the linear `sides`. Any that are not among them must be unused."""
    linear = local_rows(sample, True, sides).stack(partial(_linear, fit))
    return linear if family is None else family.mean(linear)


def _linear(fit: LocalFit, block: Block) -> Array:
    return np.asarray(fit.predict(block) + block.values[:, -1])


@dataclass(frozen=True, eq=False)
class IntervalParts:
    """Gives the `PARTS` of each row's intervals, on the scale of the linear predictor."""

    fit: LocalFit
    source: SmoothEstimate | LineCovariances
    sides: Sequence[str]
    use_t: bool
    df: int

    @staticmethod
    def of(estimates: NestedFits, sides: Sequence[str]) -> "IntervalParts":
        end = estimates.end
        if estimates.cov_type == ROBUST:
            return IntervalParts(end.fit, end.smooth(), sides, estimates.use_t, 0)
        if end.covariances().lines is None:
            raise NotAvailable(
                "These results do not hold the covariances that the lines' predictions need: they "
                "were saved by an older version, or removed with the data. Fit again."
            )
        return IntervalParts(
            end.fit, end.covariances(), sides, estimates.use_t, estimates.df(end.fit)
        )

    def __call__(self, sample: LocalSample) -> Array:
        parts = local_rows(sample, True, self.sides).stack(self._block)
        if not self.use_t:
            parts[:, [PARTS.index("df"), PARTS.index("variance_df")]] = np.inf
        return parts

    def _block(self, block: Block) -> Array:
        fit, source, values = self.fit, self.source, block.values
        z, linear, lines = values[:, 0], values[:, 1:-1], _linear(fit, block)
        if isinstance(source, SmoothEstimate):
            center, errors, df = source.predict(z, block.strata, linear)
            center += values[:, -1]
            if source.level_effects is not None:
                center += source.level_effects[block.slices]
            variances = local_variance(source.variances, z, block.strata)
            return np.column_stack([lines, center, errors, df, *variances])
        codes = fit.lines.subsets.codes(z, block.strata)
        moved = linear[:, fit.columns] - (fit.lines.origin + fit.lines.mean)[fit.columns]
        line = np.column_stack([np.ones(len(z)), fit.lines.local_z(z, codes)])
        variances = np.einsum(
            "ij,ijk,ik->i", line, np.asarray(source.lines)[codes], np.hstack([line, 2 * moved])
        )
        errors = np.sqrt((variances + ((moved @ source.params) * moved).sum(axis=1)).clip(0))
        return np.column_stack(
            np.broadcast_arrays(lines, lines, errors, self.df, fit.scale, self.df)
        )


class CurvePrediction:
    """Predictions with their intervals, from ``results.get_prediction``.

    The names are those of statsmodels' prediction results.

    Examples
    --------
    >>> import invreg
    >>> seo = invreg.datasets.load_seo()
    >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 7)", seo).fit()
    >>> res.get_prediction(seo[:3]).conf_int().shape
    (3, 2)
    """

    def __init__(self, parts: Any, family: Family | None) -> None:
        self._parts, self._family = parts, family

    @property
    def predicted_mean(self) -> pd.Series:
        """What ``predict`` gives."""
        return self.summary_frame()["mean"]

    @property
    def se_mean(self) -> pd.Series:
        """The standard error behind the interval for the mean."""
        return self.summary_frame()["mean_se"]

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Return 1 − `alpha` intervals for the mean, or with `obs` for a new observation."""
        if obs and self._family is not None:
            raise NotAvailable("A model with family= has intervals for the mean alone.")
        kind = "obs" if obs else "mean"
        return self.summary_frame(alpha)[[f"{kind}_ci_lower", f"{kind}_ci_upper"]]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``mean``, ``mean_se``, and the ends of 1 − `alpha` intervals.

        ``mean_ci_lower`` and ``mean_ci_upper`` are for the mean. Without a family,
        ``obs_ci_lower`` and ``obs_ci_upper`` are for a new observation with a normal error.
        """
        check_alpha(alpha)
        frame = partial(_summary_frame, family=self._family, alpha=alpha)
        if isinstance(self._parts, pd.DataFrame):
            return frame(self._parts)
        return self._parts.map_partitions(frame, meta=frame(empty_frame(self._parts)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: see summary_frame()>"


def _summary_frame(parts: pd.DataFrame, family: Family | None, alpha: float) -> pd.DataFrame:
    lines, center, errors, df, variance, variance_df = parts.to_numpy(float).T

    def ends(spread: Array, df: Array) -> Array:
        reach = -stdtrit(df, alpha / 2) * spread
        return np.array([np.minimum(center - reach, lines), np.maximum(center + reach, lines)])

    if family is None:
        columns = [
            lines,
            errors,
            *ends(errors, df),
            *ends(np.sqrt(errors**2 + variance), variance_df),
        ]
    else:
        interval = np.sort(family.mean(ends(errors, df)), axis=0)
        columns = [family.mean(lines), errors * abs(family.slope(center)), *interval]
    names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]
    return pd.DataFrame(dict(zip(names, columns, strict=False)), parts.index)
