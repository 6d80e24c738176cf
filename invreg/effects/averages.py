"""Sums over rows of what a model predicts as variables are set, with their gradients.

A prediction has several *outputs*: the mean of each class or response, then perhaps η.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from invreg.core.arrays import Array
from invreg.core.cases import Cases, group_members
from invreg.core.moments import group_sums
from invreg.core.rows import add, merge_pairwise
from invreg.effects.indexed import Indexed
from invreg.sample.local import LocalSample
from invreg.smooth.design import Design, spread_out
from invreg.smooth.families import Family
from invreg.smooth.observations import Observations

BY = "effects by"
"""The side that holds the groups within which effects are averaged."""
_RUN = 8_192
_BUNDLES = 512
"""More clusters than this are pooled, which leaves their sums independent."""
_STEP = 1e-6
"""Of a difference quotient, in standard deviations."""


class Number(NamedTuple):
    """Where a variable, or each index, lies. A step towards the centre never leaves the data."""

    centre: Any
    spread: Any

    @staticmethod
    def of(values: Array) -> "Number":
        spread = values.std(axis=0)
        return Number(values.mean(axis=0), np.where(spread > 0, spread, 1))

    def steps(self, values: Array, size: Any) -> Array:
        return np.asarray(np.copysign(size, self.centre - values))


class Sums(NamedTuple):
    """Weighted sums over rows, for settings × outputs."""

    values: Array
    gradients: Array
    """With a last axis for the coefficients."""
    rows: Array
    """The values in each row, on a last axis."""


@dataclass(frozen=True, eq=False)
class Averager:
    """It holds no rows, and Dask may send it to workers."""

    read: Callable[[LocalSample], Observations]
    indexed: Indexed
    family: Family
    owners: Mapping[str, Array]
    """The columns that read each variable."""
    alone: frozenset[str]
    """The variables whose columns read no other, and which leave the rows in their strata."""
    scales: tuple[str, ...]
    """The outputs, among "response", "link" and "index"."""
    per_exposure: bool
    """Whether offsets are left out, so that means are rates."""
    of_trials: bool
    """Whether the response is successes and failures, whose total weighs each row."""
    indices: Number

    def observe(self, sample: LocalSample) -> Observations:
        rows = self.read(sample)
        return replace(rows, offset=None) if self.per_exposure else rows

    def weights(self, sample: LocalSample) -> Array:
        weights = np.ones(sample.nrows) if sample.weights is None else sample.weights
        trials = sum(v.floats() for v in sample.values("response")) if self.of_trials else 1
        return np.asarray(weights * trials * sample.mean_weight)

    def outputs(self, rows: Observations, t: Array) -> list[tuple[Array, Array, Design]]:
        """Each output's values, and its gradient as a factor for each row of a design."""
        eta, designs = self.indexed.linearise(replace(rows, values=t))
        ones, found = np.ones(len(t)), list[tuple[Array, Array, Design]]()
        if "response" in self.scales:
            family, own, each = self.family.marginal(eta, designs)
            found += zip(family.mean(own).T, family.slope(own).T, each, strict=True)
        if "link" in self.scales:
            found += [(own, ones, x) for own, x in zip(eta.T, designs, strict=True)]
        for turn in self.indexed.reported.T if "index" in self.scales else ():
            x = replace(designs[0], local=0 * designs[0].local, dense=ones[:, None] * turn)
            found.append((t[:, t.shape[1] - len(turn) :] @ turn, ones, x))
        return found


def _transposed(design: Design, weights: Array) -> Array:
    """`weights`' X."""
    term = design.term
    if isinstance(design.pieces, int):
        local = np.zeros((*term.shape, weights.shape[1]))
        local[design.pieces] = design.local.T @ weights
    else:
        local = spread_out(design.pieces, design.local, term.shape[0]).T @ weights
    local = local.reshape(*term.shape, weights.shape[1])
    return np.hstack([term.collect(local).T, weights.T @ design.dense])


