"""Exact answers about sorted columns that no one process holds.

A first pass gives a thin tally of each column. A decision is tried on those, and further passes
fill in the stretches that it looked at, until nothing that it looks at is in doubt.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

from invreg.core.arrays import Array
from invreg.core.cases import STRETCH
from invreg.core.tally import Ordered, Tally

T = TypeVar("T")
Cells = Sequence[tuple[Array, Array | None]]
"""Columns to sort, each with the number of cases that its values stand for."""

FIRST_SIZE = 2**13
"""Values kept of a run of rows at first. A rank is then known to within about n / FIRST_SIZE."""
MERGED_SIZE = 2**16
REFINED_SIZE = 2**18
"""Values kept by a later pass (6 MB). One such pass finds ten slices of 50 million rows."""
FEWEST = 64
"""Values kept of each column, or window, however many of those there are."""
_USUAL_PASSES = 6


@dataclass(frozen=True, eq=False)
class Request:
    """The tallies that one pass is to make."""

    windows: list[Array] | None = None
    """For each column, the stretches to fill in. None on the first pass."""
    passes: int = 0

    def _thinned(self, tallies: list[Tally], first_size: int) -> list[Tally]:
        if self.windows is None:
            return [tally.thinned(max(first_size // len(tallies), FEWEST)) for tally in tallies]
        counts = [windows.shape[1] for windows in self.windows]
        # The allowance grows in the end, so that the passes are certain to stop.
        each = max(REFINED_SIZE // sum(counts), FEWEST) << max(self.passes - _USUAL_PASSES, 0)
        triples = zip(tallies, counts, self.windows, strict=True)
        return [tally.thinned(each * count + 1, windows) for tally, count, windows in triples]

    def tally(self, cells: Cells) -> list[Tally]:
        """Tally some rows, a run at a time."""

        def run(rows: slice) -> list[Tally]:
            own = [Tally.of(v[rows], None if c is None else c[rows]) for v, c in cells]
            return self._thinned(own, FIRST_SIZE)

        starts = range(0, max(len(values) for values, _ in cells) or 1, STRETCH)
        return reduce(self.merge, (run(slice(start, start + STRETCH)) for start in starts))

    def merge(self, first: list[Tally], second: list[Tally]) -> list[Tally]:
        return self._thinned([a + b for a, b in zip(first, second, strict=True)], MERGED_SIZE)


class Sorted:
    """Some sorted columns. Their lengths may be read at any time, and their values in `exactly`.

    `gather` makes a pass over the rows. Without it the columns are whole.
    """

    def __init__(
        self, cells: Sequence[Ordered], gather: Callable[[Request], list[Tally]] | None = None
    ) -> None:
        self.cells, self._gather, self._passes = list(cells), gather, 0
        self._trying = False

    def exactly(self, decide: Callable[[], T]) -> T:
        """Return what `decide` makes of `cells`. It may be run several times."""
        if self._gather is None or self._trying:
            return decide()
        while isinstance(outcome := self.attempt(decide), Request):
            self.refine(self._gather(outcome))
        return outcome

    def attempt(self, decide: Callable[[], T]) -> T | Request:
        """Return the decision, or else the pass that would settle its doubts."""
        known: list[Any] = self.cells
        self.cells = list(tried := [replace(tally, doubts=[]) for tally in known])
        self._trying = True
        try:
            decision = decide()
        except (ValueError, IndexError):  # Near values can break what the true ones would not.
            if not any(tally.doubts for tally in tried):
                raise
        finally:
            self.cells, self._trying = known, False
        if any(tally.doubts for tally in tried):
            return Request([tally.windows() for tally in tried], self._passes)
        return decision

    def refine(self, tallies: list[Tally]) -> None:
        known: list[Any] = self.cells
        self.cells = [old.sharpened(new) for old, new in zip(known, tallies, strict=True)]
        self._passes += 1
