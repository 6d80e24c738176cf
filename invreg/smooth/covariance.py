"""The one sandwich: for independent cases, clusters, or two crossed sets of clusters.

Three figures are found for each estimate.

- Its *sandwich* variance S, from residuals that are scaled up for their leverage (HC2), or for
  that of their cluster.
- Its *modelled* variance M, under the family's own variances and a random intercept for each
  cluster.
- The degrees of freedom ν of S, which are near Bell and McCaffrey's (2002).

S is unbiased but noisy, and where few or skewed residuals carry it, it is smallest just when the
estimate is far off. M is steady but may be wrong. `Sandwich.moderated` moves from M to S as far as
their ratio is beyond chance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from invreg.core.arrays import Array
from invreg.core.rows import add
from invreg.core.saving import saved
from invreg.smooth.design import Design
from invreg.smooth.fit import Equations
from invreg.smooth.observations import Observations, Source
from invreg.smooth.scores import EXACT, Scored, Scorer, joined, kept_share
from invreg.smooth.units import ByCluster, UnitSums, clusterings

_NEGLIGIBLE = 1e-3
"""So small a leverage changes a standard error by a part in 2,000."""
_FEWEST_DF = 4
"""Below this, the tails of t come from variances near 0, which a moderated one never is."""
_MOST_CORRELATION = 0.95
"""Leaves the rows of a cluster some variance of their own."""


@saved("covariance")
@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance matrix of some estimates, and the df of each one's variance."""

    matrix: Array
    df: Array

    def _to_state(self) -> dict[str, Array]:
        """The matrix is symmetric but for rounding, and is most of a file."""
        lower = np.tril_indices(len(self.df))
        return {"triangle": (self.matrix[lower] + self.matrix.T[lower]) / 2, "df": self.df}

    @staticmethod
    def _from_state(triangle: Array, df: Array) -> "Covariance":
        matrix, lower = np.empty((len(df), len(df))), np.tril_indices(len(df))
        matrix[lower] = matrix.T[lower] = triangle
        return Covariance(matrix, df)

    def take(self, positions: Array) -> "Covariance":
        return Covariance(self.matrix[np.ix_(positions, positions)], self.df[positions])

    def variances(self, gradients: Design) -> tuple[Array, Array]:
        """Return the variance of each row's combination of the estimates, and its df.

        That is the harmonic mean of theirs, weighted by what each would add on its own.
        """
        own = abs(self.matrix.diagonal())
        total, unsure = (gradients.squares(each) + 1e-300 for each in (own, own / self.df))
        return gradients.quadratic(self.matrix).clip(0), (total / unsure).clip(max=1e9)

    def of(self, gradients: Array) -> "Covariance":
        """Return that of the combinations."""
        df = self.variances(Design.of(gradients))[1]
        matrix = gradients @ self.matrix @ gradients.T
        np.fill_diagonal(matrix, abs(matrix.diagonal()))  # An exact fit's are rounding errors.
        return Covariance(matrix, df)


class Test(NamedTuple):
    """A statistic on the scale of a chi-square with `df` degrees of freedom, and its p-value."""

    statistic: float
    df: float
    pvalue: float


@dataclass(frozen=True, eq=False)
class Sandwich:
    """S, M and ν for some estimates."""

    robust: Array
    modelled: Array
    df: Array
    noise: Array
    """The variance of S / M if the model is right: 2 / ν, and more for heavy tails."""
    modelled_df: Array

    def take(self, positions: Array) -> "Sandwich":
        both, vectors = np.ix_(positions, positions), (self.df, self.noise, self.modelled_df)
        return Sandwich(self.robust[both], self.modelled[both], *(v[positions] for v in vectors))

    def moderated(self) -> Covariance:
        """M + w (S - M), where w = (1 - noise / 2(S/M - 1)²)₊ is a garrote (Breiman, 1995)."""
        robust, modelled = abs(self.robust.diagonal()), abs(self.modelled.diagonal()) + 1e-300
        trust = (1 - self.noise / (2 * (robust / modelled - 1) ** 2 + 1e-300)).clip(0)
        variances = modelled + trust * (robust - modelled)
        share = trust * robust / variances
        overall = trust[modelled > 1e-250].mean() if (modelled > 1e-250).any() else 0.0
        matrix = self.modelled + overall * (self.robust - self.modelled)
        scale = np.sqrt(variances / (abs(matrix.diagonal()) + 1e-300))
        df = 1 / (share**2 / np.maximum(self.df, _FEWEST_DF) + (1 - share**2) / self.modelled_df)
        return Covariance(matrix * scale * scale[:, None], df)


