"""Choosing the number of subsets by generalised cross-validation."""

from collections.abc import Callable

import numpy as np

from invreg.core.arrays import Array
from invreg.core.subsets import CutRule, Subsets
from invreg.partial_linear.least_squares import LocalFit
from invreg.partial_linear.lines import LocalLines

COUNTS = (3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256)
ROWS_PER_SUBSET = 5


def choose_lines(
    ordered: Array, rule: CutRule, fit_lines: Callable[[Subsets], LocalLines]
) -> tuple[LocalLines, int]:
    """Return the lines with the lowest GCV, and how many partitions were tried.

    The rows are read once, cut at every candidate's breaks together. Each candidate merges those
    small subsets.
    """
    most = max(1, len(ordered) // ROWS_PER_SUBSET)
    cut = [rule.cut(ordered, count) for count in COUNTS if count <= most]
    candidates = list({s.counts.tobytes(): s for s in cut or [rule.cut(ordered, most)]}.values())
    fine = fit_lines(Subsets.at(ordered, np.unique(np.concatenate([s.breaks for s in candidates]))))
    columns = range(len(fine.noise) - 1)
    fits = (LocalFit.of(fine.merged(subsets), columns) for subsets in candidates)
    return min(fits, key=lambda fit: fit.gcv).lines, len(candidates)
