"""A straight line in z, in each subset, through each column of a model.

The levels and slopes are swept out within subsets, so the paper's n × k matrices D_a and Z_b are
never built. A model's rows hold z, then the linear terms, then the response.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from invreg.core.arrays import Array
from invreg.core.moments import Moments, compress, group_sums, safe_cholesky
from invreg.core.rank import span
from invreg.core.rows import Block, Rows
from invreg.core.saving import saved
from invreg.core.subsets import Subsets
from invreg.partial_linear.fitted import Lines
from invreg.smooth.families import Gaussian
from invreg.smooth.likelihood import Likelihood


@saved("local lines")
@dataclass(frozen=True, eq=False)
class LocalLines:
    """All that least squares needs of the rows. Its columns are the model's, without z."""

    subsets: Subsets
    origin: Array
    """A point near the mean of the columns."""
    weights: Array
    """The weight of each subset."""
    offsets: Array
    """The mean of z in each subset, less its anchor."""
    spreads: Array
    """The sum of squares of z about that mean; zero for a subset with no slope."""
    means: Array
    """Subsets × columns, relative to `origin`."""
    slopes: Array
    """Subsets × columns; zero for a subset with no slope."""
    root: Array
    """A few rows with the cross-products of the residuals from the lines."""
    noise: Array
    """The length of each column's rounding error."""
    log_weights: float
    """The sum of the logarithms of the rows' weights, for the likelihood."""

    @cached_property
    def nobs(self) -> int:
        return int(self.subsets.counts.sum())

    @property
    def centers(self) -> Array:
        centers: Array = self.subsets.anchors + self.offsets
        return centers

    @property
    def mean(self) -> Array:
        """The overall mean, relative to `origin`."""
        mean: Array = self.weights @ self.means / self.weights.sum()
        return mean

    @cached_property
    def total_root(self) -> Array:
        """A few rows with the same cross-products as the columns less their means."""
        levels = np.sqrt(self.weights)[:, None] * (self.means - self.mean)
        return np.concatenate([self.root, levels, np.sqrt(self.spreads)[:, None] * self.slopes])

    @property
    def total_squares(self) -> float:
        """The response's sum of squares about its mean."""
        return float((self.total_root[:, -1] ** 2).sum())

    @property
    def shows_rows(self) -> bool:
        """Whether a line may pass through one row: its subset has one row, or two values of z."""
        subsets = self.subsets
        # The spread is at most W (z̄ − low)(high − z̄), with equality only for two values.
        below, above = self.centers - subsets.lows, subsets.highs - self.centers
        two_values = subsets.sloped & (self.spreads >= 0.999 * self.weights * below * above)
        return bool((two_values | (subsets.counts == 1)).any())

    def per_spread(self, values: Array | float) -> Array:
        """Divide a value or a row for each subset by its spread, giving zero where it has none."""
        divided: Array = (np.transpose(values) / np.where(self.spreads, self.spreads, np.inf)).T
        return divided

    def local_z(self, z: Array, codes: Array) -> Array:
        """Measure z from the centre of its subset."""
        local: Array = z - self.subsets.anchors.take(codes) - self.offsets.take(codes)
        return local

    def residuals(self, block: Block) -> Block:
        """Turn a block's z into local z, and its other columns into residuals from the lines."""
        values, codes = block.values, _codes(block, self.subsets)
        z = values[:, 0] = self.local_z(values[:, 0], codes)
        values[:, 1:] -= self.slopes.take(codes, axis=0) * z[:, None] + self.means.take(codes, 0)
        return Block(values, block.weights)

    def straightened(self) -> "LocalLines":
        """Return one line through all the rows of each group, without reading them."""
        subsets, codes = self.subsets.whole(), self.subsets.groups
        total = partial(np.add.reduceat, indices=self.subsets.cuts.starts[:-1])
        weights = total(self.weights)
        z = self.subsets.anchors - subsets.anchors[codes] + self.offsets
        offsets = total(self.weights * z) / weights
        means = total(self.weights[:, None] * self.means) / weights[:, None]
        z, heights = z - offsets[codes], self.means - means[codes]
        spreads = total(self.spreads + self.weights * z**2) * subsets.sloped
        lines = replace(self, subsets=subsets, weights=weights, offsets=offsets, spreads=spreads)
        slopes = lines.per_spread(
            total(self.spreads[:, None] * self.slopes + (self.weights * z)[:, None] * heights)
        )
        lost = [
            np.sqrt(self.weights)[:, None] * (heights - z[:, None] * slopes[codes]),
            np.sqrt(self.spreads)[:, None] * (self.slopes - slopes[codes]),
        ]
        root = np.asarray(np.linalg.qr(np.concatenate([self.root, *lost]), mode="r"))
        return replace(lines, means=means, slopes=slopes, root=root)