def working_wald(parts: Sequence[tuple[Array, Sandwich, Array]]) -> Test:
    """Test that some estimates are all 0 (Rao and Scott, 1984), without inverting a sandwich.

    Each independent part has estimates b, their sandwich, and a weight for each. With M = LL', the
    statistic is Σ weight × (L⁻¹b)². Under the hypothesis that is a weighted sum of chi-squares,
    which is referred to the F distribution with the same first two moments. One estimate gives
    its t test, and equal weights under a right model give the F test.
    """
    statistic = mean = square = uncertain = 0.0
    for estimates, sandwich, weights in parts:
        scale = np.sqrt(abs(sandwich.modelled.diagonal()) + 1e-300)
        values, vectors = np.linalg.eigh(sandwich.modelled / scale / scale[:, None])
        lower = np.linalg.cholesky((vectors * (abs(values) + 1e-10)) @ vectors.T)
        whiten = np.sqrt(weights)[:, None] * np.linalg.inv(lower) / scale
        white = sandwich.moderated().of(whiten)
        statistic += float(((whiten @ estimates) ** 2).sum())
        mean, square = mean + white.matrix.trace(), square + (white.matrix**2).sum()
        uncertain += float(white.matrix.diagonal() @ white.df**-0.5)
    if not square:
        return Test(0.0, 0, np.nan)
    df = mean**2 / square
    return Test(
        statistic * df / mean, df, float(fdtrc(df, (mean / uncertain) ** 2, statistic / mean))
    )


def sandwich(
    equations: Equations[Any],
    rows: Source,
    inverse: Array,
    influence: Array,
    step: Array | None = None,
    penalty: Array | None = None,
) -> Sandwich:
    """Read the rows for the estimates ``influence' X'Wz``.

    The residuals are those after `step`, in the fit whose (X'WX + P)⁻¹ is `inverse`. The `penalty`
    P adds the variance of the bias that it brings under its own prior, as in Wahba's intervals.
    """
    step = np.zeros(len(inverse)) if step is None else step
    dispersion = equations.dispersion(step, float(np.vdot(inverse, equations.gram)))
    scorer = Scorer.of(equations, inverse, step, _NEGLIGIBLE)
    sums = rows.reduce(partial(_sums, scorer, influence, dispersion))
    return sums.sandwich(equations, inverse, influence, dispersion, penalty)


def _sums(scorer: Scorer, influence: Array, dispersion: float, rows: Observations) -> "ScoreSums":
    return ScoreSums.of(rows, scorer(rows), influence, dispersion)


DfRule = Callable[[Array, Array], Array]
"""ν = 1 / Σ sᵍ sᵏ ρ², from the clusters' shares s of each variance and their leverages h. The fit
gives two clusters' terms the correlation ρ."""


def alike_df(shares: Array, leverage: Array) -> Array:
    """Take the clusters that a cluster's term follows to have its share, as for single rows."""
    return np.asarray(1 / ((shares**2 / (1 - leverage).clip(0.1)).sum(axis=0) + 1e-300))


def paired_df(shares: Array, leverage: Array) -> Array:
    """Take ρ² as hᵍ hᵏ / Σ h (1 - h), which is nearer where a few clusters weigh much."""
    taken, total = shares * leverage, (leverage * (1 - leverage)).sum(axis=0).clip(1e-9)
    pairs = (taken.sum(axis=0) ** 2 - (taken**2).sum(axis=0)) / total
    return np.asarray(1 / ((shares**2).sum(axis=0) + pairs + 1e-300))


