"""How often each criterion finds d, and the level of the tests of the errors' structure.

All data are simulated. Run as ``python -m tests.studies.structures [runs]``.
"""

import sys
import warnings

import numpy as np
from scipy.signal import lfilter

import invreg

SIZES = [(30, 5), (400, 10), (50, 500), (200, 2000)]
ERRORS = [
    "normal",
    "correlated",
    "one factor",
    "heavy",
    "skewed",
    "rare",
    "fan",
    "weighted",
    "weak signal",
]
METHODS = ["criterion", "aic", "bic"]


def draw(rng, n, p, d, errors="normal", strength=0.5):
    """Return X, y and weights. The predictors follow y and y² with loadings on a tenth of them."""
    y = rng.standard_normal(n)
    noise = rng.standard_normal((n, p))
    if errors == "correlated":
        noise = lfilter([np.sqrt(1 - 0.7**2)], [1, -0.7], noise, axis=1)
    elif errors == "one factor":
        noise = np.sqrt(0.9) * noise + np.sqrt(0.1) * rng.standard_normal((n, 1))
    elif errors == "heavy":
        noise *= np.sqrt(3 / rng.chisquare(5, (n, 1)))
    elif errors == "skewed":
        noise = (np.exp(noise) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))
    elif errors == "rare":
        noise = (rng.random((n, p)) < 0.02) / np.sqrt(0.02) + 0.1 * noise
    elif errors == "weak signal":
        strength /= 2
    elif errors == "fan":
        noise *= (0.4 + 0.6 * np.abs(y))[:, None]
    curves = np.column_stack([y, (y**2 - 1) / np.sqrt(2)])[:, :d]
    active = max(p // 10, 4)
    loadings = np.linalg.qr(rng.standard_normal((active, 2)))[0].T[:d] * np.sqrt(active)
    noise[:, :active] += strength * curves @ loadings
    return noise, y, rng.exponential(size=n) if errors == "weighted" else None


def choices(rng, n, p, d, errors, structure, basis):
    x, y, weights = draw(rng, n, p, d, errors, strength=1.0 if n < 100 else 0.5)
    if structure == "diagonal":
        x *= np.exp(rng.standard_normal(p))
    res = invreg.InverseRegression(x, basis(y), weights=weights).fit(structure)
    return [res.select_dimension(method) for method in METHODS[: 3 if weights is None else 1]]


def dimension_table(runs, rng):
    """Each cell pools d = 0, 1 and 2, both structures, and a cubic with five slices."""
    bases = [lambda y: invreg.poly(y, 3), lambda y: invreg.slices(y, 5)]
    fits = [(structure, basis) for structure in ("diagonal", "isotropic") for basis in bases]
    print("| errors | " + " | ".join(f"{n} × {p:,}" for n, p in SIZES) + " |")
    print("|---|" + "--:|" * len(SIZES))
    for errors in ERRORS:
        cells = []
        for n, p in SIZES:
            right = [
                np.equal(choices(rng, n, p, run % 3, errors, *fits[run % 4]), run % 3)
                for run in range(runs)
            ]
            cells.append(" / ".join(f"{100 * rate:.0f}" for rate in np.mean(right, axis=0)))
        print(f"| {errors} | " + " | ".join(cells) + " |", flush=True)


def level_table(runs, rng):
    print("| n × p | isotropic rejected | diagonal rejected |\n|---|--:|--:|")
    for n, p in [(30, 5), (60, 40), (400, 10), (50, 500)]:
        pvalues = []
        for _ in range(runs):
            x, y, _ = draw(rng, n, p, 2)
            table = invreg.InverseRegression(x, invreg.poly(y, 3)).compare_structures()
            pvalues.append(table["pvalue"].to_numpy()[:2])
        rates = np.where(np.isnan(pvalues), np.nan, np.less(pvalues, 0.05)).mean(axis=0)
        cells = ["" if np.isnan(rate) else f"{100 * rate:.1f}%" for rate in rates]
        print(f"| {n} × {p} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("error")
    count = int(sys.argv[1]) if sys.argv[1:] else 240
    dimension_table(count, np.random.default_rng(0))
    print()
    level_table(4 * count, np.random.default_rng(1))
