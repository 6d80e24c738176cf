"""Level and power of the second-moment methods' tests of dimension, on simulated data.

    python -m tests.studies.second_moments [dimension | others] [runs]

The predictors are independent, or the response is independent of them, so that each method's
assumptions give a known dimension. Each cell is the share of runs that reject at the 5% level.
"""

import sys
import zlib

import numpy as np

from invreg import DirectionalRegression, PrincipalHessianDirections, SlicedAverageVariance
from tests.studies.scenarios import SIZES

METHODS = {
    "SAVE": SlicedAverageVariance,
    "DR": DirectionalRegression,
    "pHd": PrincipalHessianDirections,
    "pHd, response": lambda *data, **options: PrincipalHessianDirections(
        *data, residuals=False, **options
    ),
}

# Each has mean 0 and variance 1.
PREDICTORS = {
    "normal": lambda rng, n, p: rng.standard_normal((n, p)),
    "weighted": lambda rng, n, p: rng.standard_normal((n, p)),
    "multivariate t": lambda rng, n, p: (
        rng.standard_normal((n, p)) / np.sqrt(rng.chisquare(5, (n, 1)) / 3)
    ),
    "independent t": lambda rng, n, p: rng.standard_t(5, (n, p)) * np.sqrt(3 / 5),
    "exponential": lambda rng, n, p: rng.exponential(size=(n, p)) - 1,
    "lognormal": lambda rng, n, p: (rng.lognormal(size=(n, p)) - 1.6487) / 2.1612,
    "uniform": lambda rng, n, p: rng.uniform(-1, 1, (n, p)) * np.sqrt(3),
}

RESPONSES = {
    "e": lambda x, e: e,
    "x1 + e/2": lambda x, e: x[:, 0] + e / 2,
    "x1² + e/2": lambda x, e: x[:, 0] ** 2 + e / 2,
    "x1 x2 + e/2": lambda x, e: x[:, 0] * x[:, 1] + e / 2,
    "x1 + x2² + e/2": lambda x, e: x[:, 0] + x[:, 1] ** 2 + e / 2,
    "e exp(x1/2)": lambda x, e: e * np.exp(x[:, 0] / 2),
}

# Predictors, response, and the d that is tested for each of the methods. None leaves one out.
LEVEL = [
    ("normal", "e", (0, 0, 0, 0)),
    ("multivariate t", "e", (0, 0, 0, 0)),
    ("exponential", "e", (0, 0, 0, 0)),
    ("normal", "x1 + e/2", (1, 1, 0, 0)),
    ("exponential", "x1 + e/2", (1, 1, 0, 1)),
    ("normal", "x1² + e/2", (1, 1, 1, 1)),
    ("independent t", "x1² + e/2", (1, 1, 1, 1)),
    ("exponential", "x1² + e/2", (1, 1, 1, 1)),
    ("lognormal", "x1² + e/2", (1, 1, 1, 1)),
    ("weighted", "x1² + e/2", (1, 1, 1, 1)),
    ("uniform", "x1 x2 + e/2", (2, 2, 2, 2)),
    ("normal", "e exp(x1/2)", (1, 1, 0, 0)),
]
POWER = [
    ("normal", "x1² + e/2", (0, 0, 0, 0)),
    ("independent t", "x1² + e/2", (0, 0, 0, 0)),
    ("normal", "x1 x2 + e/2", (1, 1, 1, 1)),
    ("normal", "x1 + x2² + e/2", (1, 1, None, None)),
]


def draw(predictors, response, n, p, rng):
    """Return the response, the predictors and the weights."""
    x = PREDICTORS[predictors](rng, n, p)
    y = RESPONSES[response](x, rng.standard_normal(n))
    return y, x, rng.exponential(size=n) if predictors == "weighted" else None


def rejections(method, predictors, response, d, n, p, runs, seed=0):
    """Return the percentages that the robust test and the chi-square test reject."""
    rng = np.random.default_rng([seed, zlib.crc32(f"{predictors} {response} {n} {p}".encode())])
    pvalues = np.full((runs, 2), np.nan)
    for run in range(runs):
        y, x, weights = draw(predictors, response, n, p, rng)
        res = METHODS[method](y, x, weights=weights).fit()
        pvalues[run, 0] = res._fit.tests.pvalue(d)  # dimension_test() would test every d
        if weights is None:
            pvalues[run, 1] = res.dimension_test("chi2")["pvalue"][d]
    return 100 * np.where(np.isnan(pvalues), np.nan, pvalues <= 0.05).mean(axis=0)


def table(scenarios, runs, sizes=SIZES, seed=0):
    print("| predictors | y | " + " | ".join(METHODS) + " |")
    print("|---|---|" + "---|" * len(METHODS))
    for predictors, response, dimensions in scenarios:
        cells = []
        for method, d in zip(METHODS, dimensions, strict=True):
            if d is None:
                cells.append("")
                continue
            rates = [rejections(method, predictors, response, d, *s, runs, seed) for s in sizes]
            robust, chi2 = np.transpose(rates)
            worst = "" if np.isnan(chi2).any() else f" ({chi2.max():.0f})"
            cells.append(" / ".join(f"{rate:.1f}" for rate in robust) + worst)
        print(f"| {predictors} | {response} | {' | '.join(cells)} |", flush=True)
    print()


def other_tests(runs, n=100, p=10):
    """The level of the test of an idle predictor, and of the permutation test."""
    print(f"| predictors | y | {' | '.join(METHODS)} |\n|---|---|" + "---|" * len(METHODS))
    for predictors, response, dimensions in (LEVEL[at] for at in (1, 4, 6, 9)):
        cells = []
        for method, d in zip(METHODS.values(), dimensions, strict=True):
            rng, pvalues = np.random.default_rng(0), []
            for _ in range(runs):
                y, x, weights = draw(predictors, response, n, p, rng)
                res = method(y, x, weights=weights).fit()
                permuted = res._fit.permutation_test(d, 39, rng)[2]
                pvalues.append([res.coordinate_test(f"x{p}", "robust").pvalue, permuted])
            cells.append("{:.1f}, {:.1f}".format(*100 * np.less_equal(pvalues, 0.05).mean(axis=0)))
        print(f"| {predictors} | {response} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    count = int(sys.argv[2]) if sys.argv[2:] else 2000
    if sys.argv[1:2] == ["others"]:
        other_tests(count)
    else:
        table(LEVEL, count)
        table(POWER, count)
