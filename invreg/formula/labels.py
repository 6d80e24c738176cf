"""Labelled tables of results."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pandas as pd

from invreg.core.arrays import Array


def frame(values: Array, index: Sequence[str], columns: Sequence[str]) -> Any:
    """Label a matrix that nothing else holds."""
    return pd.DataFrame(
        values, _labels(tuple(index)).view(), _labels(tuple(columns)).view(), copy=False
    )


# Building an index of strings takes pandas longer than a small fit takes us.
@lru_cache(maxsize=32)
def _labels(names: tuple[str, ...]) -> Any:
    return pd.Index(names)
