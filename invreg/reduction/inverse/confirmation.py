"""All that an inverse fit asks of the forward fit of the same rows.

The rank of a kernel is the structural dimension only if the predictors are linearly related to
each other. The forward fit needs no such condition, so it confirms a rank, refines the directions,
and gives the default test of terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import fdtrc

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.saving import saved
from invreg.core.wording import first_sentence
from invreg.forward.problem import MAX_D, Forward
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.subspace import Subspace, unit_length
from invreg.reduction.common.target import Target, Verdict, forward_of, test_terms
from invreg.smooth.covariance import Covariance
from invreg.stats.subspaces import align

FAR = 0.95
"""Reduced predictors that correlate less than this with the refined ones are far from them. At
0.95 a straight link has lost a tenth of what it could explain."""
_FAR_LEVEL = 0.01


@saved("refinement")
@dataclass(frozen=True, eq=False)
class Refinement:
    """The forward fit's directions, beside an estimator's own."""

    vectors: Array
    """Predictors × d, turned within their span to lie nearest the estimator's."""
    agreement: float
    """The smallest canonical correlation of the two sets of reduced predictors."""
    far: bool
    """Whether they differ by more than is harmless, and by more than chance."""


@saved("forward figures")
@dataclass(eq=False)
class ForwardFigures:
    """The answers so far that a summary needs. They are saved, and outlive the rows."""

    reach: tuple[int, str] | None = None
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    """On one more direction than each d."""
    refinement: Refinement | None = None


@dataclass(eq=False)
class Confirmation:
    """The forward fit, which is made on first use, as it bears on some directions."""

    model: ReductionModel
    subspace: Subspace
    figures: ForwardFigures
    source: "Confirmation | None" = None
    """That of another fit of the same rows, whose forward fit is to be used."""

    @cached_property
    def _forward(self) -> Forward:
        """It is that of ``refine()``, so that the two choose alike."""
        if self.source is not None:
            return self.source._forward
        sample = self.model._forward_sample()
        sample.require_rows("The forward fit")
        return forward_of(sample, Target.of(sample))

    def reach(self) -> tuple[int, str]:
        """Return the most directions that the forward fit can test, and why it can test no more."""
        if self.figures.reach is None:
            try:
                reason = "The forward fit has too few rows, or too many predictors, to go further."
                self.figures.reach = self._forward.most_tested, reason
            except NotAvailable as error:
                self.figures.reach = 0, first_sentence(error)
        return self.figures.reach

    def verdict(self, d: int) -> Verdict:
        if d not in self.figures.verdicts:
            self.figures.verdicts[d] = Verdict.of(self._forward, d)
        return self.figures.verdicts[d]

    def test(self, d: int, alpha: float) -> Row | None:
        """Test d ≥ 1 against one more. Return None where the forward fit cannot reach that.

        It is NaN where that fit stops for another reason: it has stopped already, or is at
        `MAX_D`, or finds the direction not worth having.
        """
        if d >= self.reach()[0]:
            return None
        if d < MAX_D and not any(self.verdict(k).fault(alpha) for k in range(d)):
            verdict = self.verdict(d)
            if not (verdict.shortfall and verdict.test[2] < alpha):
                return verdict.test
        return np.nan, np.nan, np.nan

    def refinement(self, d: int) -> Refinement | None:
        """Compare the first d directions with the forward fit's. A fit asks this for one d."""
        if self.figures.refinement is None and d <= min(self.reach()[0], MAX_D):
            solution, data = self._forward.solution(d), self._forward.data
            kept, scales = data.features.kept, data.features.scales
            # It takes standardised coefficients to those of uncorrelated predictors.
            root = np.linalg.qr(data.compressed.root[:, kept] / scales, "r")
            leading = self.subspace.leading(d)[kept] * scales[:, None]
            axes, triangle = np.linalg.qr(root @ leading, "complete")
            own, rest = axes[:, :d] * np.sign(triangle.diagonal()), axes[:, d:].T @ root
            refined, loadings = align(own, root @ solution.model.loadings), solution.model.loadings
            agreement = float(np.linalg.svd(own.T @ refined, compute_uv=False).min())
            # With a weak signal both estimates are noisy, and their distance means nothing.
            far = agreement < FAR and _beyond_chance(
                (rest @ loadings).ravel(),
                solution.inference.of_loadings.of(np.kron(rest, np.eye(d))),
            )
            vectors = np.zeros((len(self.subspace.scale), d))
            vectors[kept] = np.linalg.solve(root, refined) / scales[:, None]
            self.figures.refinement = Refinement(unit_length(vectors), agreement, far)
        return self.figures.refinement

    def dimension(self) -> int:
        """The forward fit's own choice."""
        return self._forward.choose()

    def test_columns(self, d: int, column_sets: Sequence[Array]) -> list[Row]:
        """Test that each set of predictors is in none of d directions."""
        return test_terms(self._forward, d, column_sets)


def _beyond_chance(estimates: Array, covariance: Covariance) -> bool:
    """By Wald's test that they are all 0."""
    statistic = estimates @ np.linalg.lstsq(covariance.matrix, estimates, rcond=None)[0]
    count = len(estimates)
    return bool(fdtrc(count, np.median(covariance.df), statistic / count) < _FAR_LEVEL)
