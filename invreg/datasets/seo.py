"""The example of Seo's paper."""

from importlib import resources

import pandas as pd


def load_seo() -> pd.DataFrame:
    """Return the 40 cases that Han Son Seo simulated.

    They are Table 1 of his "An Animated Plot of Locally Linear Approximation Method", as printed.

    Returns
    -------
    DataFrame
        ``case`` numbers the rows. The response ``y`` is linear in ``x1`` and ``x2`` and quadratic
        in ``z``. The added variable ``w`` is a noisy quadratic in ``z``. ``p1``, ``p2`` and ``p3``
        label the subsets of the paper's partitions I, II and III.

    Examples
    --------
    >>> from invreg.datasets import load_seo
    >>> load_seo().head(2)
       case     y  x1  x2   z     w  p1  p2  p3
    0     1  43.4  79  16  10  6.90   1   1   1
    1     2  34.5  56  18  11  7.13   1   1   1
    """
    with resources.files("invreg.datasets").joinpath("seo.csv").open("rb") as table:
        return pd.read_csv(table)
