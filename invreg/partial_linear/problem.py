"""A sample and a family, with what all the fits to them share, whatever their basis in z."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from invreg.core.arrays import Array
from invreg.core.cases import group_members
from invreg.core.errors import NotAvailable
from invreg.core.limits import MAX_COLUMNS
from invreg.core.rank import span
from invreg.core.refining import Cells, Sorted
from invreg.core.rows import Rows
from invreg.core.subsets import Subsets
from invreg.core.tally import Ordered
from invreg.outcome import Outcome, follow_up
from invreg.partial_linear import terms
from invreg.partial_linear.fitted import CurveFit
from invreg.partial_linear.knots import Group, Values
from invreg.partial_linear.lines.local import LocalFit, LocalLines, fit_lines
from invreg.sample.local import LocalSample, Sample
from invreg.smooth.absorbed import Absorbed, LevelMeans
from invreg.smooth.design import Design
from invreg.smooth.families import Family, Gaussian
from invreg.smooth.fit import Equations, Fit, fit
from invreg.smooth.hazard import Hazard
from invreg.smooth.likelihood import Likelihood
from invreg.smooth.linear import LinearPredictor
from invreg.smooth.observations import RUN, Observations, Source, Streamed
from invreg.smooth.penalty import Penalty
from invreg.smooth.pieces import Basis, differences
from invreg.smooth.survival import Baseline

T = TypeVar("T")
Solved = Fit[LinearPredictor]

FEWEST_ROWS = 5
"""In a chosen subset, and of each outcome there."""
_FARTHEST = 4
"""A chosen subset's median is within this many half-ranges of the middle of its events."""
_BEND = 5.0
"""A weak prior on the second differences of a spline's coefficients keeps it finite where there
are no events, or no rows that share an absorbed level. This is its standard deviation: on the
link's scale, or in standard deviations of the response. A linear term that follows f takes up
what the prior shrinks away: at 3, that moved a logistic fit's t by 0.3. At 10, the band says
nothing of a stretch with no events."""
_SETTLED = 1e-3
"""The χ² of a step after which a fit has converged."""
_RUNAWAY = 0.05
"""In η, the last step of a coefficient that is running off: a logit's is 1, a probit's 0.2."""
ROUNDING = 1e-12
"""A penalty of this share of the information settles what the rows leave to rounding error, as
they do beside a value of z that lies far from all the others."""
SPANNED = 1e-10
"""What a fit leaves of a sum of squares is rounding error if it is below this share."""