@dataclass(frozen=True, eq=False)
class ScoreSums:
    """What `sandwich` needs of the rows. Those of two blocks add up."""

    moments: Array
    """The second and fourth of each estimate's influences, and the rows left out of those."""
    tails: Array
    """For the scores' kurtosis."""
    units: Any
    """`UnitSums`, without clusters."""
    ways: tuple["ClusterSums", ...]
    """One for each of `clusterings`."""

    @staticmethod
    def of(
        rows: Observations, parts: Sequence[Scored], influence: Array, dispersion: Array | float
    ) -> "ScoreSums":
        """A row that is fitted exactly gets the variance that `dispersion` gives it."""
        each, weights, ways = rows.each_weight, rows.case_weights, clusterings(rows)
        moments, tails, by_way = np.zeros((3, influence.shape[1])), np.zeros(4), []
        corrected = [part.corrected(dispersion) for part in parts]
        for part, full in zip(parts, corrected, strict=True):
            design, scores, information, _, kept, heavy = part
            heavy, own = slice(None) if ways else heavy, weights * information
            squares = np.square(design.take(heavy).times(influence))
            sums = design, squares, own, weights * scores, rows
            by_way.append(tuple(ClusterSums.of(codes, *sums) for codes in ways))
            moments[0] += (own * each)[heavy] @ squares
            fourths = np.square(squares, out=squares)
            moments[1] += (own * each * each * each * information / kept.clip(0.1))[heavy] @ fourths
            moments[2] += len(scores) - len(squares)
            full = full * full
            tails += [rows.copies @ v for v in (full**2, information, information**2, full)]
        units = 0 if ways else UnitSums.of(rows, *joined(parts, corrected))
        return ScoreSums(moments, tails, units, reduce(add, by_way))

    def __add__(self, other: "ScoreSums") -> "ScoreSums":
        return ScoreSums(*add(tuple(vars(self).values()), tuple(vars(other).values())))

    def sandwich(
        self,
        equations: Equations[Any],
        inverse: Array,
        influence: Array,
        dispersion: float,
        penalty: Array | None = None,
        rule: DfRule = alike_df,
    ) -> Sandwich:
        gram, effect, tails = equations.gram, equations.design_effect, self.tails
        second, fourth = self.moments[0] + 1e-150, self.moments[1]
        modelled = dispersion * effect * influence.T @ gram @ influence
        if self.moments[2].any():  # The light rows' influences are taken to be normal.
            second = np.maximum(second, modelled.diagonal() / dispersion)
            fourth = fourth + 3 * (second - self.moments[0]) ** 2 / self.moments[2]
        row_df = (second**2 / (fourth + 1e-300)).clip(1)
        kurtosis = tails[0] * tails[1] ** 2 / (tails[2] * tails[3] ** 2 + 1e-300)
        left = equations.n_values / effect - float(np.vdot(inverse, gram))
        df_resid = np.full(len(second), max(left, 1))
        if self.ways:
            own = _clustered(self.ways, inverse, influence, modelled, df_resid, rule)
            robust, modelled, df, df_resid = own
        else:
            robust, df = influence.T @ self.units.middle @ influence, np.minimum(row_df, df_resid)
        if penalty is not None:
            bias = dispersion * effect * influence.T @ penalty @ influence
            robust, modelled = robust + bias, modelled + bias
        return Sandwich(robust, modelled, df, 2 / df + max(kurtosis - 3, 0) / row_df, df_resid)


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """Within each cluster, for working weights w, scores s and influences a."""

    scores: ByCluster
    """Σ s x."""
    columns: ByCluster
    """Σ w x."""
    totals: ByCluster
    """Σ w, Σ w², Σ s, Σ s², and then each Σ w a²."""

    @staticmethod
    def of(
        codes: Array,
        design: Design,
        squares: Array,
        weights: Array,
        scores: Array,
        rows: Observations,
    ) -> "ClusterSums":
        both = weights, weights**2 / rows.copies, scores, scores**2 / rows.copies
        totals = Design.of(np.column_stack([*both, squares * weights[:, None]]))
        within = partial(ByCluster.of, codes)
        ones = np.ones(len(codes))
        return ClusterSums(within(design, scores), within(design, weights), within(totals, ones))

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        return ClusterSums(*add(tuple(vars(self).values()), tuple(vars(other).values())))

    def random_intercept(self, inverse: Array) -> tuple[tuple[float, float, float], Array]:
        """Return what `_random_intercept` does, and the leverage of each cluster's mean."""
        columns, totals = self.columns.sums, self.totals.sums
        # hᵍᵏ is how far the fit at cluster g's mean follows an effect of cluster k.
        weights, white = totals[:, 0] + 1e-150, columns @ inverse
        of_mean = np.einsum("ij,ij->i", white, columns) / weights
        followed = np.einsum("ij,ij->i", white @ (columns.T @ columns), white) / weights**2
        sums, kept = np.vstack([weights, totals[:, 1:4].T]), (1 - 2 * of_mean + followed).clip(0)
        return _random_intercept(sums, of_mean, kept), of_mean


