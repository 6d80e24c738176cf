"""What a scatter plot shows. It needs no matplotlib."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from invreg.core.arrays import Array


@dataclass(frozen=True)
class Coordinate:
    """Named values. Those of a categorical variable are positions in `levels`."""

    name: str
    values: Array
    levels: Sequence[object] | None = None

    def take(self, rows: NDArray[np.intp]) -> Coordinate:
        return replace(self, values=self.values[rows])


@dataclass(frozen=True)
class Curve:
    """Fitted points. Those with the same code in `pieces` are joined; without it none are."""

    x: Array
    y: Array
    pieces: Array | None = None
    classes: Array | None = None
    """Each point's class of the panel's `colour`, if each class has a curve of its own."""
    band: Array | None = None
    """Points × 2: the lower and upper limits."""

    def take(self, rows: Array) -> Curve:
        x, y, pieces, classes, band = (v if v is None else v[rows] for v in vars(self).values())
        return Curve(np.asarray(x), np.asarray(y), pieces, classes, band)


@dataclass(frozen=True)
class Surface:
    """Fitted values on a grid, with NaN far from the points."""

    x: Array
    y: Array
    heights: Array
    """y × x, for contours; or y × x × classes of probabilities, for the most probable's borders."""


@dataclass(frozen=True)
class Scatter:
    """A scatter of `y` against `x`."""

    x: Coordinate
    y: Coordinate
    colour: Coordinate | None = None
    curve: Curve | None = None
    title: str = ""
    surface: Surface | None = None
    line: tuple[float, float] | None = None
    """The intercept and slope of a line to compare the points with."""
    quartiles: Mapping[int, Array] | None = None
    """The three quartiles of `x` in each level of `y`, to be drawn as bars."""


@dataclass(frozen=True)
class RowsShown:
    """What the panels of a picture share about their points."""

    total: int
    """How many rows the fit has. The panels may hold only some."""
    counts: Array | None = None
    """How many cases each point stands for."""
    censored: Array | None = None


@dataclass(frozen=True)
class SurvivalCurves:
    """Survival against time, in some groups of the rows."""

    time: str
    title: str
    curves: dict[str, tuple[Array, Array]]
    """For each group: the times and heights of its steps as two rows, and its censored times."""


@dataclass(frozen=True)
class Coefficients:
    """The leading directions, with any intervals. Arrays are predictors × directions."""

    names: Sequence[str]
    terms: Array
    """Each predictor's term, as a number. A term's columns are next to each other."""
    values: Array
    lower: Array | None
    upper: Array | None
