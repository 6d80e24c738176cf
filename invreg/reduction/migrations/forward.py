"""The forward model's results in format 2. What they hold is shown as it was fitted.

Whatever else is asked of a file with rows comes from today's fit of them.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from invreg.core.arrays import Array
from invreg.core.errors import warn
from invreg.core.later import Later, settled
from invreg.core.saving import migrates, saved
from invreg.forward.solution import IndexInference, IndexModel
from invreg.outcome import Outcome
from invreg.reduction.analysis.reduction import Reduction, Row
from invreg.reduction.analysis.report import heading, row_facts, row_notes
from invreg.reduction.common.rule import Reading, Rule
from invreg.reduction.common.target import Target, Verdict
from invreg.reduction.migrations.averages import Average, frame
from invreg.reduction.migrations.smoothers import Numbers
from invreg.reduction.multi_index import report
from invreg.reduction.multi_index.fitted import Fitted
from invreg.reduction.multi_index.model import DEFAULTS, MultiIndexRegression
from invreg.reduction.multi_index.reduction import ForwardReduction, Limits
from invreg.reduction.multi_index.results import MultiIndexRegressionResults
from invreg.smooth.covariance import Covariance
from invreg.smooth.families import Classes, Gaussian
from invreg.smooth.hazard import Hazard
from invreg.summary import Panel, Summary, pvalue

for _tag in (
    *(f"forward {part}" for part in ("outcome", "estimate", "scaling", "covariance", "bread")),
    *(f"forward {part}" for part in ("fit", "spread", "link", "predictor", "error law")),
    *("additive link", "squared loss", "logistic loss", "hazard loss"),
):
    migrates(_tag, until=2)(Numbers)
migrates("multi-index results", until=2)(lambda inference: MultiIndexRegressionResults(inference))


@migrates("multi-index regression", until=2)
def _model(sample: Any, formula: Any, options: Any) -> MultiIndexRegression:
    return MultiIndexRegression._from_state(sample, formula, DEFAULTS | options)


def _tilting(fit: Numbers, rows: Array) -> tuple[Array, Array]:
    """Return the derivative of ``rows @ basis`` in the free tilts, and the direction of each."""
    (p, d), mean_d = fit.basis.shape, fit.links[0].vectors.shape[1]
    inside = np.where(np.arange(d) < mean_d, mean_d, d)
    direction, towards = np.nonzero(np.arange(p) >= inside[:, None])
    along, at, within = rows @ frame(fit), np.arange(len(towards)), towards < d
    derivative = np.zeros((len(rows), d, len(at)))
    derivative[:, direction, at] = along[:, towards]
    derivative[:, towards[within], at[within]] = -along[:, direction[within]]
    return derivative.reshape(len(rows) * d, len(at)), direction


def _wald(estimate: Numbers, columns: tuple[int, ...]) -> Row:
    own, rows = estimate.covariance, estimate.scaling.whitener[list(columns)]
    rows = np.linalg.svd(rows / np.linalg.norm(rows, axis=1, keepdims=True), False)[2]
    values = rows @ own.bread.fit.basis
    (q, d), count = (values.size, values.shape[1]), own.n_clusters
    stretches = np.einsum("ac,rb->racb", np.eye(d), values).reshape(q, d * d)
    derivative = np.hstack([_tilting(own.bread.fit, rows)[0], stretches])
    covariance, values = derivative @ own.joint @ derivative.T, values.ravel()
    statistic = float(values @ np.linalg.lstsq(covariance, values, 1e-15)[0])
    df, share = (count - q, (count - q) / (count - 1)) if count else (own.df, 1)
    return statistic, q, float(fdtrc(q, df, share * statistic / q))


def _fitted(estimate: Numbers, terms: Any, rsquared: Array) -> Fitted:
    own, whitener = estimate.covariance, estimate.scaling.whitener
    fit = own.bread.fit
    kept, vectors = np.flatnonzero(whitener.any(axis=1)), whitener @ fit.basis
    standardiser = (estimate.scaling.spreads[: len(whitener), None] * whitener)[kept]
    loadings, (derivative, direction) = standardiser @ fit.basis, _tilting(fit, standardiser)
    tilts = own.joint[: len(direction), : len(direction)]
    lengths = np.sqrt(1 + np.bincount(direction, tilts.diagonal(), fit.basis.shape[1]))
    shrinkage = (loadings * (1 - 1 / lengths)).ravel()
    matrix = derivative @ tilts @ derivative.T + np.outer(shrinkage, shrinkage)
    df = np.full(len(matrix), own.n_clusters - 1 if own.n_clusters else 1e12)
    back, members = np.linalg.inv(whitener[kept]), (np.isin(kept, t.columns) for t in terms)
    moves = (back[:, at] @ vectors[kept[at]] for at in members)
    sizes = np.array([((each @ own.information) * each).sum() for each in moves])
    none: Any = None
    figures = {"loadings": loadings, "importance": sizes / (sizes.sum() or 1), "rsquared": rsquared}
    figures |= {"converged": fit.converged, "separating": []}
    model = IndexModel(**dict.fromkeys(IndexModel.__dataclass_fields__, none) | figures)
    inference = Later.known(IndexInference(none, Covariance(matrix, df), [], {}))
    no_likelihood = Later.refused("Results saved by 0.2.0 have no likelihood. Fit again.")
    return Fitted(model, fit.links[0].vectors.shape[1], vectors, inference, no_likelihood)


@saved("older multi-index fit")
@dataclass(frozen=True, eq=False, repr=False)
class _Older(ForwardReduction):
    old: Numbers = field(kw_only=True)
    """Its `outcome`, its `estimate`, its `averages` by d, and any `held_out` figures."""

    def supported(self, d: int) -> int:
        return d

    def rsquared(self) -> Array:
        own = self.fitted().model.rsquared
        return self.forward.solution(self.d).model.rsquared if own is None else own

    def reading(self, d: int | None = None, intervals: bool = False) -> Reading:
        d = self.given if d is None else self.check_d(d, "predict")
        if d not in self.old.averages:
            model: Any = self.model
            solution = self.forward.solution(self.d if d is None else d)
            warn(
                "This file of 0.2.0 was saved before it made this prediction, so today's method "
                "makes it from the file's rows. model.fit() gives the results that go with it.",
                UserWarning,
            )
            fitted = Fitted.of(solution, model._target, len(self.subspace.scale))
            self.old.averages[d] = fitted.rule(intervals=True)
        rule: Any = self.old.averages[d]
        if not isinstance(rule, Rule):
            rule = Average(rule, self.old.estimate.scaling, self.old.outcome)
        return Reading(self.target.for_new_rows, rule)

    reducer, link = Reduction.reducer, Reduction.link

    def steps(self) -> pd.DataFrame:
        if self.old.held_out is None:
            return super().steps()
        (mean, spread), table = self.old.held_out, super().steps()
        of_spread = ~np.isnan(spread[:-1])
        return table.assign(
            changes=np.where(of_spread, "spread", table["changes"]),
            rsquared=mean[1:],
            gain=np.where(of_spread, np.diff(spread), np.diff(mean)),
        )

    def without_data(self) -> Self:
        fits = {d: settled(fitted) for d, fitted in self.fits.items()}
        model = replace(fits[self.d].model, rsquared=self.rsquared())
        fits[self.d] = replace(fits[self.d], model=model)
        self.reading()
        self.steps()
        return replace(Reduction.without_data(self), fits=fits)


@migrates("multi-index inference", until=2)
def _fit(
    outcome: Any, estimate: Any, most_d: int, tested_rows: int, memo: Any, **state: Any
) -> Any:
    terms, kept = state["model"].sample.sides["predictors"].terms, state["subspace"].kept
    found, d = memo.get("forward", {}), estimate.covariance.bread.fit.basis.shape[1]
    family = Classes(len(outcome.levels)) if outcome.levels else Gaussian()
    engine = (
        Outcome(Hazard(np.zeros(1)), 3) if outcome.shortest else Outcome(family, len(outcome.names))
    )
    target = Target(engine, tuple(outcome.names), outcome.levels, outcome.categorical)
    estimates, refits = memo.get("fits", {}) | {d: estimate}, memo.get("term tests", {})
    fits = {k: _fitted(own, terms, found.get("rsquared")) for k, own in estimates.items()}
    # A term had the weaker of Wald's test and, where that was under 0.2, of a refit's.
    at = 0 if d == 1 and found.get("straight", True) else d
    tested = estimate if at else memo.get("linear fit", {}).get(0)
    tests = {(d, *key[1:]): tuple(row) for key, row in refits.items() if key[0] == at}
    for columns in (tuple(np.intersect1d(term.columns, kept).tolist()) for term in terms):
        if tested and columns and not (row := _wald(tested, columns))[2] <= 0.2:
            tests[d, *columns] = row
    limits = Limits(most_d, most_d, tested_rows)
    rest: Any = target, d, limits, Later(None), fits, verdicts(memo), tests
    parts = {"averages": memo.get("predictors", {}), "held_out": found.get("held out")}
    old = Numbers(outcome=outcome, estimate=estimate, **parts)
    return _Older(state.pop("model"), state.pop("subspace"), *rest, old=old, **state)


def verdicts(memo: dict[str, Any]) -> dict[int, Verdict]:
    """The tests of dimension, which were all that counted."""
    tests = memo.get("forward tests", {}).items()
    return {d: Verdict(False, tuple(row), np.nan, None) for d, row in tests}


@report.summarize.register
def _summarize(fit: _Older, alpha: float) -> Summary:
    results, panels = MultiIndexRegressionResults(fit), []
    if fit.old.held_out is not None:
        rows = [
            [
                s.changes,
                f"{s.statistic:.1f}",
                pvalue(s.pvalue),
                f"{s.rsquared:z.3f}",
                f"{s.gain:+z.3f}",
            ]
            for s in fit.steps().itertuples()
        ]
        headers = ["Dimension", "changes", "statistic", "adjusted P", "held-out R2", "gain"]
        panels.append(Panel(headers, [f"{d + 1} against {d}" for d in range(len(rows))], rows))
    panels += [
        report.term_panel(fit, "chi2"),
        *report.coefficient_panels(fit, alpha, results.pvalues),
    ]
    facts = [("R2 of predict()", f"{fit.rsquared().mean():z.3f}"), ("Dimension", str(fit.d))]
    notes = [
        "These results were saved by invreg 0.2.0, whose predict() averaged several fits, and "
        "whose gains are in R2. model.fit() gives today's fit, if the rows were kept.",
        *report.faults(fit).values(),
        *row_notes(fit),
    ]
    title = f"{fit.model._title} Results"
    return Summary(title, heading(fit.model), [*row_facts(fit), *facts], panels, notes)
