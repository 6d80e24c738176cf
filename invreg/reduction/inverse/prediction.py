"""Prediction of the response from the reduced predictors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln, softmax

from invreg.core.arrays import Array
from invreg.core.cases import group_members
from invreg.core.columns import Columns
from invreg.core.limits import check_cells
from invreg.core.moments import group_products, group_sums
from invreg.core.rows import Block, LocalRows, block_size
from invreg.core.saving import saved
from invreg.outcome import Outcome
from invreg.reduction.common.rule import Rule
from invreg.reduction.common.target import FEWEST_IN_GROUP, MAX_COLUMNS, Target
from invreg.reduction.common.variables import group_codes
from invreg.sample.local import LocalSample, RowFunction
from invreg.smooth.families import Classes
from invreg.smooth.hazard import Hazard
from invreg.tables.errors import listing

MOST_ROWS = 100_000
"""A link is fitted to at most this many cases, over its number of linear predictors."""


@saved("discriminant")
@dataclass(frozen=True, eq=False)
class Discriminant:
    """For more classes than the multinomial takes, whose Newton steps cost their square.

    A class of n rows with scatter W has the predictive density of a normal model with a conjugate
    prior: a t with n + d + 2 degrees of freedom and the scale matrix
    (1 + 1/n) (W + (d + 2) S) / df, where S is the pooled covariance.
    """

    means: Array
    whiteners: Array
    dfs: Array
    log_heights: Array

    @staticmethod
    def of(points: Array, codes: Array, weights: Array) -> "Discriminant":
        """The points have variance about 1, and every code from 0 up occurs."""
        counts, d = np.bincount(codes, weights), points.shape[1]
        check_cells(4 * len(counts) * d * d, "A covariance for each class", "Use a smaller d.")
        means = group_sums(points, codes, len(counts), weights) / counts[:, None]
        residuals = (points - means[codes]) * np.sqrt(weights)[:, None]
        scatters, dfs = group_products(residuals, codes, len(counts)), counts + d + 2
        pooled = (scatters.sum(axis=0) + 1e-4 * np.eye(d)) / max(counts.sum() - len(counts), 1)
        shapes = (scatters + (d + 2) * pooled) * (1 + 1 / np.maximum(counts, 1))[:, None, None]
        whiteners = np.linalg.inv(np.linalg.cholesky(shapes))
        heights = np.log(counts) + gammaln((dfs + d) / 2) - gammaln(dfs / 2)
        return Discriminant(means, whiteners, dfs, heights + np.linalg.slogdet(whiteners)[1])

    def __call__(self, points: Array) -> Array:
        pairs = zip(self.means, self.whiteners, strict=True)
        squares = np.transpose([(((points - mean) @ w.T) ** 2).sum(axis=1) for mean, w in pairs])
        logs = self.log_heights - (self.dfs + points.shape[1]) / 2 * np.log1p(squares)
        return np.asarray(softmax(logs, axis=1))

    def without_classes(self, lone: Array) -> "Discriminant":
        means, heights = self.means * ~lone[:, None], np.where(lone, -np.inf, self.log_heights)
        return replace(self, means=means, log_heights=heights)


@saved("group fit")
@dataclass(frozen=True, eq=False)
class GroupFit:
    """The response's means, median or class probabilities, in one group of rows."""

    rules: Sequence[Rule | Discriminant]
    """One for each numeric response, since each has its own noise; or one for all the classes."""
    counts: Array
    """The cases of each class, or of the group."""

    @staticmethod
    def of(block: Block, d: int, target: Target) -> "GroupFit":
        """The block's values are `d` reduced predictors, and then the response."""
        points, y, outcome = block.values[:, :d], block.values[:, d:], target.outcome
        if target.levels is None:
            if isinstance(outcome.family, Hazard):
                outcome, columns = Outcome(replace(outcome.family, n_strata=1), 3), [y]
            else:
                outcome, columns = Outcome(outcome.family), list(y.T)
            rules = [Rule.smoothed(_rows(block, points, v), outcome, MOST_ROWS) for v in columns]
            return GroupFit(rules, block.copies.sum(keepdims=True))
        counts = np.bincount(y[:, 0].astype(np.intp), block.copies, len(target.levels))
        present, codes = np.unique(y[:, 0], return_inverse=True)
        count = len(present)
        if count > MAX_COLUMNS:
            return GroupFit([Discriminant.of(points, codes, block.case_weights)], counts)
        rows, outcome = _rows(block, points, codes), Outcome(Classes(count))
        rules = [Rule.smoothed(rows, outcome, MOST_ROWS // (count - 1))] if count > 1 else []
        return GroupFit(rules, counts)

    def __call__(self, points: Array) -> Array:
        each = [rule(points) for rule in self.rules] or [np.ones((len(points), 1))]
        if len(self.counts) == 1:
            return np.hstack(each)
        present, means = np.flatnonzero(self.counts), np.zeros((len(points), len(self.counts)))
        means[:, present] = np.hstack([1 - each[0], *each]) if len(present) == 2 else each[0]
        return means[:, 1:] if len(self.counts) == 2 else means

    def without_lone_rows(self) -> "GroupFit | None":
        """Drop any class of one row, whose link would point at it. A tiny group goes whole."""
        lone, others = self.counts == 1, np.where(self.counts == 1, 0, self.counts)
        if others.sum() < FEWEST_IN_GROUP:
            return None
        if not lone.any():
            return self
        if np.count_nonzero(others) == 1:
            return GroupFit([], others)
        return replace(self, rules=[self.rules[0].without_classes(lone[self.counts > 0])])


def _rows(block: Block, *columns: Array) -> LocalRows:
    joined, labels = Columns.join([*map(Columns.of, columns)]), (block.clusters, 0, block.crossed)
    return LocalRows(joined, block.weights, None, None, 1, block.counts, *labels)


@saved("response model")
@dataclass(frozen=True, eq=False)
class ResponseModel:
    """The regression of the response on some reduced predictors, in each group."""

    target: Target
    fits: dict[int, GroupFit]

    @staticmethod
    def of(sample: LocalSample, points: Array) -> "ResponseModel":
        response = sample.response
        if response.kind == "several" and any(response.levels):
            raise ValueError(
                "predict_response takes numeric responses or one categorical one, and the model "
                f"has {listing(response.names)}. Cross them into one column of classes, or fit "
                "each alone."
            )
        target = Target.of(sample)
        rows, d = target.rows(sample, Columns.of(points)), points.shape[1]
        fits = {k: GroupFit.of(rows.read(at), d, target) for k, at in _members(sample).items()}
        return ResponseModel(target, fits)

    def without_lone_rows(self) -> "ResponseModel":
        fits = {group: fit.without_lone_rows() for group, fit in self.fits.items()}
        return replace(self, fits={group: fit for group, fit in fits.items() if fit})

    def predict(
        self, sample: LocalSample, reduce: RowFunction, convert: Callable[[Array], Array]
    ) -> Array:
        """`convert` is one of the target's `answers`."""
        points, width = reduce(sample), self.target.width
        one, size = convert(np.zeros((1, width))), block_size(width + 512)
        check_cells(len(points) * one.size, "The predictions", "Predict fewer rows at a time.")
        out = np.empty((len(points), *one.shape[1:]), one.dtype)
        for group, members in _members(sample).items():
            if group not in self.fits:
                raise ValueError("A group has too few rows to keep a rule of its own. Merge it.")
            for rows in np.split(members, range(size, len(members), size)):
                out[rows] = convert(self.fits[group](points[rows]))
        return out


def _members(sample: LocalSample) -> dict[int, Array]:
    """The rows of each group that has any."""
    codes = group_codes(sample)
    if codes is None:
        return {0: np.arange(sample.nrows)}
    return {group: rows for group, rows in enumerate(group_members(codes)) if len(rows)}