def _random_intercept(sums: Array, leverage: Array, kept: Array) -> tuple[float, float, float]:
    """Fit by moments the variance of an effect that the rows of a cluster share.

    Return it, its share of the errors' variance, and its df. `sums` are each cluster's Σw, Σw², Σs
    and Σs². Its mean has `leverage` h, and its residual keeps the share `kept` of the variance.
    With r = Σw² / (Σw)², E [(1 - hr)(Σs)² - (1 - h) Σs²] = variance × kept × (1 - r)(Σw)².
    """
    weights, squared_weights, totals, squares = sums
    ratios, left = squared_weights / weights**2, (1 - leverage).clip(0)
    products = ((1 - leverage * ratios) * totals**2 - left * squares) / weights**2
    # Past the usual size, a larger cluster says little more about the variance between them.
    trust = (weights / (weights + np.median(weights))) ** 2
    if (expected := trust @ (kept * (1 - ratios))) < 1e-6 or trust @ products <= 0:
        return 0.0, 0.0, np.inf
    variance = float(trust @ products / expected)
    share = min(variance * squared_weights.sum() / squares.sum(), _MOST_CORRELATION)
    return variance, share, float((trust @ left) ** 2 / (trust**2 @ left))


def _one_way(
    sums: ClusterSums, inverse: Array, influence: Array, independent: Array, rule: DfRule
) -> tuple[Array, Array, Array, Array]:
    """Return S, what the random intercept adds to M, ν, and the df of that variance.

    Bell and McCaffrey's correction needs a matrix for each cluster. Here it is one number for each
    cluster and estimate, from sums that merge over blocks.
    """
    scores, columns, totals = sums.scores.sums, sums.columns.sums, sums.totals.sums
    weights, squares, along = totals[:, 0] + 1e-150, totals[:, 4:] + 1e-300, columns @ influence
    (variance, share, df), of_mean = sums.random_intercept(inverse)
    # An estimate rests on a cluster's mean for the share `between`, and else on its spread.
    between = (along**2 / weights[:, None] / squares).clip(0, 1)
    leverage = between * of_mean[:, None] + (1 - between) * squares / squares.sum(axis=0)
    kept = kept_share(leverage, 1.0)
    expected = variance * along**2 + (1 - share) * squares * independent.diagonal() / squares.sum(
        axis=0
    )
    corrected = np.where(kept > EXACT, scores @ influence / np.sqrt(kept), np.sqrt(expected))
    shares = expected / (expected.sum(axis=0) + 1e-300)
    own_df = rule(shares, leverage).clip(1, len(weights) - 1)
    return (
        corrected.T @ corrected,
        variance * along.T @ along - share * independent,
        own_df,
        np.array(df),
    )


def _clustered(
    ways: Sequence[ClusterSums],
    inverse: Array,
    influence: Array,
    independent: Array,
    df_resid: Array,
    rule: DfRule,
) -> tuple[Array, Array, Array, Array]:
    """Return S, M and their degrees of freedom.

    Two ways give S₁ + S₂ - S₁₂ (Cameron, Gelbach and Miller, 2011), and never less than either.
    """
    found = [_one_way(way, inverse, influence, independent, rule) for way in ways[:2]]
    robust, modelled = sum(way[0] for way in found), independent + sum(way[1] for way in found)
    each = np.array([way[0].diagonal() for way in found]) + 1e-300
    variances = each.sum(axis=0)
    if len(ways) > 2:
        cells = ((ways[2].scores.sums @ influence) ** 2).sum(axis=0)
        variances = np.maximum(variances - cells, each.max(axis=0))
        scale = np.sqrt(variances / each.sum(axis=0))
        robust = robust * scale * scale[:, None]
        values, vectors = np.linalg.eigh(modelled)
        modelled = (vectors * abs(values)) @ vectors.T
    df = variances**2 / (
        sum(own**2 / way[2] for own, way in zip(each, found, strict=True)) + 1e-300
    )
    added = [abs(way[1].diagonal()) / (modelled.diagonal() + 1e-300) for way in found]
    unsure = sum(own.clip(0, 1) ** 2 / way[3] for own, way in zip(added, found, strict=True))
    return np.asarray(robust), modelled, df.clip(1), np.minimum(df_resid, 1 / (unsure + 1e-300))
