"""The subsets of a fit: as they were asked for, or chosen for ``partition(z)``."""

from dataclasses import dataclass

import numpy as np

from invreg.core.arrays import Array
from invreg.core.saving import saved
from invreg.core.subsets import CutRule, Subsets
from invreg.partial_linear.fitted import Spline
from invreg.partial_linear.knots import Values
from invreg.partial_linear.lines.solved import MOST_SUBSETS
from invreg.partial_linear.problem import FEWEST_ROWS, Problem
from invreg.partial_linear.terms import group_labels, z_name
from invreg.smooth.pieces import Basis

_COUNTS = (3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)
"""More levels than the last could not be told apart in a picture."""


@saved("partition choice")
@dataclass(frozen=True)
class Choice:
    """How the subsets came about."""

    n_tried: int = 1
    n_joined: int = 0
    """Subsets that were asked for, and joined to a neighbour for want of events."""


def check_outcomes(problem: Problem) -> None:
    """Refuse a group whose curve would be infinite."""
    name, labels = problem.sample.response.names[0], group_labels(problem.sample)

    def are_faulty() -> list[bool]:
        whole = (Subsets.at(ordered, np.empty(0)) for ordered in problem.ordered)
        return [problem.is_faulty(group, 1, subsets)[0] for group, subsets in enumerate(whole)]

    for group in np.flatnonzero(problem.exactly(are_faulty)) if problem.has_events else ():
        where = f"in the group '{labels[group]}'" if labels else "in the rows used"
        raise ValueError(
            f"The curve would be infinite: {where}, '{name}' has no events, or nothing else, or "
            f"one cut in {z_name(problem.sample)} separates the two. Fit other rows."
        )


def given_subsets(problem: Problem, cut: CutRule | Subsets) -> tuple[Subsets, Choice]:
    """Cut z as the user asked, less the cuts that would make a line infinite."""
    subsets = cut if isinstance(cut, Subsets) else problem.exactly(lambda: cut.cut(problem.pooled))
    if problem.n_groups > 1:
        subsets = problem.cut(subsets.breaks)
    asked = len(subsets)
    if problem.has_events and asked <= MOST_SUBSETS:
        subsets = problem.cut(subsets.breaks, 1)
    return subsets, Choice(1, asked - len(subsets))


def ranked_subsets(problem: Problem, rule: CutRule, spline: Spline, most: float) -> list[Subsets]:
    """Return partitions of up to `most` subsets, in order of their lines' mean squared error.

    That is the χ² by which the lines miss the spline, plus 1 for each level and slope. A linear
    term that follows f therefore cannot hide what they miss, and no row is read. Beside equal
    counts, partitions that are narrow in the tails are tried.
    """
    most = min(max(most, _COUNTS[0]), _COUNTS[-1], MOST_SUBSETS // problem.n_groups)
    most = max(1, min(most, len(problem.pooled) // FEWEST_ROWS // problem.n_groups))
    counts = [count for count in _COUNTS if count <= most] or [int(most)]
    groups = problem.groups

    def candidates() -> list[Subsets]:
        tried = [rule.cut(problem.pooled, count).breaks for count in counts]
        if rule.method == "quantile":
            values = Values.of(problem.pooled) if problem.n_groups > 1 else groups[0].values
            narrow = (values.breaks(count / 2, FEWEST_ROWS) for count in counts)
            tried += [breaks for breaks in narrow if counts[0] <= len(breaks) + 1 <= most]
        return [problem.cut(breaks, FEWEST_ROWS) for breaks in tried]

    def criterion(subsets: Subsets) -> float:
        return subsets.n_params + sum(map(_missed, subsets.cuts.breaks, points))

    points = [_points(spline, at, group.values) for at, group in enumerate(groups)]
    unlike = {own.counts.tobytes(): own for own in problem.exactly(candidates)}
    return sorted(unlike.values(), key=criterion)


def _points(spline: Spline, group: int, values: Values) -> Array:
    """Return values of z, the curve's heights there, and the information that each stands for."""
    own = spline.groups[group]
    functions, (places, information) = Basis.of([own.space]).at(values.values), own.subsets
    density = np.interp(
        values.values, places, information / (values.masses @ functions).clip(1e-300)
    )
    heights = functions @ spline.heights[spline.positions[group]]
    return np.array([values.values, heights, values.masses * density + 1e-300])


def _missed(breaks: Array, points: Array) -> float:
    """The weighted sum of squares that a line in each subset leaves of some `_points`."""
    codes, weights = breaks.searchsorted(points[0]), points[2]

    def along(values: Array, unit: Array) -> Array:
        sums, squares = (np.bincount(codes, weights * unit * each) for each in (values, unit))
        return np.asarray(unit * (sums / np.where(squares > 0, squares, np.inf))[codes])

    z, heights = (own - along(own, np.ones(len(own))) for own in points[:2])
    return float(weights @ (heights - along(heights, z)) ** 2)
