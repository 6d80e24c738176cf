"""A model's rows as the forward fit reads them: all of them in passes, and a sample in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from invreg.core.arrays import Array
from invreg.core.moments import Compressed
from invreg.core.rank import span
from invreg.core.row_sample import sample_rows
from invreg.core.rows import Block, Rows
from invreg.forward.features import Features
from invreg.smooth.families import Family, Gaussian
from invreg.smooth.observations import Observations, Source, Streamed

SAMPLE_ROWS = 10_000
"""The directions are searched for, and their number chosen, on at most this many rows."""
PRIOR = 10.0
"""Where a coefficient of η could be infinite, this is the standard deviation of its prior: for a
standard deviation of a predictor, or for a level of a factor."""
_RARE = 0.2
"""A class, or an event, that has under this share of an even split is oversampled up to it."""

Observe = Callable[[Block], Observations]


class Term(NamedTuple):
    """Some of the predictors' columns, which are tested together."""

    columns: Sequence[int]
    variables: frozenset[str]
    """What they are computed from."""
    can_bend: bool = False
    """Whether it is one number, in which a curve makes sense."""
    curved: bool = False
    """Whether the model gives it one."""


@dataclass(frozen=True, eq=False)
class Reader:
    """Makes the features of a block, beside whatever else `observe` finds in it."""

    observe: Observe
    features: Features
    precisions: Array | None = None
    """Of several responses."""

    def __call__(self, block: Block) -> Observations:
        rows = self.observe(block)
        rows = replace(rows, values=self.features(rows.values))
        if self.precisions is None:
            return rows
        return replace(rows, precisions=np.broadcast_to(self.precisions, rows.response.shape))


def _outcomes(family: Family, rows: Observations) -> Array:
    """The indicators of a row's class, or of its being an event or not."""
    own = family.expected(rows)
    return own if own.shape[1] > 1 else np.hstack([1 - own, own])


def _rates(observe: Observe, family: Family, rates: Array, block: Block) -> Array:
    return np.asarray(_outcomes(family, observe(block)) @ rates)


def _outcome_counts(family: Family, rows: Observations) -> Array:
    return np.asarray(rows.copies @ _outcomes(family, rows))


def _dealt(rows: Observations, family: Family) -> Array:
    """Shuffle rows by their distances from the mean, which no coding of the predictors alters."""
    columns = np.hstack([rows.values, np.sqrt(2) * family.expected(rows)])
    columns = (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-300)
    left, values, _ = np.linalg.svd(columns, full_matrices=False)
    distances = (left[:, values > 1e-7 * values[0]] ** 2).sum(axis=1) * len(rows)
    order = np.argsort(distances.round(6), kind="stable")
    phases = 2 * abs(distances[order] * np.pi * len(rows) % 1 - 0.5)
    # Steps of the golden ratio spread any that tie.
    rounded = distances.round(6)[order]
    copies = np.arange(len(rows)) - rounded.searchsorted(rounded)
    return np.asarray(order[np.argsort((phases + copies * (5**0.5 - 1) / 2) % 1, kind="stable")])


