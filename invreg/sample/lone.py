"""The one rule for cases that stand alone, which results must not give away without their rows.

A case is *lone* if it is the only one in a level of a factor, or in a slice or subset, or if some
combination of the columns is zero in every other row. Sums over the rows then hold its own values,
and a coefficient is fitted to it alone. So where `find_lone` finds one, `remove_data` applies
`withhold` to the fitted numbers, and whatever needs those is refused by `require_whole`.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from invreg.core.arrays import Array
from invreg.core.cases import Cases
from invreg.core.errors import NotAvailable
from invreg.core.moments import Compressed
from invreg.core.rows import Block, LocalRows
from invreg.sample.design import CLUSTERS
from invreg.sample.local import LocalSample, Sample
from invreg.stats.leverage import EXACT_FIT, Leverage

Builder = Callable[[LocalSample], LocalRows]


@dataclass(frozen=True, eq=False)
class Lone:
    """Where a sample's lone cases are. It is false if there are none."""

    levels: dict[str, Array]
    """For each factor, of any side but the clusters', whether each level has one case."""
    cells: Array
    """The same for each of the rows' slices, subsets or strata."""
    columns: Array
    """Whether each of the rows' columns helps to single out a case."""

    def __bool__(self) -> bool:
        return any(each.any() for each in (self.cells, self.columns, *self.levels.values()))


def find_lone(sample: Sample, build: Builder, moments: Compressed | None = None) -> Lone:
    """Look for lone cases in one pass over a sample, and over the rows that `build` makes of it.

    With those rows' `moments`, every case of leverage 1 is found. Without them, as for very many
    columns, it is found if one column is 0 in all the other cases, or 1 in them all.
    """
    count = partial(_count, build, None if moments is None else Leverage.of(moments))
    cells, marked, *levels = sample.summarise(count, "remove_data")
    columns = marked > 0 if moments else (marked == 1).any(axis=0)
    names = (factor.expression.name for factor in _factors(sample))
    return Lone(dict(zip(names, (each == 1 for each in levels), strict=True)), cells == 1, columns)


def _factors(sample: Sample) -> list[Any]:
    sides = (side for name, side in sample.sides.items() if name not in CLUSTERS)
    return [factor for side in sides for factor in side.factors if factor.levels]


def _count(
    build: Builder, leverage: Leverage | None, sample: LocalSample, cases: Cases
) -> tuple[Array, ...]:
    def in_block(block: Block, n_cells: int) -> tuple[Array, ...]:
        cells = np.zeros(len(block.values), np.intp) if block.cells is None else block.cells
        if leverage is None:
            others = np.array([block.copies @ (block.values != usual) for usual in (0, 1)])
            return np.bincount(cells, block.counts, n_cells), others
        # S⁻¹(x - mean) is the combination that is constant in the other rows.
        parts = leverage.whitened(block.take(leverage(block) > 1 - EXACT_FIT)) @ leverage.whitener.T
        singling = (parts * np.linalg.norm(leverage.moments.root, axis=0)) ** 2 > EXACT_FIT
        return np.bincount(cells, block.counts, n_cells), singling.sum(axis=0)

    def own() -> tuple[Array, ...]:
        rows, codes = build(sample), ((f, sample.value(f).values) for f in _factors(sample))
        levels = (np.bincount(values, sample.counts, len(f.levels)) for f, values in codes)
        return *rows.reduce(partial(in_block, n_cells=rows.n_cells)), *levels

    return cases.total(own)


def withhold(numbers: Any, everything: bool = False) -> Any:
    """Return a dataclass with NaN for the fields named in its ``revealing``, and in its parts'.

    Shapes and zeros stay, so that counts of what was fitted still work.
    """
    if isinstance(numbers, np.ndarray) and everything and numbers.dtype.kind == "f":
        return np.where(numbers == 0, 0, np.nan)
    if not is_dataclass(numbers) or isinstance(numbers, type):
        return numbers
    named = getattr(numbers, "revealing", ())
    parts = {
        each.name: withhold(getattr(numbers, each.name), everything or each.name in named)
        for each in fields(numbers)
    }
    return replace(numbers, **parts)


def refusal(what: str) -> NotAvailable:
    """The error for something that was withheld."""
    return NotAvailable(
        f"{what} could give away a row that is alone in its class, level, group or slice, so "
        "remove_data() has let go of what that needs. Keep the data, or merge rare levels."
    )


def require_whole(values: Array, purpose: str) -> None:
    """Raise if `withhold` has blanked some fitted numbers that `purpose` needs."""
    if np.isnan(values).any():
        raise refusal(purpose)