def fit_lines(rows: Rows, subsets: Subsets) -> LocalLines:
    """Fit the lines in one pass over the rows, or more if they fit closely."""
    origin = np.append(0.0, rows.centre()[1:])
    with np.errstate(over="ignore", invalid="ignore"):
        take = partial(_sums, subsets=subsets)
        moments, z_sums, log_weights = rows.reduce(take, origin=origin)
    squares = moments.products.diagonal()
    if not np.isfinite(squares).all():
        raise ValueError("Some values are so large that their squares overflow. Rescale them.")
    means, lengths = moments.means, np.sqrt(squares[1:])
    z_products = z_sums - moments.sums[:, :1] * means
    spreads = z_products[:, 0] * subsets.sloped
    if (spreads[subsets.sloped] < 1e-290).any():
        raise ValueError("The values of z are so close that their squares vanish. Rescale them.")
    slopes = z_products[:, 1:] / np.where(spreads, spreads, np.inf)[:, None]
    noise = rows.resolution[1:] * np.hypot(np.sqrt(rows.nobs) * origin[1:], lengths)
    lines = LocalLines(
        subsets,
        origin[1:],
        moments.weights,
        means[:, 0],
        spreads,
        means[:, 1:],
        slopes,
        np.empty(0),
        noise + 1e-12 * lengths,
        log_weights,
    )
    scale = np.where(lengths > 0, lengths, 1.0)
    scatter = moments.scatter[1:, 1:] - z_products[:, 1:].T @ slopes
    root = safe_cholesky(scatter / scale / scale[:, None])
    if root is not None:
        return replace(lines, root=root * scale)
    swept = compress(rows, prepare=lines.residuals, origin=origin)
    return replace(lines, root=swept.root[:, 1:])


def _sums(block: Block, subsets: Subsets) -> tuple[Moments, Array, float]:
    """Take the moments of a block, and each subset's sum of z times each column."""
    values, codes = np.ascontiguousarray(block.values), _codes(block, subsets)
    anchors = subsets.anchors
    z = values[:, 0] = values[:, 0] - anchors.take(codes)
    z_sums = group_sums(
        values, codes, len(anchors), z if block.weights is None else z * block.weights
    )
    log_weights = 0.0 if block.weights is None else float(block.copies @ np.log(block.each_weight))
    return Moments.of(Block(values, block.weights, slices=codes), len(anchors)), z_sums, log_weights


def _codes(block: Block, subsets: Subsets) -> Array:
    return subsets.codes(block.values[:, 0], block.strata).astype(np.intp)


@dataclass(frozen=True, eq=False)
class LocalFit:
    """The response on the local lines and on some of the columns, taken in order."""

    lines: LocalLines
    columns: Array
    """The columns that add something to the lines and to the columns before them."""
    whitener: Array
    """All columns × `columns`: it turns residuals from the lines into orthonormal columns."""
    effects: Array
    """The response's coordinate along each orthonormal column."""
    ssr: float

    @staticmethod
    def of(lines: LocalLines, columns: Sequence[int] | Array) -> "LocalFit":
        """Fit the response, which is the last column of `lines`."""
        columns, response = np.asarray(columns, dtype=int), lines.root[:, -1]
        spanned = span(lines.root[:, columns], lines.noise[columns])
        whitener = np.zeros((len(lines.noise), spanned.rank))
        whitener[columns] = spanned.whitener
        fit = LocalFit(lines, columns[spanned.kept], whitener, spanned.basis.T @ response, 0.0)
        return replace(fit, ssr=fit.beyond_rounding((spanned.residuals(response) ** 2).sum()))

    def beyond_rounding(self, squares: float) -> float:
        """Return a sum of squares of the response, or zero if it could be rounding error."""
        return float(squares) if squares > self.lines.noise[-1] ** 2 else 0.0

    def leading(self, count: int) -> "LocalFit":
        """Return the fit on the first `count` of `columns`."""
        ssr = self.ssr + self.beyond_rounding((self.effects[count:] ** 2).sum())
        columns, whitener = self.columns[:count], self.whitener[:, :count]
        return replace(
            self, columns=columns, whitener=whitener, effects=self.effects[:count], ssr=ssr
        )

    def straightened(self) -> "LocalFit":
        """Return the fit on the same columns with one line in place of the local ones."""
        return LocalFit.of(self.lines.straightened(), self.columns)

    @property
    def rank(self) -> int:
        return len(self.columns)

    @property
    def df_resid(self) -> int:
        return self.lines.nobs - self.lines.subsets.n_params - self.rank

    @property
    def scale(self) -> float:
        return self.ssr / self.df_resid

    @cached_property
    def coefficients(self) -> Array:
        """A coefficient for every column of `lines`, zero for those not in the fit."""
        coefficients: Array = self.whitener @ self.effects
        return coefficients

    @cached_property
    def contrast(self) -> Array:
        """The combination of the columns that is the response less the linear terms."""
        return np.append(-self.coefficients[:-1], 1.0)

    def gaps(self, at_means: bool) -> Array:
        """How far each subset's means lie from the overall means, or from zero."""
        lines = self.lines
        gaps: Array = lines.means - lines.mean if at_means else lines.means + lines.origin
        return gaps

    @property
    def likelihood(self) -> Likelihood:
        nobs = self.lines.nobs
        log_variance = np.log(2 * np.pi * self.ssr / nobs) if self.ssr else -np.inf
        llf = float(self.lines.log_weights - nobs * (log_variance + 1)) / 2
        return Likelihood(self.ssr, self.ssr, self.scale, llf)

    @property
    def fitted(self) -> Lines:
        lines, kept = self.lines, self.columns
        means, slopes = lines.origin + lines.mean, lines.slopes @ self.contrast
        # The levels are at the means and centres as they are rounded, so far origins cost nothing.
        levels = (lines.means - (means - lines.origin)) @ self.contrast + (means - lines.origin)[-1]
        levels += slopes * lines.local_z(lines.centers, np.arange(len(levels)))
        terms = Gaussian(), kept, means[kept], self.coefficients[kept], float(lines.origin[-1])
        return Lines(*terms, None, self.df_resid, lines.subsets, lines.centers, levels, slopes)
