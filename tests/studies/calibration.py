"""Level and power of the tests of dimension and of predictors, on simulated data.

    python -m tests.studies.calibration [--runs 2000] [part ...]

The parts are dimension, predictors, selection, few_rows, confirmation and smoothness. Each prints
a Markdown table of percentages.
"""

import argparse
import zlib
from itertools import groupby, product

import numpy as np
import pandas as pd
import patsy

import invreg
from tests.studies import confirmation as unseen
from tests.studies.scenarios import BASES, NULL_SCENARIOS, SIZES, draw

PERMUTATIONS = 199
CLASSICAL = ["lr", "chi2", "bura"]
BUILDERS = {
    "poly(y, 3)": lambda y: invreg.poly(y, 3),
    "poly(y, 4)": lambda y: invreg.poly(y, 4),
    "bs(y, df=5)": lambda y: patsy.builtins.bs(y, df=5),
    "classes": pd.Categorical,
    **{f"slices(y, {k})": lambda y, k=k: invreg.slices(y, k) for k in (3, 4, 5, 8)},
}


def fit(x, y, basis, **options):
    if basis == "SIR":
        return invreg.SlicedInverseRegression(y, x, **options).fit()
    return invreg.InverseRegression(x, BUILDERS[basis](y), **options).fit()


def generator(*cell):
    """Each cell has a stream of its own, so that any part can be run alone."""
    return np.random.default_rng(zlib.crc32(repr(cell).encode()))


def percent(events):
    """The share of each column's events, or a dash for a column that cannot be computed."""
    shares = 100 * np.mean(np.asarray(events, dtype=float), axis=0)
    return ["–" if np.isnan(share) else f"{share:.1f}" for share in np.atleast_1d(shares)]


def rejections(pvalues):
    pvalues = np.asarray(pvalues)
    return percent(np.where(np.isnan(pvalues), np.nan, pvalues <= 0.05))


def fits(part, name, n, p, basis, runs):
    rng = generator(part, name, n, p, basis)
    for _ in range(runs):
        sample = draw(name, n, p, rng)
        yield sample, fit(sample.x, sample.y, basis, weights=sample.weights), rng


# The public methods test every d or every term. These do the same work for the one in question.
def robust(res, d):
    return res._fit.tests.pvalue(d)


def permutation(res, d, rng):
    return res._fit.permutation_test(d, PERMUTATIONS, rng)[2]


def classical(res, d, method):
    weighted = res.model.sample.weighted
    return np.nan if weighted else res.dimension_test(method)["pvalue"][d]


def coordinate(res, names, method="robust"):
    refused = method != "robust" and res.model.sample.weighted
    return np.nan if refused else res.coordinate_test(names, method).pvalue


def dimension(runs):
    yield "scenario", "basis", "n", "robust", "permutation", *CLASSICAL
    for name, basis, (n, p) in product([*NULL_SCENARIOS, "rational"], BASES, SIZES):
        pvalues = []
        for sample, res, rng in fits("dimension", name, n, p, basis, runs):
            d = min(sample.dimension, 1)
            pvalues.append(
                [robust(res, d), permutation(res, d, rng)]
                + [classical(res, d, method) for method in CLASSICAL]
            )
        yield name, f"`{basis}`", n, *rejections(pvalues)


def predictors(runs):
    yield "scenario", "basis", "n", "one, robust", "all, robust", "one, chi2", "all, chi2"
    for name, basis, (n, p) in product(NULL_SCENARIOS, BASES, SIZES):
        pvalues = []
        for sample, res, _ in fits("predictors", name, n, p, basis, runs):
            idle = np.array(sample.names)[~sample.directions.any(axis=1)].tolist()
            tests = product(["robust", "chi2"], [idle[-1:], idle])
            pvalues.append([coordinate(res, names, method) for method, names in tests])
        yield name, f"`{basis}`", n, *rejections(pvalues)


def selection(runs):
    methods = ["robust", "aic", "bic", "ladle"]
    yield "scenario", "basis", "n", *methods
    for name, basis, (n, p) in product(["null", "linear", "heavy", "rational"], BASES, SIZES[1:]):
        right = [
            [res.select_dimension(method, rng=rng) == sample.dimension for method in methods]
            for sample, res, rng in fits("selection", name, n, p, basis, runs)
        ]
        yield name, f"`{basis}`", n, *percent(right)


