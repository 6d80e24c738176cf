"""How often `linearity_test` rejects a true straight line: python -m tests.studies.linearity"""

import numpy as np

from invreg import PartialLinearAV

RUNS = 1000
SETTINGS = [(40, 7), (100, 5), (100, None), (500, 5), (500, None), (500, 25), (500, 100)]


def rejections(n, partition, fan, rng):
    """The share of samples rejected at 5%, under the classical covariance and under HC3."""
    pvalues = []
    for _ in range(RUNS):
        z, (noise, error) = rng.uniform(size=n), rng.normal(size=(2, n))
        x = z**2 + noise
        y = x + z + error * (0.2 + 2 * z**2 if fan else 1)
        model = PartialLinearAV(y, x, z=z, partition=partition)
        pvalues.append([model.fit(kind).linearity_test().pvalue for kind in ("nonrobust", "HC3")])
    return (np.array(pvalues) < 0.05).mean(axis=0)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("| rows | subsets | even, nonrobust | even, HC3 | fan, nonrobust | fan, HC3 |")
    print("|--:|--:|--:|--:|--:|--:|")
    for n, partition in SETTINGS:
        shares = [share for fan in (False, True) for share in rejections(n, partition, fan, rng)]
        print(f"| {n} | {partition or 'by GCV'} |", " | ".join(f"{s:.1%}" for s in shares), "|")
