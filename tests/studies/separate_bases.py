"""Level and power of the wild bootstrap for inverse curves of different shapes, on simulated data.

    python -m tests.studies.separate_bases [runs]

Each cell is the percentage of runs that reject at the 5% level: the true d, or in the rational
scenario d = 1.
"""

import sys
import zlib

import numpy as np

from invreg import SeparateInverseRegression
from tests.studies.scenarios import NULL_SCENARIOS, SIZES, draw

# The predictors' polynomial degrees. The second gives x2 too few where its curve bends.
DEGREES = {
    "3, 3, 1, 1, ...": lambda p: [3, 3] + [1] * (p - 2),
    "3, 1, 2, 3, 1, 2, ...": lambda p: np.resize([3, 1, 2], p),
}


def rejections(scenario, degrees, n, p, runs):
    rng = np.random.default_rng(zlib.crc32(f"{scenario} {n} {p}".encode()))
    columns, count = [range(degree) for degree in DEGREES[degrees](p)], 0
    for _ in range(runs):
        sample = draw(scenario, n, p, rng)
        basis = sample.y[:, None] ** [1, 2, 3]
        res = SeparateInverseRegression(sample.x, basis, columns, weights=sample.weights).fit()
        count += res._fit.tests.pvalue(min(sample.dimension, 1)) <= 0.05
    return 100 * count / runs


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 2000
    print(f"| scenario | {' | '.join(DEGREES)} |\n|---|---|---|")
    for scenario in [*NULL_SCENARIOS, "rational"]:
        cells = [
            " / ".join(f"{rejections(scenario, degrees, *size, runs):.1f}" for size in SIZES)
            for degrees in DEGREES
        ]
        print(f"| {scenario} | {' | '.join(cells)} |", flush=True)