def few_rows(runs):
    yield "case", "basis", "n", "p", "power", "level", "level, t predictors"
    cases = [
        ("x1 + x2 + e/10", "poly(y, 3)", 12, 3),
        ("x1 + x2 + e/10", "slices(y, 3)", 12, 3),
        ("x1 + x2 + e/10", "SIR", 12, 3),
        ("x1 + x2 + e/10", "poly(y, 3)", 30, 20),
        ("x1 + x2 + e/10", "slices(y, 3)", 30, 20),
        ("x1 + x2 + e/10", "SIR", 30, 20),
        ("a class of 3 rows", "classes", 100, 5),
        ("a class of 3 rows", "classes", 5000, 5),
    ]
    for case, basis, n, p in cases:
        rng, pvalues = generator("few rows", basis, n, p), []
        for _ in range(runs):
            x, idle = rng.standard_normal((2, n, p))
            if basis == "classes":
                y = np.where(np.arange(n) < 3, 0, 1 + np.arange(n) % 2)
                x[:3, 0] += 10
            else:
                y = x[:, 0] + x[:, 1] + rng.standard_normal(n) / 10
            heavy = idle / np.sqrt(rng.chisquare(5, (n, 1)) / 5)
            pvalues.append([robust(fit(values, y, basis), 0) for values in (x, idle, heavy)])
        yield case, f"`{basis}`", n, p, *rejections(pvalues)


def confirmation(runs):
    tests = product(["dimension", "predictor"], unseen.BASES)
    yield "scenario", "n", *(f"{test}, `{basis}`" for test, basis in tests)
    for scenario, (n, p) in product(unseen.SCENARIOS, unseen.SIZES):
        rng, pvalues = generator("confirmation", scenario.__name__, n), []
        for _ in range(runs):
            x, y, d, options = scenario(rng, n, p)
            results = [fit(x, y, basis, **options) for basis in unseen.BASES]
            pvalues.append(
                [robust(res, d) for res in results] + [coordinate(res, f"x{p}") for res in results]
            )
        yield scenario.__name__.replace("_", " "), n, *rejections(pvalues)


# The response, and the d that is tested. Predictor number d + 1 carries the direction to be found.
SIGNALS = {
    "x1/3 + e": (lambda x, e, rng: x[:, 0] / 3 + e, 0),
    "exp(x1/3 + e)": (lambda x, e, rng: np.exp(x[:, 0] / 3 + e), 0),
    "x1/2 + t₂": (lambda x, e, rng: x[:, 0] / 2 + rng.standard_t(2, len(e)), 0),
    "e exp(x1/3)": (lambda x, e, rng: e * np.exp(x[:, 0] / 3), 0),
    "rational": (lambda x, e, rng: x[:, 0] / (0.5 + (x[:, 1] + 1.5) ** 2) + e / 2, 1),
}


def smoothness(runs, n=150, p=10):
    """Power when each test is made to reject exactly 5% of samples that lack the direction."""
    bases = ["poly(y, 3)", "poly(rank, 3)", "slices(y, 4)", "slices(y, 8)"]
    yield "response", "d tested", *(f"`{basis}`" for basis in bases)

    def pvalues(x, y, d):
        smooth = [fit(x, values, "poly(y, 3)") for values in (y, y.argsort().argsort())]
        return [robust(res, d) for res in smooth + [fit(x, y, basis) for basis in bases[2:]]]

    for name, (response, d) in SIGNALS.items():
        rng, present, absent = generator("smoothness", name), [], []
        for _ in range(runs):
            x = rng.standard_normal((n, p))
            y = response(x, rng.standard_normal(n), rng)
            present.append(pvalues(x, y, d))
            x = np.where(np.arange(p) == d, rng.standard_normal((n, 1)), x)
            absent.append(pvalues(x, y, d))
        yield name, d, *percent(present <= np.quantile(absent, 0.05, axis=0))


def by_size(header, *rows):
    """Put the figures of a scenario's sizes, the column "n", in one row."""
    if header[0] != "scenario":
        return [header, *rows]
    at, table = header.index("n"), []
    for labels, group in groupby(rows, lambda row: row[:at]):
        columns = zip(*(row[at + 1 :] for row in group), strict=True)
        table.append([*labels, *("–" if "–" in each else "/".join(each) for each in columns)])
    return [[*header[:at], *header[at + 1 :]], *table]


def main(parts, description, runs):
    """Print the table of each part that the command line names, or of all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--runs", type=int, default=runs)
    arguments = parser.parse_args()
    by_name = {part.__name__: part for part in parts}
    for name in arguments.parts or by_name:
        print(f"\n## {name}\n")
        for number, row in enumerate(by_size(*by_name[name](arguments.runs))):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main([dimension, predictors, selection, few_rows, confirmation, smoothness], __doc__, 2000)