class Problem:
    """Everything here is worked out on first use, and none of it is saved."""

    def __init__(self, sample: Sample, outcome: Outcome) -> None:
        self.sample, self.outcome = sample, outcome
        self.n_groups = len(terms.group_labels(sample)) or 1
        self.n_levels = terms.n_absorbed(sample)
        self.is_least_squares = isinstance(outcome.family, Gaussian)
        self.has_events = outcome.family.is_bounded or bool(outcome.family.nominal_dispersion)

    @property
    def is_plain(self) -> bool:
        """Whether one pass of least squares within the subsets fits the lines."""
        return self.is_least_squares and not self.n_levels

    def plain_rows(self, purpose: str) -> Rows:
        """Return z, the linear terms and the response, for `LocalLines`."""
        return self.sample.rows(partial(terms.plain_rows, self.outcome), purpose)

    @cached_property
    def rows(self) -> Streamed:
        purpose = "The smooth curve, with its coefficients and the robust tests,"
        rows = self.sample.rows(partial(terms.model_rows, self.outcome), purpose)
        return Streamed(rows, self.outcome.observe, run=4 * RUN)

    def family_on(self, rows: Source) -> Family:
        """The outcome's, with any absorbed factor under the weights of these rows."""
        if not self.n_levels:
            return self.outcome.family
        return Absorbed.learn(rows, self.n_levels, self.n_groups)

    @cached_property
    def family(self) -> Family:
        return self.family_on(self.rows)

    @property
    def n_effects(self) -> int:
        """The absorbed levels' free parameters."""
        return self.family.n_parameters if self.n_levels else 0

    def named(self, found: Solved) -> Family:
        """The family as it is reported: the outcome's, with any shape that a fit has estimated."""
        return found.family if self.outcome.family.n_parameters else self.outcome.family

    @staticmethod
    def effects(found: Solved, coefficients: Array) -> Array | None:
        """Those of any absorbed factor's levels, beside some coefficients for a fit's design."""
        means = found.equations.centring
        return means.effects(coefficients) if isinstance(means, LevelMeans) else None

    def likelihood(self, fitted: CurveFit) -> Likelihood:
        eta = fitted.predictor.eta
        family = fitted.family.held().profiled(self.rows, eta)
        return self.outcome.likelihood(eta, family, self.rows, fitted.df_resid)

    def baseline(self, fitted: CurveFit) -> Baseline:
        if not isinstance(self.outcome.family, Hazard):
            raise NotAvailable("predict_survival needs a response of Surv(time, event).")
        size = len(fitted.predictor.coefficients)
        predictor = replace(fitted.predictor, penalty=Penalty(np.zeros((size, size))))
        here = Fit(Equations.at(predictor, self.family, self.rows), np.empty(0), -np.inf)
        return Baseline.of(here, self.rows, follow_up(self.rows, 1))

    @cached_property
    def _z(self) -> Sorted:
        outcome = self.outcome if self.has_events else None
        return self.sample.sorted(partial(_z_cells, self.n_groups, outcome), "Another partition")

    def exactly(self, decide: Callable[[], T]) -> T:
        """Run a function that reads values of `ordered` or `pooled`.

        On Dask those are summaries, and it is run again until it has read only exact values.
        """
        return self._z.exactly(decide)

    @property
    def ordered(self) -> list[Ordered]:
        """The values of z in each group, sorted."""
        return self._z.cells[: self.n_groups]

    @property
    def pooled(self) -> Ordered:
        """The values of z in all the groups, sorted."""
        return self._z.cells[-1 if self.n_groups > 1 else 0]

    def _outcomes(self, group: int) -> list[Ordered]:
        """A group's sorted z of the rows that hold the curve up, and of those that hold it down.

        Those are the rows with an event, and for a binomial response those with a failure.
        """
        return [self._z.cells[group + at * self.n_groups * self.has_events] for at in (1, 2)]

    @cached_property
    def knows_variance(self) -> bool:
        """Whether the mean fixes it, as it does for a response of 0 or 1."""
        family = self.outcome.family
        return bool(family.dispersion) or (family.name == "Binomial" and not self.outcome.of_trials)

    def is_faulty(self, group: int, least: int, subsets: Subsets) -> Array:
        """Which subsets have under `least` rows, or too few of an outcome, or separate the two."""
        faulty, ranges = subsets.counts < least, []
        if not self.has_events:
            return faulty
        for z in self._outcomes(group):
            if not len(z):
                return np.ones(len(subsets), bool)
            starts, stops = z.searchsorted(subsets.lows), z.searchsorted(subsets.highs, "right")
            faulty |= stops - starts < min(least, FEWEST_ROWS)
            ranges.append(z[np.clip([starts, stops - 1], 0, len(z) - 1)])
            if least > 1:  # A level far from all the events would be a steep line's extrapolation.
                low, high = ranges[-1]
                faulty |= abs(2 * subsets.anchors - low - high) > _FARTHEST * (high - low)
        up, down = ranges
        return np.asarray(faulty | subsets.sloped & ((up[1] <= down[0]) | (down[1] <= up[0])))

    def cut(self, breaks: Array, least: int = 0) -> Subsets:
        """Cut each group, and join subsets until each has `least` rows, and enough events."""

        def cut(group: int, ordered: Ordered) -> Subsets:
            subsets = Subsets.at(ordered, breaks)
            return (
                subsets.mended(ordered, partial(self.is_faulty, group, least)) if least else subsets
            )

        return self.exactly(
            lambda: Subsets.joined([cut(*each) for each in enumerate(self.ordered)])
        )

    def lines(self, subsets: Subsets) -> LocalLines:
        """Fit the local lines through every column by least squares, under the case weights."""
        sample = self.sample
        if subsets.lows.min() == subsets.highs.max():
            raise ValueError(f"'{terms.z_name(sample)}' is constant. Cut a variable that varies.")
        if (width := len(terms.column_names(sample))) > min(MAX_COLUMNS, 2 * sample.nobs):
            raise ValueError(
                f"The linear terms have {width:,} columns, for {sample.nobs:,} rows and a limit of "
                f"{MAX_COLUMNS:,}. Use fewer terms, and leave out any that identifies rows."
            )
        lines = fit_lines(self.plain_rows("Fitting"), subsets)
        if np.sqrt(lines.total_squares) <= lines.noise[-1]:
            raise ValueError(
                f"The response '{sample.response.names[0]}' is constant in the rows used. "
                "Use a response that varies."
            )
        return lines

    @cached_property
    def straight(self) -> LocalLines:
        """One line for each group, which gives the columns' means and spreads."""
        return self.lines(self.cut(np.empty(0)))

    @cached_property
    def groups(self) -> list[Group]:
        nobs = self.sample.nobs
        others = len(terms.column_names(self.sample)) + max(self.n_levels - 1, 0)
        values, groups = self.exactly(lambda: list(map(Values.of, self.ordered))), []
        for at, z in enumerate(self.ordered):
            # A rare event carries about as much information as two rows of an even chance.
            size = min(len(z), 2 * min(map(len, self._outcomes(at))))
            groups.append(Group(values[at], max(1, size - others * len(z) / nobs), self.n_groups))
        return groups

    def prior(self, dispersion: float | None = None) -> float:
        """Return the multiple of a spline's roughness that the deviance is charged.

        The `dispersion` is by default that about the mean. It gives the prior the deviance's units.
        """
        family, straight = self.outcome.family, self.straight
        variance = straight.total_squares / straight.nobs
        if not family.is_bounded:
            base = np.array([self._base])
            information = family.slope(base) ** 2 / family.variance(family.mean(base))
            absorbed = bool(self.n_levels) * (dispersion or 0.0) / variance / _BEND**2
            return float(ROUNDING * straight.nobs * information[0] + absorbed)
        if self.knows_variance:
            return 1 / _BEND**2
        trials = self.outcome.mean_weight if self.outcome.of_trials else 1.0
        about_mean = trials * variance / family.variance(straight.origin + straight.mean)[-1]
        most = trials if family.nominal_dispersion else np.inf
        return float(min(dispersion or about_mean, most)) / _BEND**2

    @cached_property
    def _base(self) -> float:
        if self.is_least_squares:
            return float(self.straight.origin[-1])
        return float(self.family.start(self.rows)[0])

    def flat(self, basis: Basis, columns: Sequence[int] | Array, prior: float) -> LinearPredictor:
        """Return the constant from which a fit starts, with the `prior` on its splines."""
        columns, straight = np.asarray(columns, int), self.straight
        penalty = np.pad(prior * basis.roughness, (0, len(columns)))
        for term in terms.curved_terms(self.sample) * self.outcome.family.is_bounded:
            at = np.flatnonzero(np.isin(columns, term.columns[1:]))
            own = columns[at] - term.columns.start
            roughness = differences(len(term.columns) + 1)[np.ix_(own, own)]
            penalty[np.ix_(*[basis.size + at] * 2)] = prior * roughness
        start = LinearPredictor(basis, 1 + columns, np.zeros(len(penalty)), Penalty(penalty))
        start = replace(start, origin=(straight.origin + straight.mean)[columns], base=self._base)
        if not isinstance(self.family, Hazard):
            return start
        # The baseline takes the constant, so the curve gets a mean of 0 over the rows.
        return replace(start, anchor=self.rows.reduce(partial(_function_sums, basis)))

    def solve(self, start: LinearPredictor, near: LinearPredictor | None = None) -> Solved:
        """Fit to a small part of a standard error. `near` is a fit on another basis."""
        return self._solve(start, self.family, near, _SETTLED)

    def solve_exactly(self, start: LinearPredictor, near: LinearPredictor | None = None) -> Solved:
        """Fit to rounding, by Newton's method where the family allows it."""
        family = self.family if self.family.n_parameters else self.family.observed()
        found = self._solve(start, family, near, _SETTLED**3)
        self._check_finite(found)
        return found

    def _solve(
        self, start: LinearPredictor, family: Family, near: LinearPredictor | None, tolerance: float
    ) -> Solved:
        if self.is_least_squares:  # One step is exact.
            return fit(start, family, self.rows, tolerance=np.inf)
        # A step from another basis would not allow for the risk sets' centring.
        near = None if isinstance(family, Hazard) else near
        found = fit(start, family, self.rows, tolerance=tolerance, near=near)
        if not found.decrement < _SETTLED:
            self._check_finite(found)
            raise ValueError(
                f"The {family.name} model does not converge. Check that the terms do not predict "
                "the response perfectly, and that the link cannot carry a mean out of its range; "
                "or use fewer subsets."
            )
        return found

    def _check_finite(self, found: Solved) -> None:
        if not self.outcome.family.is_bounded or not len(
            columns := np.asarray(found.predictor.columns) - 1
        ):
            return
        errors = np.linalg.norm(LocalFit.of(self.straight, columns).whitener[columns], axis=1)
        if (steps := abs(found.step[-len(columns) :]) / errors).max() > _RUNAWAY:
            raise ValueError(
                f"'{terms.column_names(self.sample)[columns[steps.argmax()]]}' predicts the "
                "response perfectly in some rows, as a level with no events does, so its "
                "coefficient would be infinite. Merge or drop those rows, or leave the term out."
            )


