"""Prediction of the response from the reduced predictors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array
from invreg.core.cases import group_members
from invreg.core.limits import check_cells
from invreg.core.rows import Block, block_size
from invreg.core.saving import saved
from invreg.reduction.common.variables import group_codes
from invreg.reduction.multi_index.model import forward_results
from invreg.sample.local import LocalSample, RowFunction
from invreg.sample.reading import with_arrays
from invreg.stats.classifying import Classifier, fit_classifier
from invreg.stats.clusters import cluster_codes, joint_variance
from invreg.stats.sandwich import ScoreSums
from invreg.stats.smoothing import Spline, fit_spline
from invreg.tables.errors import listing


@saved("response fit")
@dataclass(frozen=True, eq=False)
class GroupFit:
    """The response's mean, or its class probabilities, in one group of rows."""

    mean: Array
    scale: Array
    smoother: Spline | Classifier
    columns: Array
    """The responses or classes that the smoother gives. A group may lack some classes."""

    @staticmethod
    def of(block: Block, y: Array) -> "GroupFit":
        """Fit a block of points to a matrix of numeric responses, or to a vector of class codes."""
        points, weights = block.values, block.weights
        mean = np.average(points, axis=0, weights=weights)
        spread = np.sqrt(np.average((points - mean) ** 2, axis=0, weights=weights))
        scale = np.where(spread > 1e-9, spread, 1.0)
        points = (points - mean) / scale
        sizes = weights, block.counts, _independent_size(replace(block, values=points), y)
        if y.ndim == 2:
            return GroupFit(mean, scale, fit_spline(points, y, *sizes), np.arange(y.shape[1]))
        present = np.bincount(y) > 0
        classifier = fit_classifier(points, (present.cumsum() - 1)[y], *sizes)
        return GroupFit(mean, scale, classifier, np.flatnonzero(present))

    def without_lone_rows(self) -> "GroupFit | None":
        """Drop any class of one row, whose mean is that row. A group of one row goes whole."""
        if isinstance(self.smoother, Spline):
            return self if len(self.smoother.centers) > 1 or self.smoother.slopes.any() else None
        smoother, kept = self.smoother.without_lone_classes()
        return replace(self, smoother=smoother, columns=self.columns[kept]) if len(kept) else None


def _independent_size(block: Block, y: Array) -> float:
    """How many independent, unweighted cases would fix the slopes of y on the points as well."""
    weights, each = block.case_weights, block.each_weight
    size = float(weights.sum() ** 2 / (weights @ each))
    if block.clusters is None:
        return size
    y = y if y.ndim == 2 else (y == np.bincount(y, weights).argmax())[:, None]
    design = np.column_stack([np.ones(len(y)), block.values]) * np.sqrt(weights)[:, None]
    target = y[:, 0] * np.sqrt(weights)
    residuals = target - design @ np.linalg.lstsq(design, target, rcond=None)[0]
    scores = design[:, 1:] * residuals[:, None]
    ways = cluster_codes(block, 0 if block.crossed is None else int(block.crossed.max()) + 1)
    apart, *together = (
        ScoreSums.of(scores, block.counts, by).middle.trace() for by in (None, *ways)
    )
    return size / max(1, float(joint_variance(together)) / max(apart, 1e-300))


@saved("response model")
@dataclass(frozen=True, eq=False)
class ResponseModel:
    """The regression of the response on `d` reduced predictors."""

    d: int
    names: list[str]
    levels: tuple[Any, ...] | None
    """The classes, or the two values of a numeric response that has only two."""
    categorical: bool
    fits: dict[int, GroupFit]
    logarithmic: bool = False
    """Whether the fits are those of a logarithm: that of the median of a survival time."""

    @staticmethod
    def of(sample: LocalSample, points: Array) -> "ResponseModel":
        response, values = sample.response, sample.values("response")
        names, levels, categorical = list(response.names), response.classes, any(response.levels)
        if response.kind == "survival":
            # The smoother only carries the hazard's medians to new rows, and keeps them positive.
            reduced = with_arrays(
                sample, {"response", "groups"} & sample.sides.keys(), predictors=points
            )
            medians = np.asarray(forward_results(reduced, target="mean").predict())
            fits = _group_fits(sample, points, np.log(medians)[:, None])
            return ResponseModel(points.shape[1], names[:1], None, False, fits, logarithmic=True)
        if categorical and response.kind == "several":
            raise ValueError(
                "predict_response takes numeric responses or one categorical one, and the model "
                f"has {listing(names)}. Cross them into one column of classes, or fit each alone."
            )
        y = values[0].values
        if not categorical:
            ends = y.min(), y.max()
            # A spline would take the mean of a 0/1 response outside its range.
            if len(values) == 1 and ends[0] < ends[1] and ((y == ends[0]) | (y == ends[1])).all():
                levels, y = tuple(end.item() for end in ends), (y == ends[1]).astype(np.intp)
            else:
                y = np.column_stack([value.values for value in values]).astype(float, copy=False)
        fits = _group_fits(sample, points, y)
        return ResponseModel(points.shape[1], names, levels, categorical, fits)

    def without_lone_rows(self) -> "ResponseModel":
        fits = {group: fit.without_lone_rows() for group, fit in self.fits.items()}
        return replace(self, fits={group: fit for group, fit in fits.items() if fit})

    @property
    def classes(self) -> Array:
        return np.asarray(pd.Index(list(self.levels or ()), tupleize_cols=False))

    def predict(self, sample: LocalSample, reduce: RowFunction, probabilities: bool) -> Array:
        points = reduce(sample)
        width, classes = len(self.levels or self.names), self.classes
        if probabilities or len(self.names) > 1:
            check_cells(len(points) * width, "The predictions", "Predict fewer rows at a time.")
            out: Array = np.empty((len(points), width))
        else:
            out = np.empty(len(points), classes.dtype if self.categorical else float)
        size = block_size(width + 512)
        for group, members in _members(sample).items():
            if group not in self.fits:
                raise ValueError("A group has too few rows to keep a rule of its own. Merge it.")
            fit = self.fits[group]
            for rows in np.split(members, range(size, len(members), size)):
                values = np.zeros((len(rows), width))
                values[:, fit.columns] = fit.smoother((points[rows] - fit.mean) / fit.scale)
                if out.ndim == 2:
                    out[rows] = values
                elif self.categorical:
                    out[rows] = classes[values.argmax(axis=1)]
                else:
                    out[rows] = values[:, 0] if self.levels is None else values @ classes
        return np.exp(out.clip(-300, 300)) if self.logarithmic else out


def _group_fits(sample: LocalSample, points: Array, y: Array) -> dict[int, GroupFit]:
    labels = {"counts": sample.counts, "clusters": sample.clusters, "crossed": sample.crossed}
    block = Block(points, sample.weights, **labels)
    return {at: GroupFit.of(block.take(rows), y[rows]) for at, rows in _members(sample).items()}


def _members(sample: LocalSample) -> dict[int, Array]:
    """The rows of each group that has any."""
    codes = group_codes(sample)
    if codes is None:
        return {0: np.arange(sample.nrows)}
    return {group: rows for group, rows in enumerate(group_members(codes)) if len(rows)}