@dataclass(frozen=True, eq=False)
class Run:
    """A few thousand rows, as they are and as they would be."""

    averager: Averager
    sample: LocalSample

    @cached_property
    def rows(self) -> Observations:
        return self.averager.observe(self.sample)

    @cached_property
    def weights(self) -> Array:
        return self.averager.weights(self.sample)

    @cached_property
    def t(self) -> Array:
        indexed = self.averager.indexed
        return np.asarray(self.rows.values @ indexed.weights + indexed.intercepts)

    def _pulls(self, factor: Array, design: Design) -> Array:
        """An output's derivatives in the free indices."""
        start = design.dense.shape[1] - self.averager.indexed.n_free
        return np.asarray(factor[:, None] * design.dense[:, start:])

    def _gradients(self, sums: Array, of_weights: Array) -> Array:
        indexed = self.averager.indexed
        of_link, of_intercepts = np.split(sums, [sums.shape[1] - indexed.n_free], axis=1)
        return indexed.gradient(of_link, of_weights, of_intercepts)

    def slopes(self, numbers: Mapping[str, Number]) -> Sums:
        """Differentiate in each variable, by the chain rule through its columns and the indices."""
        averager, weights, columns = self.averager, self.weights, self.rows.values
        rates = self.column_rates(numbers)
        own = [averager.owners[name] for name in numbers]
        speeds = np.array(
            [rates[k] @ averager.indexed.weights[averager.owners[k]] for k in numbers]
        )
        speeds = speeds.transpose(2, 1, 0)  # indices × rows × variables
        # A first small step keeps the outermost rows off the edge, where the link has a corner.
        steps = averager.indices.steps(self.t, _STEP * averager.indices.spread)
        t, shifts = self.t + steps / 100, np.eye(len(speeds))[:, None] * steps
        moved = [averager.outputs(self.rows, t + shift) for shift in shifts]
        values, gradients = [], []
        for at, (value, factor, design) in enumerate(averager.outputs(self.rows, t)):
            pulls = self._pulls(factor, design)
            slopes = np.zeros(speeds.shape[1:])
            bending = np.zeros((pulls.shape[1], *slopes.shape))
            sums = _transposed(design, slopes)
            for outputs, step, speed in zip(moved, steps.T, speeds, strict=True):
                (further, scale, x), per_step = outputs[at], speed / step[:, None]
                slopes += (further - value)[:, None] * per_step
                per_step *= weights[:, None]
                sums += _transposed(x, scale[:, None] * per_step)
                sums -= _transposed(design, factor[:, None] * per_step)
                bending += (self._pulls(scale, x) - pulls).T[:, :, None] * per_step
            of_weights, pulls = (columns.T @ bending).T, pulls * weights[:, None]
            for total, places, name in zip(of_weights, own, numbers, strict=True):
                total[places] += rates[name].T @ pulls
            values.append(slopes.T)
            gradients.append(self._gradients(sums, of_weights))
        each = np.stack(values, axis=1)
        return Sums(each @ weights, np.stack(gradients, axis=1), each)

    def column_rates(self, numbers: Mapping[str, Number]) -> dict[str, Array]:
        """The derivatives of each variable's columns. Those that share none are moved together."""
        owners, rates, waiting = self.averager.owners, {}, list(numbers)
        while waiting:
            taken, before, after = np.zeros(self.rows.values.shape[1], bool), {}, {}
            for name in (name for name in waiting if not taken[owners[name]].any()):
                taken[owners[name]], number = True, numbers[name]
                before[name] = x = self.sample.read(name).floats()
                # Near 0 the step shrinks, for a logarithm's sake.
                size = _STEP * abs(x).clip(1e-4 * number.spread, number.spread) + 1e-13 * abs(x)
                after[name] = x + number.steps(x, size)
            change = self.averager.observe(self.sample.with_values(after)).values - self.rows.values
            for name in before:
                rates[name] = change[:, owners[name]] / (after[name] - before[name])[:, None]
            waiting = [name for name in waiting if name not in rates]
        return rates

    def at(self, settings: Mapping[str, Sequence[Any]]) -> dict[str, Sums]:
        """Set each variable in turn to each of its values."""
        averager, found = self.averager, {}
        # The columns of a variable that is alone are the same in every row, so one row gives them.
        if alone := {k: values for k, values in settings.items() if k in averager.alone}:
            count = max(map(len, alone.values()))
            cycled = {k: [own[at % len(own)] for at in range(count)] for k, own in alone.items()}
            few = self.sample.take(np.zeros(count, np.intp)).with_values(cycled)
            table = averager.observe(few).values
        for name, values in settings.items():
            places, each = averager.owners[name], []
            for at, value in enumerate(values):
                if name in alone:
                    each.append(self._with_columns(places, table[at, places], self.rows))
                else:
                    rows = averager.observe(self.sample.with_values({name: value}))
                    each.append(self._with_columns(places, rows.values[:, places], rows))
            found[name] = Sums(*map(np.stack, zip(*each, strict=True)))
        return found

    def _with_columns(self, places: Array, new: Array, rows: Observations) -> Sums:
        """Replace some columns, and take the strata from `rows`. The sums are of one setting."""
        change, weights = new - self.rows.values[:, places], self.weights
        t = self.t + np.dot(change, self.averager.indexed.weights[places])
        values, gradients = [], []
        for value, factor, design in self.averager.outputs(
            replace(rows, offset=self.rows.offset), t
        ):
            pulls = self._pulls(factor * weights, design)
            of_weights = self.rows.values.T @ pulls
            of_weights[places] += change.T @ pulls
            sums = _transposed(design, (factor * weights)[:, None])
            values.append(value)
            gradients.append(self._gradients(sums, of_weights[None])[0])
        return Sums(np.array(values) @ weights, np.array(gradients), np.array(values))