def beyond_fit(start: LinearPredictor, found: Solved) -> LinearPredictor:
    """Return a flat predictor for what a fit has left."""
    return replace(start, base=0.0, held=found.estimate)


def is_exact(found: Solved) -> bool:
    """Whether a least-squares fit from a flat start leaves only rounding error."""
    squares = found.equations.squares
    return bool(squares - found.step @ found.equations.score <= SPANNED * squares)


def uncentred(equations: Equations[LinearPredictor]) -> Array:
    """X'WX, before a baseline or an absorbed factor has taken its part."""
    return equations.gram + (0 if equations.centring is None else equations.centring.lost)


def column_lengths(equations: Equations[LinearPredictor]) -> Array:
    return np.asarray(np.sqrt(abs(uncentred(equations).diagonal())))


def square_root(matrix: Array) -> Array:
    """Return the symmetric square root, taking negative eigenvalues for rounding error."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.sqrt(values.clip(0))) @ vectors.T)


def loadings(covariance: Array) -> Array:
    """Return an L with LL' = `covariance`, as exact for its small variances as for its large."""
    scale = np.sqrt(covariance.diagonal().clip(1e-300))[:, None]
    return np.asarray(scale * square_root(np.nan_to_num(covariance / scale / scale.T)))


def beyond(gram: Array, lengths: Array, tested: Array) -> tuple[Array, Array]:
    """Return which `tested` columns of a design add something to the others and to the earlier
    ones, and the map from all the columns to orthonormal ones that span what they add."""
    others = np.setdiff1d(np.arange(len(gram)), tested)
    cross, scale = gram[np.ix_(others, tested)], lengths[tested] + 1e-150
    # The others may be nearly collinear, and then a product with their inverse would be far off.
    units = lengths[others, None] + 1e-150
    own = gram[np.ix_(others, others)] / units / units.T + ROUNDING / 100 * np.eye(len(others))
    on_others = np.linalg.solve(own, cross / units) / units
    left = (gram[np.ix_(tested, tested)] - cross.T @ on_others) / scale / scale[:, None]
    spanned = span(square_root(left), np.full(len(tested), SPANNED**0.5))
    whitener = np.zeros((len(gram), spanned.rank))
    whitener[tested] = spanned.whitener / scale[:, None]
    whitener[others] = -on_others @ whitener[tested]
    return spanned.kept, whitener


