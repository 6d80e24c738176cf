"""All that an inverse fit asks of the forward fit of the same rows.

The rank of a kernel is the structural dimension only if the predictors are linearly related to
each other. The forward fit needs no such condition, so it confirms a rank, refines the directions,
and gives the default test of terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.saving import saved
from invreg.core.wording import first_sentence
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.subspace import Subspace, unit_length
from invreg.reduction.forward.outcome import MAX_D, forward_of
from invreg.reduction.forward.problem import Forward, ForwardEstimate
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
    tests: dict[int, Row] = field(default_factory=dict)
    refinement: Refinement | None = None


@dataclass(eq=False)
class Confirmation:
    """The forward fit, which is made on first use, as it bears on some directions."""

    model: ReductionModel
    subspace: Subspace
    figures: ForwardFigures
    source: "Confirmation | None" = None
    """That of another fit of the same rows, whose forward fit is to be used."""
    _estimates: dict[int, ForwardEstimate] = field(default_factory=dict)

    @cached_property
    def _forward(self) -> Forward:
        if self.source is not None:
            return self.source._forward
        hints = self.subspace.vectors[:, : min(len(self.subspace.eigenvalues), MAX_D + 1)]
        return forward_of(self.model._forward_sample(), hints)

    def reach(self) -> tuple[int, str]:
        """Return the most directions that the forward fit can take, and why it can take no more."""
        if self.figures.reach is None:
            try:
                reason = "The forward fit has too few rows, or too many predictors, to go further."
                self.figures.reach = self._forward.most_d, reason
            except NotAvailable as error:
                self.figures.reach = 0, first_sentence(error)
        return self.figures.reach

    def test(self, d: int) -> Row | None:
        """Test d ≥ 1, against the estimator's next direction and the forward fit's own.

        Return None where that fit cannot reach d + 1, and NaN from `MAX_D`, where it stops.
        """
        if d >= self.reach()[0]:
            return None
        if d >= MAX_D:
            return np.nan, np.nan, np.nan
        if d not in self.figures.tests:
            found = self._forward.test(d, self.subspace.vectors[:, : d + 1])
            self.figures.tests[d] = float(found.statistic), float(found.df), found.pvalue
        return self.figures.tests[d]

    def refinement(self, d: int) -> Refinement | None:
        """Compare the first d directions with the forward fit's. A fit asks this for one d."""
        if self.figures.refinement is None and d <= min(self.reach()[0], MAX_D):
            forward = self._forward
            axes, triangle = np.linalg.qr(forward.whitened(self.subspace.leading(d)), "complete")
            own, rest = axes[:, :d] * np.sign(triangle.diagonal()), axes[:, d:]
            refined = align(own, forward.whitened(forward.vectors(d)))
            agreement = float(np.linalg.svd(own.T @ refined, compute_uv=False).min())
            # With a weak signal both estimates are noisy, and their distance means nothing.
            far = agreement < FAR and (
                forward.estimate(d, all_rows=False).covariance.wald(rest.T)[2] < _FAR_LEVEL
            )
            vectors = unit_length(forward.scaling.whitener @ refined)
            self.figures.refinement = Refinement(vectors, agreement, bool(far))
        return self.figures.refinement

    def dimension(self, least: int) -> int:
        """Raise a dimension by any directions that the forward fit finds and the estimator cannot.

        In a fit that lacks a direction, a useless predictor that is curved in it stands in for it.
        With hundreds of predictors that search would cost ten times the tests, and is not made.
        """
        return least if self._forward.search.frugal else self._forward.choose(MAX_D, least)

    def test_columns(self, d: int, column_sets: Sequence[Array]) -> list[Row]:
        """Test that each set of predictors is in none of d directions."""
        forward = self._forward
        if d not in self._estimates:
            straight = d == 1 and forward.may_be_straight()
            self._estimates[d] = forward.estimate_for_terms(0 if straight else d)
        return [forward.test_predictors(self._estimates[d], c.tolist()) for c in column_sets]
