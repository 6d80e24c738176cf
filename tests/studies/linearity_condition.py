"""Level and power of the linearity test, and coverage of the powers' intervals, by simulation.

Run ``python -m tests.studies.linearity_condition [runs]``.
"""

import sys

import numpy as np

from invreg import SlicedInverseRegression
from tests.studies.scenarios import draw

SIZES = [(60, 4), (400, 10), (2000, 30)]


def predictors(name, n, p, rng):
    if name in ("null", "heavy", "skewed"):
        return draw(name, n, p, rng).x
    z = rng.standard_normal((n, p))
    if name == "square":
        z[:, 1] += z[:, 0] ** 2 / 2
        return z
    correlated = (z + rng.standard_normal((n, 1))) / np.sqrt(2)
    if name == "correlated heavy":
        return correlated / np.sqrt(rng.chisquare(5, (n, 1)) / 5)
    if name == "one exponentiated":
        correlated[:, 0] = np.exp(correlated[:, 0])
    return correlated


def fit(x, rng):
    return SlicedInverseRegression(rng.standard_normal(len(x)), x).fit()


def main(runs):
    rng = np.random.default_rng(0)
    print("| predictors | " + " | ".join(f"{n} × {p}" for n, p in SIZES) + " |")
    print("|---|" + "--:|" * len(SIZES))
    for name in "null", "heavy", "correlated heavy", "skewed", "square", "one exponentiated":
        rates = [
            np.mean(
                [
                    fit(predictors(name, n, p, rng), rng).linearity_test()["pvalue"].min() < 0.05
                    for _ in range(runs)
                ]
            )
            for n, p in SIZES
        ]
        print(f"| {name} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |")
    truth, covered, right = np.array([0, 0.5, 1]), [], []
    for _ in range(runs):
        z = predictors("correlated", 400, 3, rng)
        x = np.column_stack([np.exp(z[:, 0]), (6 + z[:, 1]) ** 2, 6 + z[:, 2]])
        powers = fit(x, rng).power_transform()
        covered.append(abs(powers.params - truth) < 1.96 * powers.bse)
        right.append(powers.rounded == truth)
    print("\nTrue powers", truth, "at n = 400")
    print("covered by ±1.96 standard errors:", np.mean(covered, axis=0))
    print("suggested:", np.mean(right, axis=0))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
