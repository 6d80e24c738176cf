"""Simulated regressions whose dimension is known.

``draw("fan", 100, 10, rng)`` gives one sample. With ``runs=2000`` every array gains a first
axis of that length. Import it as ``tests.studies.scenarios`` from the top of the project.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

SIZES = [(60, 4), (100, 10), (400, 10)]
BASES = ["poly(y, 3)", "slices(y, 8)"]
NULL_SCENARIOS = ["null", "linear", "curved", "heavy", "skewed", "fan", "weighted"]
NORMAL_SCENARIOS = ["null", "linear", "curved", "weighted"]


@dataclass(frozen=True)
class Sample:
    x: np.ndarray
    y: np.ndarray
    directions: np.ndarray  # p × d, spanning what the mean of x given y reveals
    weights: np.ndarray | None = None

    @property
    def dimension(self):
        return self.directions.shape[1]

    @property
    def names(self):
        return [f"x{j + 1}" for j in range(self.x.shape[-1])]

    def frame(self):
        """One sample as a table with columns x1, x2, ... and y."""
        return pd.DataFrame(self.x, columns=self.names).assign(y=self.y)

    def formula(self, basis):
        return f"{' + '.join(self.names)} ~ {basis}"


def span(p, *leading):
    """Unit directions in p dimensions, each given by its leading coefficients."""
    directions = np.zeros((p, len(leading)))
    for j, coefficients in enumerate(leading):
        directions[: len(coefficients), j] = coefficients / np.linalg.norm(coefficients)
    return directions


def draw(name, n, p, rng, runs=None):
    rng = np.random.default_rng(rng)
    rows = (n,) if runs is None else (runs, n)
    x = rng.standard_normal((*rows, p))
    e = rng.standard_normal(rows)
    match name:
        case "null":
            return Sample(x, e, span(p))
        case "linear" | "heavy" | "weighted":
            if name == "heavy":
                x /= np.sqrt(rng.chisquare(5, rows) / 5)[..., None]
            weights = rng.exponential(size=rows) if name == "weighted" else None
            return Sample(x, x[..., 0] + x[..., 1] + e / 2, span(p, [1, 1]), weights)
        case "curved":
            return Sample(x, np.exp(0.6 * x[..., 0]) + 0.3 * e, span(p, [1]))
        case "skewed":
            x = rng.exponential(size=x.shape)
            return Sample(x, x[..., 0] + e / 2, span(p, [1]))
        case "fan":
            y = rng.uniform(size=rows)
            x *= (0.2 + 2 * y**2)[..., None]
            x[..., 0] += 5 * y
            return Sample(x, y, span(p, [1]))
        case "rational":
            y = x[..., 0] / (0.5 + (x[..., 1] + 1.5) ** 2) + e / 2
            return Sample(x, y, span(p, [1], [0, 1]))
    raise ValueError(f"There is no scenario {name!r}.")