class Means(NamedTuple):
    """The means of some figures, group after group."""

    values: Array
    gradients: Array
    sampling: Array
    """Their covariance about the means over all the model's rows, if they are over a sample."""
    drawing: Array
    """With groups, that of the means over all rows, if those rows were drawn afresh."""
    counts: Array
    """The cases in each group."""


def _totals(run: Run, sums: Sums, with_squares: bool, with_clusters: bool) -> tuple[Any, ...]:
    """The cases; and for 1 and the figures, their sums, gradients, squares and clusters' sums."""
    sample, weights, size = run.sample, run.weights, sums.values.size
    squares = by_cluster = np.empty(0)
    if with_squares:
        both = np.vstack([np.ones(len(weights)), sums.rows.reshape(size, -1)]) * weights
        squares = (both if sample.counts is None else both / sample.counts) @ both.T
        if with_clusters and sample.clusters is not None:
            by_cluster = group_sums(both.T, sample.clusters.astype(np.intp) % _BUNDLES, _BUNDLES)
    totals = np.append(weights.sum(), sums.values)
    return sample.nobs, totals, sums.gradients.reshape(size, -1), squares, by_cluster


def means(
    averager: Averager,
    figures: Callable[[Run], Sums],
    share: float,
    sample: LocalSample,
    cases: Cases,
) -> Means:
    """Average `figures` over some cases, which are this `share` of the model's."""
    n_groups = len(sample.sides[BY].factors[0].levels or ()) if BY in sample.sides else 1

    def in_run(group: int, rows: Array) -> tuple[Array, ...]:
        run = Run(averager, sample if len(rows) == sample.nrows else sample.take(rows))
        parts = _totals(run, figures(run), share < 1 or n_groups > 1, n_groups > 1)
        return tuple(np.multiply.outer(np.arange(n_groups) == group, part) for part in parts)

    def in_partition() -> Any:
        members = [np.arange(sample.nrows)]
        if BY in sample.sides:
            members = group_members(sample.values(BY)[0].values, n_groups)
        runs = (
            in_run(group, own[start : start + _RUN])
            for group, own in enumerate(members)
            for start in range(0, len(own), _RUN)
        )
        return merge_pairwise(runs, add)

    counts, totals, gradients, squares, by_cluster = cases.total(in_partition)
    weights = np.where(totals[:, :1] > 0, totals[:, :1], np.nan)
    values, gradients = totals[:, 1:] / weights, np.vstack(gradients / weights[:, None])
    sampling = drawing = np.zeros((values.size,) * 2)
    if squares.size:
        # A mean is a ratio of sums, and moves by Σ w (figure - mean) / Σ w.
        moves = np.array([np.vstack([-own, np.eye(len(own))]) for own in values]) / weights[:, None]
        sampling = block_diag(*moves.swapaxes(1, 2) @ squares @ moves)
        drawing = share * sampling
        if by_cluster.size:
            drawing = (pulls := np.hstack(by_cluster @ moves)).T @ pulls
    return Means(values.ravel(), gradients, (1 - share) * sampling, drawing, counts)
