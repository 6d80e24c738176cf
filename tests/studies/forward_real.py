"""MultiIndexRegression on real responses, beside the ordinary model and boosting.

Each function measures one sample, for ``python -m tests.studies.forward``, which runs them.
"""

from functools import cache

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

from invreg import MultiIndexRegression
from tests.studies import planted, real_responses
from tests.studies.random_tables import design, regressions

FORMULAS = {"straight": "y ~ .", "curves": "y ~ s(.)"}
_CLEAR = 1e-4


@cache
def _drawn(draw, _, **limits):
    """Each cell reads the same sequence of regressions, one a run."""
    return regressions(int(draw.removeprefix("draw ")), count=10_000, **limits)


def _fit(terms, frame, d=None):
    return MultiIndexRegression.from_formula(FORMULAS[terms], frame).fit(d)


def _clear_terms(frame):
    """Those that HC3 finds at p < 0.0001, with the others straight and with them curved."""
    names = list(frame.columns[1:])
    bendable = [name for name in names if frame[name].dtype.kind in "if"]
    curved = {n: f"cr({n}, df=4, constraints='center')" for n in bendable if frame[n].nunique() > 9}

    def pvalue(name, others):
        right = " + ".join([name, *(others.get(each, each) for each in names if each != name)])
        res = smf.ols(f"y ~ {right}", frame).fit(cov_type="HC3")
        if not np.isfinite(res.bse).all():
            return 1.0
        return float(res.wald_test_terms(scalar=True).table.pvalue[name])

    return [name for name in names if pvalue(name, {}) < _CLEAR and pvalue(name, curved) < _CLEAR]


def sweep(draw, terms, rng):
    """Checks that need no known truth, on a regression drawn at random."""
    _, frame = next(_drawn(draw, terms))
    ols = smf.ols(f"y ~ {' + '.join(frame.columns[1:])}", frame)
    res, row = _fit(terms, frame), {}
    if ols.fit().f_pvalue < _CLEAR and ols.fit(cov_type="HC3").f_pvalue < _CLEAR:
        row["signal found"] = res.dimension > 0
    pvalues = res.drop1().pvalue.rename(lambda name: name.removeprefix("s(").removesuffix(")"))
    clear = _clear_terms(frame)
    row |= {"clear terms": len(clear), "kept": (pvalues[clear] < 0.05).sum()}

    copied = rng.choice([name for name in frame.columns[1:] if frame[name].dtype.kind in "if"] or 1)
    noise = rng.permutation(frame[copied].to_numpy()) if copied else rng.normal(size=len(frame))
    noisy = _fit(terms, frame.assign(noise=noise))
    row["noise, drop1"] = noisy.drop1().pvalue.iloc[-1] < 0.05
    row["noise, z"] = noisy.model.fit(1).pvalues.iloc[-1, 0] < 0.05

    x, y = design(frame), frame.y.to_numpy(float)

    def predict(x, y, new):
        return MultiIndexRegression(y, x, curves=terms == "curves").fit().predict(new).to_numpy()

    seed, methods = rng.integers(2**32), (predict, real_responses.least_squares)
    ours, theirs = (real_responses.cross_validated(f, x, y, seed, 3) for f in methods)
    return row | {"over 1.1": ours > 1.1 * theirs, "log over OLS": np.log(ours / theirs)}


def halves(draw, terms, rng):
    """Two halves agree if their dimensions do, and their indices correlate at 0.9 or more."""
    _, frame = next(_drawn(draw, terms, fewest_rows=800, most_rows=8000))
    x, y = design(frame), frame.y.to_numpy(float)
    sides = np.array_split(rng.permutation(len(y)), 2)
    fits = [MultiIndexRegression(y[s], x[s], curves=terms == "curves").fit() for s in sides]
    first, second = (res.dimension for res in fits)
    agree = first == second and (
        not first or planted.distance(*(res.transform(x) for res in fits)) <= np.sqrt(1 - 0.9**2)
    )
    lines = [real_responses.least_squares(x[s], y[s], x) for s in sides]
    row = {"agree": agree, "same d": first == second, "mean d": (first + second) / 2}
    stable = np.corrcoef(lines)[0, 1] >= 0.9
    return row | {"OLS agrees": stable, "agree where it does": agree if stable else np.nan}


def prediction(name, _, rng):
    """The root mean squared error in one split into five folds, over that of boosting."""
    (x, y), seed = real_responses.regression(name), rng.integers(2**32)

    def forward(curves):
        return lambda x, y, new: MultiIndexRegression(y, x, curves=curves).fit().predict(new).array

    methods = {"OLS": real_responses.least_squares}
    methods |= {terms: forward(terms == "curves") for terms in FORMULAS}
    errors = pd.Series(
        {k: real_responses.cross_validated(f, x, y, seed) for k, f in methods.items()}
    )
    ratios = errors / real_responses.cross_validated(real_responses.boosting, x, y, seed)
    return np.log(ratios).add_prefix("log ").to_dict()
