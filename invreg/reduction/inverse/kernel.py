"""The statistics that an estimator supplies if its dimension is the rank of a kernel matrix."""

from abc import abstractmethod
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from math import prod
from typing import ClassVar, Self

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.resampling import Seed
from invreg.core.rows import Rows
from invreg.reduction.analysis.reduction import Row
from invreg.reduction.inverse.rank_tests import RankFigures, RankTests
from invreg.reduction.inverse.reduction import InverseReduction
from invreg.stats.clusters import ClusterTest
from invreg.stats.permutation import PairedRows


@dataclass(frozen=True, eq=False, repr=False)
class KernelReduction(InverseReduction):
    """A subclass supplies `robust_test`, and for its other methods the functions that follow."""

    figures: RankFigures = field(default_factory=RankFigures, kw_only=True)

    term_tests: ClassVar[tuple[str, ...]] = ("forward", "robust", "chi2")
    dimension_tests: ClassVar[tuple[str, ...]] = ("confirmed", "robust", "permutation", "chi2")
    criteria: ClassVar[tuple[str, ...]] = ("ladle",)
    lacks: ClassVar[tuple[str, ...]] = ("outliers",)
    tests_at_once: ClassVar[bool] = False
    """Whether one pass tests every d, so that all the tests may as well outlive the rows."""

    @property
    def tests(self) -> RankTests:
        return RankTests(self.rank_test, self.bound, self.max_d, self.figures, self.confirmation)

    @property
    def rank(self) -> int:
        return self.tests.first_kept(confirmed=False) if self.given is None else self.given

    @property
    def dimension(self) -> int:
        return self.tests.first_kept(confirmed=True) if self.given is None else self.given

    def rank_test(self, d: int) -> Row:
        return self.cluster_test(d).row() if self.sample.clustering else self.robust_test(d)

    @abstractmethod
    def robust_test(self, d: int) -> Row:
        """Test rank d in a way that allows non-constant covariance, heavy tails and weights."""

    def bound(self, d: int) -> float:
        """Return an upper bound on the p-value of `rank_test`, if one is cheaper."""
        return 1.0

    def cluster_test(self, d: int) -> ClusterTest:
        """Return the scores of whole clusters, which take the place of `robust_test`."""
        raise self.unavailable(f"A test of dimension with {self.model._unclassical}")

    def classical_test(self, method: str) -> tuple[Array, Array]:
        """Return chi-square statistics and their degrees of freedom, for d = 0, 1, ..."""
        raise self.unavailable(f"The test {method!r}")

    def trailing_rows(self, rows: Rows, d: int) -> PairedRows:
        """Return the rows behind the robust statistic, for permuting."""
        raise self.unavailable("The permutation test")

    def permutation_test(self, d: int, n_resamples: int, rng: Seed) -> Row:
        if self.sample.clustering:
            self.sample.require_one_way("The permutation test", "Use the 'robust' test.")
            return self.cluster_test(d).flipped(n_resamples, rng)
        purpose = "The permutation test"
        rows = self.trailing_rows(self.model._rows_for(purpose).local(purpose), d)
        statistic, df, robust = self.tests.row(d)
        return statistic, df, rows.pvalue(rows.studentised, -robust, n_resamples, rng, d)

    def basis_scores(self) -> dict[str, float]:
        """The figures by which `compare_bases` describes this fit, besides its dimensions."""
        return {}

    def remarks(self, named: bool) -> list[str]:
        """What the summary should say of the robust test on these rows, `named` by their labels."""
        return []

    def count_values(self) -> int:
        """How many distinct values the response has, if they are few. 0 if it is unknown."""
        if self.figures.n_values is None:
            self.figures.n_values = 0
            with suppress(NotAvailable):
                sample = self.model._with_response("The summary")
                values = sample.distinct("response", self.max_d + 1, "The summary")
                self.figures.n_values = prod(map(len, values))
        return self.figures.n_values

    def without_data(self) -> Self:
        remarks = self.figures.remarks
        if remarks is None:  # The rows are still here.
            remarks = self.remarks(named=False)
            for d in range(self.max_d * self.tests_at_once):
                self.tests.row(d)
        return replace(
            super().without_data(), figures=replace(deepcopy(self.figures), remarks=remarks)
        )
