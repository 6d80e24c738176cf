"""MultiIndexRegression on real predictors: python -m tests.studies.forward [study] [runs]

All of `STUDIES` take about an hour.
"""

import numpy as np
import statsmodels.api as sm

from invreg import MultiIndexRegression
from invreg.stats.subspaces import align
from tests.studies import (
    cells,
    forward_ordinary,
    forward_real,
    forward_rows,
    planted,
    real_responses,
)


def recovery(table, link, rng):
    """The chosen d; and given the true one, the distance and the intervals' coverage."""
    sample, row = planted.plant(table, link, rng), {}
    x, d = sample.x, sample.dimension
    for terms in ["curves", "straight"]:
        chosen = MultiIndexRegression(sample.y, x, curves=terms == "curves").fit()
        res = chosen if chosen.dimension == d else chosen.model.fit(d)
        distance = planted.distance(res.transform(), x @ sample.directions)
        row |= {f"d right, {terms}": chosen.dimension == d, f"distance, {terms}": distance}
    root, params = np.linalg.cholesky(np.cov(x.T, ddof=0)).T, res.params.to_numpy()
    truth = np.linalg.solve(root, align(root @ params, root @ sample.directions)).T.ravel()
    limits = res.conf_int()
    covered = (limits.lower <= truth) & (truth <= limits.upper)
    return row | {
        "too high": chosen.dimension > d,
        "lost": distance > 0.5,
        "coverage": covered[limits.lower.notna()].mean(),
        "converged": chosen.converged,
    }


def inference(table, link, rng):
    """One useless predictor, and with a linear link a weak one. A fifth of the rows are new."""
    x = planted.predictors(table)
    useless, weak = rng.choice(x.shape[1], 2, replace=False)
    u, v = (x @ planted.indices(x, rng, [useless, weak])).T
    if link == "linear":  # An effect of 2.5 standard errors of least squares.
        u = u + 2.5 * 0.33 * np.sqrt(np.linalg.inv(0.8 * x.T @ x)[weak, weak]) * x[:, weak]
    respond = (planted.LINKS | planted.HELD_OUT_LINKS)[link][1]
    y, new = respond(u, v, rng.standard_normal(len(x))), rng.permutation(len(x)) % 5 == 0
    res = MultiIndexRegression(y[~new], x[~new]).fit()
    pvalues, frame = res.drop1().pvalue.to_numpy(), res.get_prediction(x[new]).summary_frame()
    inside = ((frame.obs_ci_lower <= y[new]) & (y[new] <= frame.obs_ci_upper)).to_numpy()
    mean, wide = respond(u, v, 0 * u)[new], (v if "spread" in link else u)[new] > 0
    row = {
        "level": pvalues[useless] < 0.05,
        "mean": np.mean((frame.mean_ci_lower <= mean) & (mean <= frame.mean_ci_upper)),
        "new row": inside.mean(),
        "narrow half": inside[~wide].mean(),
        "wide half": inside[wide].mean(),
    }
    if link == "linear":
        ols = sm.OLS(y[~new], sm.add_constant(x[~new])).fit(cov_type="HC3")
        row |= {"power": pvalues[weak] < 0.05, "power of OLS": ols.pvalues[1 + weak] < 0.05}
    return row


_TERMS, _REAL = forward_real.FORMULAS, ["real"]
_REGRESSIONS = real_responses.REGRESSIONS | real_responses.HELD_OUT_REGRESSIONS
del _REGRESSIONS["Credit"]  # Its response is nearly an exact function of one index.
STUDIES = {
    "planted": (recovery, planted.TABLES, planted.LINKS, 200),
    "planted, new": (recovery, planted.HELD_OUT_TABLES, planted.HELD_OUT_LINKS, 200),
    "inference": (inference, planted.TABLES, ["linear", "spread"], 200),
    "inference, new": (inference, planted.HELD_OUT_TABLES, ["linear", "curved spread"], 200),
    "dependence": (forward_rows.dependence, forward_rows.DEPENDENCE, ["none", "sigmoid"], 400),
    "censoring": (forward_rows.censoring, planted.TABLES, list(planted.LINKS)[:4], 20),
    "contamination": (forward_rows.contamination, planted.TABLES, ["linear", "bowl", "two"], 10),
    "concordance": (forward_rows.concordance, forward_rows.SURVIVAL, _REAL, 20),
    "prediction": (forward_real.prediction, _REGRESSIONS, _REAL, 2),
    "sweep": (forward_real.sweep, ["draw 13"], _TERMS, 100),
    "halves": (forward_real.halves, ["draw 12"], _TERMS, 100),
    "tuning sweep": (forward_real.sweep, ["draw 1"], _TERMS, 100),
    "tuning halves": (forward_real.halves, ["draw 3"], _TERMS, 60),
    "power": (forward_ordinary.power, forward_ordinary.DESIGNS, ["signal"], 400),
    "level": (forward_ordinary.power, forward_ordinary.DESIGNS, ["none"], 400),
    "additive": (forward_ordinary.additive, ["200", "1000", "5000"], _TERMS, 100),
}

if __name__ == "__main__":
    cells.main(STUDIES)
