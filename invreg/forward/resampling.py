"""How far each row pulls a fit's loadings, for the bootstrap and for influence."""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.rows import Block
from invreg.forward.sampled import Reader
from invreg.forward.search import IndexFit
from invreg.forward.solution import Solution
from invreg.forward.spread import Sizes
from invreg.smooth.scores import EXACT, Scorer


@dataclass(frozen=True, eq=False)
class Pulls:
    """One Newton step from the estimate. It holds no rows, so Dask may send it to workers."""

    read: Reader
    parts: list[tuple[Sizes | None, Scorer, Array]]
    """For the mean and for the spread: what makes its rows, and scores × loadings."""

    @staticmethod
    def of(solution: Solution) -> "Pulls":
        mean, turn, data = solution.fit.estimate, solution._turn[0], solution.data
        parts: list[tuple[Sizes | None, Scorer, Array]] = []
        if mean.d:
            parts.append((None, *_part(solution.fit, mean.shapes, turn[: mean.d])))
        if solution.n_spread:
            lines = np.eye(len(data.features.kept))
            parts.append((solution._sizes, *_part(solution._spread, lines, turn[mean.d :])))
        return Pulls(data.reader(data.features), parts)

    def __call__(self, block: Block, deleted: bool) -> Array:
        """Rows × ``loadings.ravel()``: what one case of each row adds.

        If `deleted`, that is how far they would move without it, by e / (1 - h). Otherwise it has
        the variance of its error, by HC2's e / √(1 - h).
        """
        rows, total = self.read(block), np.zeros(1)
        for change, scorer, loadings in self.parts:
            for part in scorer(rows if change is None else change(rows)):
                left = 1 - part.leverage if deleted else np.sqrt(part.kept)
                scores = rows.each_weight * part.scores / np.where(part.kept > EXACT, left, np.inf)
                total = total + part.design.times(loadings) * scores[:, None]
        return total


def _part(found: IndexFit, shapes: Array, turn: Array) -> tuple[Scorer, Array]:
    """The loadings are ``shapes' C turn``, for the part of C that this fit moves."""
    predictor, start = found.predictor, found.predictor.links.size
    weights = predictor.tangent[start : start + len(shapes) * len(turn)]
    scorer = Scorer.of(found.equations, found.inverse, found.step)
    return scorer, found.inverse @ weights.T @ np.kron(shapes, turn)
