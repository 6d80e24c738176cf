"""The model: linear terms, and a curve in z that is a straight line in each subset."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from invreg.ares.added import is_text
from invreg.core.errors import CollinearityWarning, warn
from invreg.core.saving import saved
from invreg.core.subsets import CutRule, Subsets
from invreg.formula.design import Side, Term
from invreg.formula.syntax import split_formula
from invreg.outcome import Outcome
from invreg.partial_linear import partitions, terms
from invreg.partial_linear.bends import with_bends
from invreg.partial_linear.estimates import NestedFits, estimate
from invreg.partial_linear.path import AresPath
from invreg.partial_linear.problem import Problem
from invreg.partial_linear.results import PartialLinearAVResults
from invreg.partial_linear.spline.fitting import Splines
from invreg.partial_linear.summary import joined_note, set_aside_note
from invreg.partial_linear.terms import join_added, linear_terms, linear_text, written_formula
from invreg.sample.aligning import on_sample
from invreg.sample.design import COMPACT, OFFSETS, Written
from invreg.sample.local import LocalSample, Sample
from invreg.sample.reading import (
    caller_names,
    check_response,
    read_arrays,
    read_formula,
    with_arrays,
)
from invreg.tables.errors import FormulaError, listing
from invreg.tables.table import common_rows
from invreg.tables.variables import as_variable


@saved("partial linear model")
class PartialLinearAV:
    """Linear terms and a curve of unknown shape: y = Xβ + f(z) + Wγ + error.

    Following Johnson and McCulloch, z is cut into subsets and f is a straight line in each. The
    levels of those lines, against the subsets' centres, show f. Following Seo, the results'
    ``ares_path`` shows how f changes as the added terms W enter. Most users start from
    `from_formula`.

    Parameters
    ----------
    endog : array_like
        The response: numbers, ``Surv(time, event)``, or with a binomial family also two columns of
        successes and failures.
    exog : array_like, optional
        The linear terms X, with no constant: the levels take its place.
    z : array_like
        The variable whose effect is left free.
    partition : int, sequence or dict, optional
        A number of subsets; or interior cut points; or a label for each row; or the keywords of
        `partition`, such as ``{"n_subsets": 7, "method": "width"}``. By default it is chosen from
        the data.
    added : array_like, optional
        The added terms W.
    weights : array_like, optional
        Case weights, or the trials of shares and the exposures of rates. A zero drops the row. The
        likelihood and "nonrobust" errors read them as statsmodels' ``var_weights``.
    missing : {"drop", "raise"}, default "drop"
        What to do with incomplete rows.
    family : statsmodels.genmod.families.Family, optional
        Fit a generalised linear model, with the curve on the link's scale: any of statsmodels'
        families. The negative binomial's alpha is estimated if it is left at 1.
    offset, exposure : array_like, optional
        A term whose coefficient is 1, and under a log link one whose logarithm has that.
    by : array_like, optional
        A factor of up to 50 levels, each with its own curve. The linear terms are shared.
    absorb : array_like, optional
        A factor of up to a million levels, each with its own intercept. It is swept out,
        and never built. It does not go with `family`.
    cluster : array_like, optional
        Labels of groups of rows, such as schools. Only the groups need be independent. Two columns
        give two-way clusters.
    time : array_like, optional
        The rows are a series in this order. Runs of consecutive times are taken as clusters.
    freq_weights : array_like, optional
        How many cases each row stands for. The results are those of repeating the rows.

    References
    ----------
    Johnson, B. W. and McCulloch, R. E. (1987). Added-variable plots in linear regression.
    *Technometrics* 29, 427-433.

    Seo, H. S. An animated plot of locally linear approximation method.

    MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent covariance matrix
    estimators with improved finite sample properties. *Journal of Econometrics* 29, 305-325.

    Examples
    --------
    >>> import invreg
    >>> seo = invreg.datasets.load_seo()
    >>> X = seo[["x1", "x2"]]
    >>> model = invreg.PartialLinearAV(seo.y, X, z=seo.z, partition=seo.p1, added=seo.w)
    >>> model.fit().lines.params.round(2).to_dict()
    {'x1': 0.19, 'x2': 0.65, 'w': 1.88}
    """

    sample: Sample
    formula: str | None
    """None for a model built from arrays."""
    added: list[str]
    """The names of the added terms."""
    endog_names: str
    exog_names: list[str]
    """On the `model` of results, the labels of their `params`."""
    _cut: partitions.Cut
    _outcome: Outcome
    _weights: str | None
    """The column that held them, if it was named."""

    def __init__(
        self,
        endog: Any,
        exog: Any = None,
        *,
        z: Any,
        partition: Any = None,
        added: Any = None,
        weights: Any = None,
        missing: str = "drop",
        family: Any = None,
        offset: Any = None,
        exposure: Any = None,
        by: Any = None,
        absorb: Any = None,
        cluster: Any = None,
        time: Any = None,
        freq_weights: Any = None,
    ) -> None:
        vectors = _vectors(offset, exposure, by, absorb)
        named = (endog, z, partition, added, *vectors.values())
        if z is None or any(isinstance(given, str) for given in named):
            raise TypeError("PartialLinearAV takes arrays. For names, use its from_formula.")
        arrays = {"response": endog, "linear": exog, COMPACT: z, "added": added, **vectors}
        if np.ndim(exog) == 2 and not np.shape(exog)[1]:
            del arrays["linear"]
        given = {"endog": endog, "exog": arrays.get("linear"), "z": z, "added": added}
        given["partition"] = labels = partitions.read_partition(
            partition, len(z) if np.ndim(z) else 1
        )[1]
        common_rows({name: array for name, array in given.items() if np.ndim(array)})
        if np.ndim(labels) == 1:  # A row without a label is dropped with the incomplete ones.
            arrays["labels"] = np.where(as_variable(labels, "labels").missing(), np.nan, 0)
        prefixes = {"response": "y", "linear": "x", COMPACT: "z", "added": "w", "labels": "labels"}
        prefixes |= {side: "group" if side == "groups" else side for side in vectors}
        rows = {"cluster": cluster, "time": time, "freq_weights": freq_weights}
        sample = read_arrays(arrays, prefixes, weights, missing, **rows)
        prepared, self._outcome = _prepared(sample, family)
        self.sample, self._cut = partitions.other_cut(prepared, partition, {})
        self.formula = self._weights = None
        self.added = [] if added is None else [term.name for term in sample.sides["added"].terms]

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        added: str | Sequence[str] | None = None,
        weights: Any = None,
        missing: str = "drop",
        family: Any = None,
        offset: Any = None,
        exposure: Any = None,
        by: Any = None,
        absorb: Any = None,
        cluster: Any = None,
        time: Any = None,
        freq_weights: Any = None,
        eval_env: Any = 0,
    ) -> Self:
        """Build the model from a formula with one `partition` term.

        Parameters
        ----------
        formula : str
            Such as ``"y ~ x1 + C(g) + s(w) + partition(z, 7)"``, where ``s(w)`` adjusts for a
            curve in w. A formula is code.
        data : DataFrame
            A pandas, Polars, Arrow or Dask table.
        subset : array_like, optional
            A mask, or index labels, of the rows to use.
        added : str, optional
            Any right-hand side, such as ``"w"``, ``"C(g)"`` or ``"v + s(w)"``. The fit
            includes these terms, and ``added_test`` and ``ares_path`` concern them. They may
            stand in the formula as well.
        weights, freq_weights, offset, exposure, by, absorb, cluster, time : optional
            As for the class, or the name of a column.
        missing : {"drop", "raise"}, default "drop"
            What to do with a row that lacks a value for any term, the added ones included.
        family : statsmodels.genmod.families.Family, optional
            As for the class.
        eval_env : int, dict or patsy.EvalEnvironment, default 0
            Where to look for names that are not columns: by default, the caller's scope.

        Returns
        -------
        PartialLinearAV

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> formula = "y ~ x1 + x2 + partition(z, labels=p1)"
        >>> model = invreg.PartialLinearAV.from_formula(formula, seo, added="w")
        >>> model.fit("nonrobust").added_test()
        H0: w can be left out
        F(1, 23) = 1.88, p = 0.184
        """
        vectors = _vectors(offset, exposure, by, absorb)
        left, right = split_formula(formula)
        check_response(left)
        partitions.check_one_partition(right)
        sides = {"response": left, "linear": right}
        if added is not None:
            sides["added"] = linear_text(added)
        caller = caller_names(eval_env)
        rows = {"cluster": cluster, "time": time, "freq_weights": freq_weights}
        sample = read_formula(
            sides, data, caller, subset, weights, missing, vectors, "linear", **rows
        )
        sample, names = (sample, []) if added is None else join_added(sample, "added")
        sample, cut = partitions.learned_cut(sample)
        sample, outcome = _prepared(sample, family)
        named = weights if isinstance(weights, str) else None
        return cls._from_state(sample, formula, names, cut, outcome, named)

    @cached_property
    def _splines(self) -> Splines:
        """What the fits to these rows share, whatever their partition and covariance."""
        return Splines(Problem(self.sample, self._outcome))

    def fit(self, cov_type: str = "robust", use_t: bool | None = None) -> PartialLinearAVResults:
        """Fit with and without the added terms, on the same rows.

        Parameters
        ----------
        cov_type : {"robust", "nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"}, default "robust"
            Under "robust" the results are those of a spline in z, and allow for unequal variances
            and for case weights. The others are statsmodels', for the lines as the true curve.
            "nonrobust" takes a row's variance as inversely proportional to its weight.
            With a family "HC1" to "HC3" keep their corrections, which statsmodels' GLM omits.
            With `cluster` or `time`, "robust" allows for few and unequal clusters, "cluster" is
            statsmodels' clustered covariance, and the others are refused.
        use_t : bool, optional
            Whether p-values and intervals come from the t distribution or the normal. The default
            is t for "robust", and as in statsmodels for "nonrobust" without a family.

        Returns
        -------
        PartialLinearAVResults

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> model = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 4)", seo)
        >>> model.fit(cov_type="HC3").df_resid
        30
        """
        results = self.refit(cov_type=cov_type, use_t=use_t)
        _warn_of_set_aside(self.sample, results._fits)
        if n_joined := results._fits.choice.n_joined:
            warn(joined_note(n_joined), UserWarning)
        return results

    def refit(
        self, rows: Any = None, weights: Any = None, terms: Written | None = None, **options: Any
    ) -> PartialLinearAVResults:
        """Fit again with something changed. This model stays as it is.

        Parameters
        ----------
        rows : array_like, optional
            Positions among the rows used, which may repeat. Cut points and bases stay as learned.
        weights : array_like, optional
            New case weights for those rows.
        terms : str, optional
            Other linear terms. The added terms stay.
        **options
            ``partition``, as for ``compare_partitions``; ``eval_env``; and those of `fit`.

        Returns
        -------
        PartialLinearAVResults

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> model = invreg.PartialLinearAV.from_formula("y ~ x1 + x2 + partition(z, 4)", seo)
        >>> model.refit(rows=range(30), terms="x1", partition=3)
        <PartialLinearAVResults: 3 subsets, 30 rows>
        """
        model, caller = copy(self), caller_names(options.pop("eval_env", 0))
        if terms is not None:
            added = [term for term in linear_terms(self.sample) if term.name in self.added]
            sides = {"linear": terms, "added": added or None}
            model.sample = self.sample.rewrite(sides, "Changing the terms", caller)
            model.sample = join_added(model.sample, "added")[0] if added else model.sample
            model.formula = self.formula and written_formula(model.sample)
        if rows is not None or weights is not None:
            model.sample = model.sample.resampled(rows, weights, "Refitting")
            model._weights = self._weights if weights is None else None
            if isinstance(self._cut, Subsets):
                model._cut = CutRule(breaks=self._cut.breaks)
        if model.sample is not self.sample:
            model.sample, model._outcome = _prepared(model.sample, self._outcome.family)
        if "partition" in options:
            partition = options.pop("partition")
            model.sample, model._cut = partitions.other_cut(model.sample, partition, caller)
        same = model.sample is self.sample
        model._splines = self._splines if same else Splines(Problem(model.sample, model._outcome))
        return PartialLinearAVResults(
            model, estimate(model._splines, model._cut, self.added, **options)
        )

    def _without_data(self) -> Self:
        state = self._to_state()
        state["sample"] = self.sample.without_data()
        return self._from_state(**state)

    def _to_state(self) -> dict[str, Any]:
        names = "sample", "formula", "added", "_cut", "_outcome", "_weights"
        return {name.lstrip("_"): getattr(self, name) for name in names}

    @classmethod
    def _from_state(
        cls,
        sample: Sample,
        formula: str | None,
        added: list[str],
        cut: partitions.Cut,
        outcome: Outcome,
        weights: str | None,
    ) -> Self:
        model = cls.__new__(cls)
        model.sample, model.formula, model.added = sample, formula, added
        model._cut, model._outcome, model._weights = cut, outcome, weights
        return model


def _vectors(offset: Any, exposure: Any, by: Any, absorb: Any) -> dict[str, Any]:
    """Return the sides that were given."""
    sides = {"offset": offset, "exposure": exposure, "groups": by, "absorb": absorb}
    return {side: given for side, given in sides.items() if given is not None}


def _prepared(sample: Sample, family: Any) -> tuple[Sample, Outcome]:
    """Read the response for a family, and give each ``s()`` its spline."""
    outcome = Outcome.learn(sample, family)
    terms.check_roles(sample, outcome)
    return with_bends(sample, outcome), outcome


def _warn_of_set_aside(sample: Sample, estimates: NestedFits) -> None:
    # z * g has no way to leave z out, nor x * g the factor of by=. The summary explains those.
    z, every = terms.z_name(sample), linear_terms(sample)
    margin = [z] * any(z in term.factors and not term.numeric for term in every)
    for side in {"groups", "absorb"} & sample.sides.keys():
        own = (terms.factor_name(sample, side),)
        margin += [
            t.name
            for t in every
            if not t.numeric and all(e.variables == own for e in t.expressions)
        ]
    if note := set_aside_note(sample, estimates, margin):
        warn(f"{note} Leave such terms out to silence this.", CollinearityWarning)


def path_along(
    sample: LocalSample,
    z: pd.Series,
    made_of: Sequence[Term],
    meaning: str,
    linear: Side | None,
    lambdas: Any,
    added: Any,
    partition: Any,
    caller: Mapping[str, Any],
    family: Any = None,
) -> AresPath:
    """Follow the curve of a sample's response along a reduced predictor, as terms enter.

    `z` has a name, and a value for each row used. It is a combination of the terms `made_of`,
    which therefore cannot be added, and `meaning` says how it rises with them. The terms of
    `linear` stay in the fit throughout.
    """
    arrays, sides = {COMPACT: z.to_frame()}, ["response", *["linear"] * bool(linear)]
    sides += [side for side in OFFSETS if side in sample.sides]
    if linear:
        sample = sample.rewrite({"linear": linear.terms}, "ares_path").local("ares_path")
    if is_text(added):
        sample = sample.rewrite({"added": linear_text(added)}, "ares_path", caller).local(
            "ares_path"
        )
        sides, inside = [*sides, "added"], {frozenset(t.factors) for t in made_of}
        if both := [t.name for t in sample.sides["added"].terms if frozenset(t.factors) in inside]:
            raise FormulaError(
                f"{listing(both)} is among the predictors, so it is in the direction already. Add "
                "terms that the reduction left out, or fit it again without this one."
            )
    else:
        arrays["added"] = on_sample(added, "added", sample)
    along, outcome = _prepared(with_arrays(sample, sides, **arrays), family)
    names = [term.name for term in along.sides["added"].terms]
    cut_sample, cut = partitions.other_cut(along, partition, {})
    estimates = estimate(Splines(Problem(cut_sample, outcome)), cut, names)
    _warn_of_set_aside(along, estimates)
    notes = (
        f"{z.name} is the reduction's first direction, a combination of "
        f"{', '.join(term.name for term in made_of)}. It stays fixed as the terms enter. {meaning}",
        "The direction was estimated from these same rows, so any intervals, which take it as "
        "known, are too narrow.",
    )
    return AresPath(along, outcome, estimates, lambdas, notes, alpha=None)
