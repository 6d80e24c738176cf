"""The results that the forward model and the inverse methods share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import pandas as pd

from invreg.core.arrays import Array, read_only
from invreg.core.errors import NotAvailable
from invreg.core.saving import Saveable
from invreg.reduction.analysis import (
    ares,
    fit_pictures,
    influence,
    linearity,
    pictures,
    report,
    term_tests,
)
from invreg.reduction.analysis.bootstrap import bootstrap
from invreg.reduction.analysis.power_transform import power_transform
from invreg.reduction.analysis.reduction import Reduction
from invreg.reduction.common.model import ReductionModel
from invreg.reduction.common.subspace import direction_labels, unit_length
from invreg.sample.local import LocalSample
from invreg.sample.new_data import map_rows
from invreg.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class DirectionResults(Saveable, ABC):
    """Directions among the predictors, and the analysis around them."""

    _fit: Reduction

    coordinate_test = term_tests.coordinate_test
    drop1 = term_tests.drop1
    backward_elimination = term_tests.backward_elimination
    bootstrap = bootstrap
    get_influence = influence.get_influence
    linearity_test = linearity.linearity_test
    power_transform = power_transform
    ares_path = ares.ares_path
    plot = fit_pictures.plot
    plot_directions = fit_pictures.plot_directions
    plot_residuals = fit_pictures.plot_residuals
    plot_inverse = pictures.plot_inverse
    plot_scatter_matrix = pictures.plot_scatter_matrix
    plot_eigenvalues = pictures.plot_eigenvalues
    plot_linearity = pictures.plot_linearity

    @property
    def model(self) -> ReductionModel:
        """The model that was fitted."""
        return self._fit.model

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._fit.nobs

    @property
    def eigenvalues(self) -> Array:
        """The strength of each identified direction, on the estimator's own scale."""
        return read_only(self._fit.subspace.eigenvalues)

    @property
    def set_aside(self) -> list[str]:
        """The predictors that are constant, or linear combinations of earlier ones."""
        return report.set_aside(self._fit)

    @property
    def outliers(self) -> pd.Index:
        """The labels of the rows that ``fit(resistant=True)`` set aside."""
        if self._fit.n_outliers is None:
            raise NotAvailable("A plain fit sets no rows aside. Use fit(resistant=True).")
        if self._fit.outliers is None:
            raise NotAvailable("The labels went with the training rows. Fit again to see them.")
        return self._fit.outliers

    @property
    def rank(self) -> int:
        """The estimator's own choice of d, which is the default of `transform` and predictions.

        With a test "robust", it is the first d that that keeps at the 5% level. Those directions
        hold all the signal that the method sees. Predictors curved in each other inflate it.
        """
        return self._fit.rank

    @property
    def dimension(self) -> int:
        """The structural dimension. A d that was given stays as it is.

        It is `rank`, but that a test "confirmed" keeps only what the forward fit needs too.
        """
        return self._fit.dimension

    def directions(self, d: int | None = None, *, standardized: bool = False) -> pd.DataFrame:
        """Return the estimated directions.

        Each has unit length, and its largest standardised coefficient is positive. A predictor
        that was set aside gets zero.

        Parameters
        ----------
        d : int, optional
            How many to return. The default is every direction that the fit identifies.
        standardized : bool, default False
            Give the coefficients of predictors scaled to unit variance, which can be compared
            with each other whatever their units.

        Returns
        -------
        DataFrame
            Predictors × directions.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> res.directions().shape, list(res.directions(1).index)
        ((3, 2), ['L', 'W', 'S'])
        """
        fit, subspace = self._fit, self._fit.subspace
        if d != 0:
            every = min(fit.max_d, subspace.vectors.shape[1])
            d = every if d is None else fit.check_d(d, "directions")
        values = unit_length(fit.vectors(d) * (subspace.scale[:, None] if standardized else 1))
        return pd.DataFrame(values, self.model.predictor_names, direction_labels(d))

    def transform(self, new: Any = None, d: int | None = None) -> pd.DataFrame:
        """Return the reduced predictors: the directions applied to the centred predictors.

        Those of `MultiIndexRegression` are its indices, with their curves, and have variance 1.

        Parameters
        ----------
        new : DataFrame or array_like, optional
            The predictors; the response is not needed. The default is the rows used in the fit.
            On a Dask frame the result is lazy.
        d : int, optional
            How many directions to use. The default is `rank`.

        Returns
        -------
        DataFrame
            A column for each direction, indexed like `new`. An incomplete row gets NaN.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> res.transform(shells[["L", "W", "S"]].tail(3), d=1).index.tolist()
        [197, 198, 199]
        """
        fit = self._fit
        d = fit.check_d(d, "transform")
        return map_rows(fit.sample, new, ["predictors"], fit.reducer(d), direction_labels(d))

    @abstractmethod
    def summary(self) -> Summary: ...

    def remove_data(self) -> None:
        """Let go of the training rows, so that saved results are small and hold none of them.

        `summary`, `directions` and `transform` on new data still work.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> res.remove_data()
        >>> res.transform(shells, d=1).shape
        (200, 1)
        """
        fit = self._without_data()
        vars(self).clear()
        vars(self).update(_fit=fit)

    def _without_data(self) -> Reduction:
        self.summary()  # The fit keeps each figure that this needs of the rows.
        return self._fit.without_data()

    def _to_state(self) -> dict[str, Any]:
        in_memory = isinstance(self._fit.sample, LocalSample)  # Rows on Dask are not saved.
        return {"_fit": self._fit if in_memory else self._without_data()}

    def __repr__(self) -> str:
        n_predictors = len(self.model.predictor_names)
        return f"<{type(self).__name__}: {n_predictors:,} predictors, {self.nobs:,} rows>"
