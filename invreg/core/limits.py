"""Sizes past which a request is refused before any memory is spent on it, and budgets."""

MAX_LEVELS = 2_000
"""Levels of a factor, or slices of a response."""

MAX_IDENTIFIERS = 1_000_000
"""Clusters, or levels of a factor that is absorbed."""

MAX_SUMMARISED = 50_000_000
"""Cases written out for a function that summarises a whole column, as ``x.median()`` does."""

MAX_DEGREE = 100
"""Degree of a polynomial, or harmonics of a Fourier basis."""

MAX_COLUMNS = 10_000
"""Columns of one term, and columns whose covariance matrix is formed."""

MAX_TABLE_COLUMNS = 100_000
"""Columns of a table that are all used as predictors. An array may have any number."""

MAX_BASIS = 3_000
"""Columns of a basis, counting each group's copy."""

MAX_CASES = 10**14
"""Cases that the rows stand for, so that a rank times a number of slices fits in 64 bits."""

MAX_CELLS = 1_000_000_000
"""Numbers in any one array that the package allocates: 8 GB."""

CHEAP_PRODUCTS = 2e7
"""Products in each step of something that is worked out without being asked for."""

EXACT_PRODUCTS = 5e9
"""Products that a test's exact variance may take, which is about a second. Past it, it samples."""

SUM_CELLS = 2**23
"""Numbers in the sums that one pass carries for a test: 64 MB."""

CACHE_ROWS = 1024
"""Rows at a time, where each gives many temporaries that should stay in the cache."""


def check_cells(cells: int, what: str, remedy: str) -> None:
    """Refuse to build `what` if it would hold more than `MAX_CELLS` numbers."""
    if cells > MAX_CELLS:
        raise ValueError(
            f"{what} would need {8 * cells / 1e9:,.0f} GB of memory, and the limit is "
            f"{8 * MAX_CELLS / 1e9:,.0f} GB. {remedy}"
        )
