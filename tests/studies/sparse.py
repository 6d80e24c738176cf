"""How near `fit_regularized` comes to the true directions, and which predictors it selects.

All data are simulated, with 200 rows. Run as ``python -m tests.studies.sparse [runs]``.
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

import invreg

NOBS = 200


@dataclass
class Design:
    """The response is a link of the standardised index plus noise."""

    link: object
    predictors: str = "independent"
    coefficients: tuple = (1, 1, 1, 1, 1)
    noise: float = 0.2
    p: int = 1000
    adjacent: bool = False


DESIGNS = {
    "independent, exp link": Design(np.exp),
    "cube, unequal coefficients": Design(lambda t: t**3, coefficients=(3, -2, 1.5, 1, -0.5)),
    "AR 0.8, neighbours active": Design(np.sinh, "AR 0.8", adjacent=True),
    "AR 0.8, alternating signs": Design(np.sinh, "AR 0.8", (1, -1, 1, -1, 1), adjacent=True),
    "all correlated 0.7": Design(np.arctan, "equal", (1, -1, 1, 1, -1)),
    "blocks of 20, correlated 0.9": Design(np.exp, "blocks"),
    "five factors": Design(np.cbrt, "factors", (1, -1, 1, 1, -1)),
    "t with 4 df": Design(np.arctan, "heavy"),
    "genotypes": Design(np.exp, "genotypes"),
    "two classes": Design(lambda t: t > 0),
    "noise 0.7": Design(np.exp, noise=0.7),
    "ten active": Design(np.sinh, coefficients=(1, -1) * 5),
    "p = 20,000": Design(np.exp, p=20_000),
    "two directions": Design(None, coefficients=(1, 1, 1, 1)),
    "exp of 2.5 times the index": Design(lambda t: np.exp(2.5 * t)),
}


def predictors(rng, kind, p):
    x = rng.standard_normal((NOBS, p))
    if kind == "AR 0.8":
        return lfilter([0.6], [1, -0.8], x, axis=1)
    if kind == "equal":
        return np.sqrt(0.3) * x + np.sqrt(0.7) * rng.standard_normal((NOBS, 1))
    if kind == "blocks":
        return np.sqrt(0.1) * x + np.sqrt(0.9) * rng.standard_normal((NOBS, p // 20)).repeat(20, 1)
    if kind == "factors":
        return x + rng.standard_normal((NOBS, 5)) @ rng.standard_normal((5, p))
    if kind == "heavy":
        return x / np.sqrt(rng.chisquare(4, (NOBS, 1)) / 4)
    if kind == "genotypes":
        return rng.binomial(2, rng.uniform(0.1, 0.5, p), (NOBS, p))
    return x


def draw(rng, design):
    """Return X, y and the true directions."""
    x, count = predictors(rng, design.predictors, design.p), len(design.coefficients)
    active = 100 + np.arange(count) if design.adjacent else rng.choice(design.p, count, False)
    truth = np.zeros((design.p, 1 if design.link else 2))
    truth[active, np.arange(count) % truth.shape[1]] = design.coefficients
    index = x @ truth
    index = (index - index.mean(axis=0)) / index.std(axis=0)
    noise = design.noise * rng.standard_normal(NOBS)
    if design.link:
        return x, design.link(index[:, 0] + noise), truth
    return x, index[:, 0] * np.exp(index[:, 1]) + noise, truth


def outcome(model, truth, rng):
    """Return the least cosine with the truth, and the counts of missed and false predictors."""
    found = model.fit_regularized(d=truth.shape[1], rng=rng).directions().to_numpy()
    selected, active = found.any(axis=1), truth.any(axis=1)
    cosines = np.linalg.svd(np.linalg.qr(found)[0].T @ np.linalg.qr(truth)[0])[1]
    return cosines.min(), (active & ~selected).sum(), (selected & ~active).sum()


def main(runs):
    print("| design | SIR: cosine | missed | false | cubic: cosine | missed | false |")
    print("|---|" + "--:|" * 6)
    for number, (name, design) in enumerate(DESIGNS.items()):
        rng, results = np.random.default_rng([7, number]), []
        for _ in range(runs if design.p == 1000 else -(-runs // 3)):
            x, y, truth = draw(rng, design)
            basis = y if y.dtype == bool else invreg.poly(y, 3)
            models = invreg.SlicedInverseRegression(y, x), invreg.InverseRegression(x, basis)
            results.append([outcome(model, truth, rng) for model in models])
        cells = [
            f"{np.median(cosine):.3f} ({np.quantile(cosine, 0.1):.2f}) | {missed.mean():.1f} | "
            f"{false.mean():.1f}"
            for cosine, missed, false in np.transpose(results, (1, 2, 0))
        ]
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("error")
    main(int(sys.argv[1]) if sys.argv[1:] else 24)