def independent_columns(equations: Equations[LinearPredictor]) -> Array:
    """Return the linear columns that add something to the curve and to those before them."""
    predictor, lengths = equations.predictor, column_lengths(equations)
    linear = np.arange(predictor.term.size, len(lengths))
    kept = beyond(equations.gram, lengths, linear)[0]
    return np.asarray(np.asarray(predictor.columns)[kept] - 1)


def _function_sums(basis: Basis, rows: Observations) -> Array:
    design = Design(basis, *basis.pieces.powers(rows.values[:, 0], rows.strata), rows.values[:, :0])
    return np.asarray(design.sums_within(np.zeros(len(rows), np.intp), 1, rows.case_weights)[0])


def _z_cells(n_groups: int, outcome: Outcome | None, sample: LocalSample) -> Cells:
    """Return z in each group; with `outcome`, in its rows of `Problem._outcomes`; and in all."""
    z, counts = terms.z_values(sample), sample.counts
    groups: list[slice | Array] = [slice(None)]
    if n_groups > 1:
        groups = list(group_members(np.asarray(terms.strata(sample)), n_groups))
    cells = list(groups)
    if outcome is not None:
        y, every = terms.events(outcome, sample), np.arange(len(z))
        top = 1 if outcome.family.name == "Binomial" else np.inf
        cells += [every[rows][chosen[rows]] for chosen in (y > 0, y < top) for rows in groups]
    cells += [slice(None)] * (n_groups > 1)
    return [(z[rows], None if counts is None else counts[rows]) for rows in cells]
