"""The forward fit of a model's rows: its number of directions, and its solution for any number."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from invreg.core.arrays import Array
from invreg.forward.dimension import (
    ALPHA,
    CERTAIN,
    EXACT,
    MAX_PARAMS,
    Half,
    Step,
    judge,
    ordinary_test,
    split,
)
from invreg.forward.inference import kept_curves
from invreg.forward.sampled import Sampled, Term
from invreg.forward.search import MIN_GAIN, IndexFit, Search, is_gain
from invreg.forward.solution import Solution
from invreg.smooth.covariance import Test
from invreg.smooth.families import Classes, Gaussian

MAX_D = 4
"""The default limit on the dimension. A smoother in more indices needs very many rows."""
_LINK_GAIN = 0.02
"""What a bent link must gain on held-out rows. One that gains less only unsettles the index."""
ORDINARY_SHARE = 0.9
"""Of the level at d = 0. Power is concave in the level, so the ordinary model's test keeps at
least this share of its power."""


@dataclass(eq=False)
class Forward:
    """The regression of a response on a few combinations of the predictors, or of their curves.

    Directions of the mean are added while they are kept, and then those of the spread.
    """

    data: Sampled
    spread: bool = True
    """Whether to seek directions that change only the spread, if the family is least squares."""
    min_gain: float = MIN_GAIN
    hints: Array | None = None
    """Predictors × k, in their own units: directions to start from, best first."""
    _steps: list[Step] = field(default_factory=list, init=False)
    _solutions: dict[int, Solution] = field(default_factory=dict, init=False)

    @cached_property
    def search(self) -> Search:
        data, features = self.data, self.data.features
        hints = None if self.hints is None else self.hints[features.kept] * features.scales[:, None]
        return Search(
            data.sample(features), features, data.family, data.prior, data.rows.n_cells, hints
        )

    @property
    def _seeks_spread(self) -> bool:
        return self.spread and isinstance(self.data.family, Gaussian)

    def rows_needed(self, d: int) -> int:
        """Two for each free coefficient of the directions and of the links' planes."""
        return 2 * (d * (len(self.data.features.kept) - d) + self.data.rows.n_cells * (d + 1))

    def _most(self, weights: Array) -> int:
        """Under unequal weights, each coefficient also needs one effective row (Kish)."""
        p = len(self.data.features.kept)
        rows = min(len(weights), 2 * weights.sum() ** 2 / (weights @ weights) + 1e-6)
        for d in range(1, p + 1):
            if d * (p - d) > MAX_PARAMS or self.rows_needed(d) > rows:
                return d - 1
        return p

    @cached_property
    def most_d(self) -> int:
        """The most directions that can be fitted. One can be, wherever the ordinary model can."""
        p, weights = len(self.data.features.kept), self.search.rows.case_weights
        ordinary = p <= MAX_PARAMS and len(weights) >= p + 2 * self.data.rows.n_cells
        return max(self._most(weights), int(ordinary))

    @cached_property
    def _halves(self) -> list[Half]:
        return split(self.search)

    @cached_property
    def most_tested(self) -> int:
        """The most directions that can be tested. Past the first, each half must fit them."""
        return max(self._most_in_halves, min(self.most_d, 1))

    @cached_property
    def _most_in_halves(self) -> int:
        """A half needs some of every outcome, or of both sides of the mean."""
        if len(self.search.rows) < 8:
            return 0
        expected = [self.data.family.expected(half.search.rows) for half in self._halves]
        varied = all((np.ptp(own, axis=0) > 0).any() for own in expected)
        return varied * min(self._most(half.others.case_weights) for half in self._halves)

    @cached_property
    def _is_ordinary(self) -> bool:
        """Whether one index keeps a straight link, as held-out rows find a bent one no better."""
        if not self._most_in_halves:
            return True
        deviances = [
            half.deviances(half.search.fit(0), half.search.ordinary, half.search.fit(1))
            for half in self._halves
        ]
        null, straight, bent = np.sum(deviances, axis=0)
        return not is_gain(null, straight, bent, _LINK_GAIN)

    def _mean(self, search: Search, d: int) -> IndexFit:
        return search.ordinary if d == 1 and self._is_ordinary else search.fit(d)

    def step(self, d: int) -> Step:
        """What the best direction after the first `d` does."""
        while len(self._steps) <= d:
            self._steps.append(self._next(len(self._steps)))
        return self._steps[d]

    @cached_property
    def ordinary_rank(self) -> int:
        """The directions of the ordinary model: one for each response, or class but the first."""
        count = len(self.search.fit(0).predictor.links)
        return max(count - isinstance(self.data.family, Classes), 1)

    def _fault(self, d: int, step: Step, alpha: float = ALPHA) -> str | None:
        """A direction that the ordinary model has is always worth having."""
        is_ordinary = d < self.ordinary_rank and not step.of_spread
        return step.fault(0 if is_ordinary else self.min_gain, alpha)

    def fault(self, d: int, alpha: float = ALPHA) -> str | None:
        """Why the direction after the first `d` is left out, if it is."""
        return self._fault(d, self.step(d), alpha)

    def choose(self, max_d: int = MAX_D) -> int:
        most = min(max_d, self.most_tested)
        return next((d for d in range(most) if self.fault(d)), most)

    def mean_d(self, d: int) -> int:
        """How many of `d` directions are the mean's. The spread's follow them."""
        for k in range(d if self._seeks_spread else 0):
            if self.step(k).of_spread and (k or not self.fault(k)):
                return k
        return d

    def _ordinary_step(self) -> Step:
        data, some = self.data, self.search.rows
        unequal = any(np.ptp(own) for own in (some.offset, some.precisions) if own is not None)
        independent = data.rows.n_clusters in (0, data.rows.nobs)
        every = data.every_row(data.features.straight)
        return Step(
            False, ordinary_test(self.search.fit(0), every, independent, not unequal), np.nan
        )

    def _mean_step(self, d: int, small: list[IndexFit], share: float) -> Step:
        large = [self._mean(half.search, d + 1) for half in self._halves]
        step = judge(self._halves, list(zip(small, large, strict=True)), False).at_share(share)
        if d or step.test.pvalue < CERTAIN:  # Then the ordinary test needs no pass.
            return step
        tests = step.test, self._ordinary_step().at_share(ORDINARY_SHARE).test
        return step._replace(test=min(tests, key=lambda test: test.pvalue))

    def _spread_step(self, d: int, means: list[IndexFit], share: float) -> Step:
        """`d` counts the spread's own directions."""
        halves = [half.of_spread(mean) for half, mean in zip(self._halves, means, strict=True)]
        pairs = [(half.search.fit(d), half.search.fit(d + 1)) for half in halves]
        return judge(halves, pairs, True).at_share(share)

    def _next(self, d: int) -> Step:
        """The mean and the spread share the level equally, but for the ordinary model's part."""
        if d >= self._most_in_halves:
            return Step(False, Test(np.nan, np.nan, np.nan), np.nan) if d else self._ordinary_step()
        share = (1 if d else 1 - ORDINARY_SHARE) / (1 + self._seeks_spread)
        steps, mean_d = [], self.mean_d(d)
        small = [self._mean(half.search, mean_d) for half in self._halves]
        if small[0].equations.deviance < EXACT * self._halves[0].search.fit(0).equations.deviance:
            return Step(False, Test(0.0, 1, 1.0), 0.0)
        if mean_d == d:
            steps.append(self._mean_step(d, small, share))
            if not self._seeks_spread or not self._fault(d, steps[0]):
                return steps[0]
        steps.append(self._spread_step(d - mean_d, small, share))
        # Of two that are left out, the one that gains more is shown.
        return max(
            steps,
            key=lambda each: (not each.fault(self.min_gain), each.test.pvalue < ALPHA, each.gain),
        )

    def solution(self, d: int) -> Solution:
        """Fit `d` directions to all the rows."""
        if d not in self._solutions:
            mean_d = self.mean_d(d)
            found = self._mean(self.search, mean_d)
            bent = bool(mean_d) and (mean_d > 1 or not self._is_ordinary)
            self._solutions[d] = Solution(self.data, self.search, found, bent, d - mean_d)
        return self._solutions[d]

    @cached_property
    def ordinary(self) -> Solution:
        """The ordinary model, in which terms are tested where no direction is found."""
        return Solution(self.data, self.search, self.search.ordinary, False, 0)

    def wanted_curves(self, d: int) -> list[Term]:
        """The straight terms that would bend, if with curves one index does the work of all `d`."""
        data, mean_d = self.data, self.mean_d(d)
        if mean_d < 2 or data.all_curves.size == data.features.size:
            return []
        features = data.all_curves
        curved = replace(self.search, rows=data.sample(features), features=features).fit(1)
        if (1 - MIN_GAIN) * curved.equations.deviance > self.search.fit(mean_d).equations.deviance:
            return []
        bent = [at for at in kept_curves(curved) if at not in data.features.curves]
        return [term for term in data.terms if np.isin(data.columns_of([term]), bent).any()]
