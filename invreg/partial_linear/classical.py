"""The classical plots for z, and Cook's CERES plot, to set beside the locally linear one."""

from dataclasses import replace

import numpy as np

from invreg.core.arrays import Array
from invreg.core.rank import span
from invreg.core.rows import Block
from invreg.graphics.scene import Frame, Scene
from invreg.graphics.thinning import MAX_POINTS, choose_points
from invreg.partial_linear.fitted import Spline
from invreg.partial_linear.lines.local import LocalFit
from invreg.partial_linear.problem import Problem
from invreg.partial_linear.scenes import marks_at
from invreg.partial_linear.spline.bands import Trace
from invreg.partial_linear.terms import plain_rows, z_name


def classical_scenes(problem: Problem, columns: Array, spline: Spline) -> list[Scene]:
    """Stage the residual, added-variable and partial-residual plots of the fit linear in z.

    The CERES plot comes last, with each E(x | z) estimated by the spline. It shows y − x'b, where b
    comes from regressing y on x and on those conditional means. As x − E(x | z) is orthogonal to
    the spline, that b is the spline's own.
    """
    sample = problem.sample
    rows = plain_rows(problem.outcome, sample.thin(MAX_POINTS, "Drawing the rows"))
    line, straight = problem.straight, LocalFit.of(problem.straight, columns)
    center, length, slope = line.centers[0], np.sqrt(line.spreads[0]), straight.fitted.slopes[0]
    # With the direction of z as one more row, these rows have the cross-products of the terms.
    terms = np.vstack([length * line.slopes, line.root])[:, columns]
    z_on_terms = span(terms, line.noise[columns]).solve(length * np.eye(len(terms))[0])

    def parts(block: Block) -> Array:
        z, values = block.values[:, 0], block.values[:, 1:] - line.origin - line.mean
        unexplained = z - center - values[:, columns] @ z_on_terms
        residuals = values @ straight.contrast - slope * (z - center)
        ceres = values[:, -1] - values[:, spline.columns] @ spline.params
        return np.column_stack([z, unexplained, residuals, ceres])

    def scatter(x: Array, y: Array, under: Frame, *words: str) -> Scene:
        chosen, extreme = choose_points(x, y)
        frame = replace(under, points=marks_at(x, y)[chosen])
        return Scene(lambda _: frame, words[0], words[1], words[2], sample.nrows, extreme=extreme)

    def stage(x: Array, origin: float, rise: float, *words: str) -> Scene:
        ends = np.array([x.min(), x.max()])
        under = Frame(lines=marks_at(ends, rise * (ends - origin))[None])
        return scatter(x, residuals + rise * (x - origin), under, *words)

    z, unexplained, residuals, ceres = rows.stack(parts).T
    name, response, given = z_name(sample), sample.response.names[0], " | other terms"
    grid = (trace := Trace(spline, {0: 1})).grid()
    curve = marks_at(grid, trace.band(grid, 0.05)[:, 0] - (line.origin + line.mean)[-1])
    return [
        stage(z, center, 0, name, "residual", "Residual plot"),
        stage(unexplained, 0, slope, name + given, response + given, "Added-variable plot"),
        stage(z, center, slope, name, "partial residual", "Partial-residual plot"),
        scatter(z, ceres, Frame(smooth=curve), name, "CERES residual", "CERES plot"),
    ]
