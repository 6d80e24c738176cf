"""The inverse methods' results in formats 1 and 2, which kept what was computed in a dict, `memo`.

In format 1 the results held their fit's fields. In format 2 they held it as `inference`.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from invreg.core.moments import Compressed
from invreg.core.saving import migrates
from invreg.reduction.common.canonical import Canonical
from invreg.reduction.common.target import Verdict
from invreg.reduction.directional import DirectionalReduction, DirectionalRegressionResults
from invreg.reduction.first_moment.inference import CanonicalReduction
from invreg.reduction.first_moment.inverse_curves import InverseRegressionResults
from invreg.reduction.first_moment.shapes import (
    SeparateInverseRegressionResults,
    SeparateReduction,
)
from invreg.reduction.inverse.confirmation import ForwardFigures
from invreg.reduction.inverse.rank_tests import RankFigures
from invreg.reduction.inverse.reduction import InverseReduction
from invreg.reduction.inverse.results import ReductionResults
from invreg.reduction.migrations.forward import verdicts
from invreg.reduction.phd import HessianReduction, PrincipalHessianDirectionsResults
from invreg.reduction.save import SaveReduction, SlicedAverageVarianceResults
from invreg.reduction.sir import SlicedInverseRegressionResults
from invreg.reduction.wide.regularized import RegularizedReduction, RegularizedResults
from invreg.reduction.wide.structured import StructuredReduction, StructuredResults
from invreg.sample.local import LocalSample

migrates("canonical", until=2)(partial(Canonical, log_det=np.nan))


@migrates("compressed", until=2)
def _compressed(withheld: bool = False, **state: Any) -> Compressed:
    return Compressed(**state | {"means": state["means"] * np.nan} if withheld else state)


def _fit(kind: Any, memo: dict[str, Any], **state: Any) -> Any:
    """The tests of terms and the forward estimates are dropped. They are made again from rows."""
    found = memo.get("forward", {})
    if tests := verdicts(memo):  # A rank of 1 or more was taken as it stood.
        tests[0] = Verdict(False, (np.nan, np.nan, 0.0), np.nan, None)
    forward = ForwardFigures(found.get("reach"), tests, found.get("refinement"))
    return kind(forward=forward, rules=memo.get("response models", {}), **state)


def _kernel(kind: Any, memo: dict[str, Any], **state: Any) -> Any:
    tests = dict(enumerate(memo.get("sandwich", ())))
    if kind is DirectionalReduction:  # Its first tests share their level with SIR's.
        shared = len(state["counts"]) - state["model"]._n_strata
        tests = {d: row for d, row in tests.items() if d >= shared}
    tests = {d: tuple(row) for d, row in (tests | memo.get("robust", {})).items()}
    figures = RankFigures(tests, memo.get("robust pvalues", {}))
    if limit := memo.get("notes", {}).get("limit"):
        few = re.match(r"A response with (\d+)", limit)
        many = len(state["subspace"].eigenvalues) + 2 if "could show" in limit else 0
        figures.n_values = int(few[1]) if few else many
    if kind is CanonicalReduction:
        state["canonical"] = replace(state["canonical"], log_det=state["subspace"].log_det())
    fit = _fit(kind, memo, figures=figures, **state)
    if not isinstance(fit.sample, LocalSample):
        own = [] if kind is CanonicalReduction else fit.remarks(named=False)
        figures.remarks = memo.get("robust notes", own)
    return fit


def _structured(memo: dict[str, Any], **state: Any) -> Any:
    if "_dimension" in state:
        chosen, variances = state.pop("_dimension"), state.pop("_variances")
        given = chosen if state.pop("_given") else None
        state |= {"chosen": chosen, "variances": variances, "given": given}
    table = {name: np.asarray(column) for name, column in memo.get("table", {}).items()}
    return _fit(StructuredReduction, memo, noise=memo.get("noise"), kept_table=table, **state)


def _regularized(**state: Any) -> Any:
    if "_given" in state:
        state = {name.removeprefix("_"): value for name, value in state.items()}
        state |= {"alpha_given": state["given"], "given": len(state["subspace"].eigenvalues)}
    return _fit(RegularizedReduction, **state)


def _register(tag: str, results: Any, fit_tag: str, read: Callable[..., Any]) -> None:
    migrates(f"{tag} results", until=1)(lambda **state: results(read(**state)))
    migrates(f"{tag} results", until=2)(lambda inference: results(inference))
    migrates(f"{fit_tag} inference".strip(), until=2)(read)


_canonical = partial(_kernel, CanonicalReduction)
_register("inverse regression", InverseRegressionResults, "canonical", _canonical)
_register("sliced inverse regression", SlicedInverseRegressionResults, "canonical", _canonical)
for _tag, _results, _kind in (
    ("sliced average variance", SlicedAverageVarianceResults, SaveReduction),
    ("directional regression", DirectionalRegressionResults, DirectionalReduction),
    ("principal hessian directions", PrincipalHessianDirectionsResults, HessianReduction),
):
    _register(_tag, _results, _tag, partial(_kernel, _kind))
_separate = partial(_kernel, SeparateReduction)
_register("separate inverse regression", SeparateInverseRegressionResults, "separate", _separate)
_register("structured inverse regression", StructuredResults, "structured", _structured)
_register("regularized", RegularizedResults, "regularized", _regularized)
_register("reduction", ReductionResults, "", partial(_fit, InverseReduction))
migrates("inverse regression results of a given dimension", until=1)(
    lambda **state: InverseRegressionResults(_canonical(**state))
)