@dataclass(frozen=True, eq=False)
class Sampled:
    """Rows whose first `p` columns are the predictors, and whose cells are the links' strata."""

    rows: Rows
    observe: Observe
    family: Family
    terms: Sequence[Term]
    compressed: Compressed

    @cached_property
    def _straight(self) -> Reader:
        moments, p = self.compressed, sum(len(term.columns) for term in self.terms)
        predictors, total = span(moments.root[:, :p], moments.noise[:p]), moments.weights.sum()
        kept, scales = predictors.kept, np.linalg.norm(moments.total_root(), axis=0) / total**0.5
        features = Features(kept, (moments.origin + moments.mean)[kept], scales[kept], {})
        count = self.observe(Block(moments.origin[None])).response.shape[1]
        if count == 1 or not isinstance(self.family, Gaussian):
            return Reader(self.observe, features)
        # Each response counts by its precision in least squares.
        left = (predictors.residuals(moments.root[:, -count:]) ** 2).sum(axis=0) / total
        left += 1e-3 * scales[-count:] ** 2
        return Reader(self.observe, features, 1 / np.where(left, left, 1))

    @property
    def is_whole(self) -> bool:
        """Whether the sample has every case."""
        return self.rows.nobs <= SAMPLE_ROWS

    @cached_property
    def rates(self) -> Array | None:
        """How many times likelier than by chance each outcome is to be in the sample."""
        if self.is_whole or not self.family.dispersion:
            return None
        counts = Streamed(self.rows, self.observe).reduce(partial(_outcome_counts, self.family))
        wanted = np.minimum(_RARE / len(counts) * SAMPLE_ROWS, counts)
        return np.asarray(np.maximum(wanted / SAMPLE_ROWS / (counts / counts.sum() + 1e-300), 1))

    @cached_property
    def block(self) -> Block:
        """The sample, in an order that makes any head of it a sample too."""
        rates = None
        if self.rates is not None:
            rates = partial(_rates, self.observe, self.family, self.rates)
        block = sample_rows(self.rows, SAMPLE_ROWS, self.compressed, rates)
        return block.take(_dealt(self._straight(block), self.family)) if self.is_whole else block

    @cached_property
    def _lines(self) -> Observations:
        return self._straight(self.block)

    def columns_of(self, terms: Sequence[Term]) -> Array:
        """The positions of some terms among the straight features."""
        wanted = [column for term in terms for column in term.columns]
        return np.flatnonzero(np.isin(self._straight.features.kept, wanted))

    def _with_curves(self, features: Features, terms: Sequence[Term]) -> Features:
        lines = self._lines
        return features.with_curves(
            self.columns_of(terms).tolist(), lines.values, lines.case_weights
        )

    @cached_property
    def features(self) -> Features:
        """The model's."""
        curved = [term for term in self.terms if term.curved]
        return self._with_curves(self._straight.features, curved)

    @cached_property
    def all_curves(self) -> Features:
        """Those, and then a curve for every other term that can have one."""
        return self._with_curves(self.features, [term for term in self.terms if term.can_bend])

    @cached_property
    def _sample(self) -> Observations:
        return self.reader(self.features)(self.block)

    def sample(self, features: Features) -> Observations:
        own = self.features
        if features.size == own.size and features.curves.keys() == own.curves.keys():
            return self._sample
        return self.reader(features)(self.block) if features.curves else self._lines

    def reader(self, features: Features) -> Reader:
        return replace(self._straight, features=features)

    def every_row(
        self, features: Features, change: Callable[[Observations], Observations] | None = None
    ) -> Source:
        if self.is_whole:
            return self.sample(features) if change is None else change(self.sample(features))
        reader = self.reader(features)
        return Streamed(self.rows, reader if change is None else partial(_changed, reader, change))

    @cached_property
    def metric(self) -> Array:
        """The size of straight coefficients. A factor's is that of its levels' effects about their
        mean, however coded."""
        lines = self._lines.values
        metric = np.zeros((lines.shape[1],) * 2)
        for at in (self.columns_of([term]) for term in self.terms):
            own = lines[:, at]
            keys = (own @ np.cos(np.arange(len(at)))).round(7)  # One for each distinct row.
            levels = own[np.unique(keys, return_index=True)[1]]
            size = own.T @ own / len(own) + 1e-6 * np.eye(len(at))
            if len(levels) <= len(at) + 1:
                levels -= levels.mean(axis=0)
                size += levels.T @ levels
            metric[np.ix_(at, at)] = size
        return metric

    @cached_property
    def prior(self) -> Array:
        """The precision of the weak prior on straight coefficients."""
        p = self._lines.values.shape[1]
        return self.metric / PRIOR**2 if self.family.is_bounded else np.zeros((p, p))


def _changed(
    read: Observe, change: Callable[[Observations], Observations], block: Block
) -> Observations:
    return change(read(block))
