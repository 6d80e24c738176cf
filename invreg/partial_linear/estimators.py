"""The two estimators, each with its own inference: the paper's lines, and the spline."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from invreg.core.arrays import Array
from invreg.core.errors import NotAvailable
from invreg.core.later import Later
from invreg.core.saving import saved
from invreg.partial_linear.fitted import CurveFit, Lines, Spline, Wald
from invreg.partial_linear.lines.covariance import LineCovariances, wald
from invreg.partial_linear.variances import LocalVariance
from invreg.smooth.covariance import Covariance
from invreg.smooth.design import Design
from invreg.smooth.families import Gaussian
from invreg.smooth.likelihood import Likelihood
from invreg.smooth.prediction import Estimate
from invreg.smooth.survival import Baseline


@dataclass(frozen=True, eq=False)
class Estimator(ABC):
    """What results ask of the fit that they report."""

    likelihood: Later[Likelihood]
    linearity: Later[Wald]
    """The test of a straight line."""
    n_tests: int
    """The number of partitions among which that test's was chosen."""
    baseline: Later[Baseline]
    use_t: bool

    @property
    @abstractmethod
    def fit(self) -> CurveFit: ...

    @property
    def tested(self) -> CurveFit:
        """The fit that the standard errors belong to."""
        return self.fit

    @property
    @abstractmethod
    def can_curve(self) -> bool:
        """Whether it can describe anything but a straight line."""

    @abstractmethod
    def covariance(self) -> Covariance:
        """That of the linear terms' coefficients."""

    @abstractmethod
    def unbiased(self) -> Estimate:
        """The estimate on which intervals are centred."""

    def estimate(self) -> Estimate:
        return replace(self.unbiased(), predictor=self.fit.predictor)

    @abstractmethod
    def noise(self) -> list[LocalVariance]:
        """The variance of a new row's error: one for each group, or one for all."""

    @abstractmethod
    def test(self, columns: Array | range) -> Wald:
        """Test the columns of an ``s()`` term."""

    def added_test(self, columns: Array) -> Wald:
        return self.test(columns)

    def _t(self, df: Array | float) -> Array:
        return np.where(self.use_t, df, np.inf)


@saved("spline estimator")
@dataclass(frozen=True, eq=False)
class SplineEstimator(Estimator):
    fitted: Later[Spline]
    same: Later[Wald]
    """The test that the groups' curves are the same."""
    parallel: Later[Wald]

    @property
    def fit(self) -> CurveFit:
        return self.fitted()

    @property
    def can_curve(self) -> bool:
        return any(group.space.degree > 1 for group in self.fitted().groups)

    def beside(self, lines: Lines) -> "SplineEstimator":
        """Return it for other lines. Only an older version's has any."""
        return self

    def whole(self, smoothed: bool = False) -> Covariance:
        """That of the curve's coefficients, as fitted or `smoothed`, and of the linear terms'."""
        spline = self.fitted()
        whole = (smoothed and spline.posterior) or spline.covariance
        return replace(whole, df=self._t(whole.df))

    def covariance(self) -> Covariance:
        whole = self.whole()
        return whole.take(np.arange(len(self.fitted().heights), len(whole.df)))

    def unbiased(self) -> Estimate:
        spline = self.fitted()
        return Estimate(
            replace(spline, heights=spline.unsmoothed).predictor, spline.family, self.whole()
        )

    def noise(self) -> list[LocalVariance]:
        return [replace(g.variance, df=self._t(g.variance.df)) for g in self.fitted().groups]

    def test(self, columns: Array | range) -> Wald:
        statistic, count, df = self.fitted().tests[tuple(map(int, columns))]
        return statistic, count, float(self._t(df))


@dataclass(frozen=True, eq=False)
class _ByLine(Covariance):
    """A covariance that leaves out what two lines share. `matrix` is the linear terms' own."""

    lines: Array
    """As in `LineCovariances`, for the powers 1 and t."""

    def variances(self, gradients: Design) -> tuple[Array, Array]:
        local, dense = gradients.local, gradients.dense
        own = np.einsum(
            "ij,ijk,ik->i", local, self.lines[gradients.pieces], np.hstack([local, 2 * dense])
        )
        return (own + ((dense @ self.matrix) * dense).sum(axis=1)).clip(0), self.df + 0 * own


@saved("lines estimator")
@dataclass(frozen=True, eq=False)
class LinesEstimator(Estimator):
    lines: Lines
    covariances: Later[LineCovariances]
    most_df: int | None
    """One less than the clusters, if there are any."""

    @property
    def fit(self) -> Lines:
        return self.lines

    @property
    def df(self) -> float:
        """The degrees of freedom of the standard errors."""
        return float(self._t(self.most_df or self.lines.df_resid))

    @property
    def can_curve(self) -> bool:
        return self.lines.can_curve

    def covariance(self) -> Covariance:
        return Covariance(self.covariances().params, np.full(len(self.lines.columns), self.df))

    def unbiased(self) -> Estimate:
        own, predictor = self.covariances(), self.lines.predictor
        if own.whole is not None:
            return Estimate(
                predictor,
                self.lines.family,
                Covariance(own.whole, np.full(len(own.whole), self.df)),
            )
        if own.lines is None:
            raise NotAvailable(
                "These results do not hold the covariances that the lines' predictions need: they "
                "were saved by an older version. Fit again."
            )
        blocks, halves = own.lines.copy(), self.lines.curve[0].pieces.halves[:, None]
        blocks[:, 1] *= halves
        blocks[:, :, 1] *= halves
        return Estimate(
            predictor, self.lines.family, _ByLine(own.params, np.array(self.df), blocks)
        )

    def noise(self) -> list[LocalVariance]:
        return [LocalVariance.constant(self.likelihood().scale, self.df)]

    def _referred(self, statistic: float | None, count: int) -> Wald:
        if count > (self.most_df or count):
            raise NotAvailable(
                f"The terms have {count:,} columns, and a test of them needs more clusters than "
                f"that. There are {(self.most_df or 0) + 1:,}."
            )
        if statistic is None:
            raise ValueError(
                "The residuals vanish in part of the data, which leaves the robust covariance of "
                "the terms singular. Use fewer terms or subsets, or cov_type='nonrobust'."
            )
        exact = isinstance(self.lines.family, Gaussian)  # as statsmodels' f_test has it
        return statistic, count, self.most_df or self.lines.df_resid if exact else self.df

    def test(self, columns: Array | range) -> Wald:
        own = self.covariance().take(at := np.flatnonzero(np.isin(self.lines.columns, columns)))
        scale = np.sqrt(own.matrix.diagonal()) + 1e-150
        return self._referred(
            wald(self.lines.params[at] / scale, own.matrix / scale / scale[:, None], 1), len(at)
        )

    def added_test(self, columns: Array) -> Wald:
        return self._referred(self.covariances().added, len(columns))
