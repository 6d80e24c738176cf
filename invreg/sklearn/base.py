"""What the transformers share: reading X and y, and projecting."""

from typing import Any, Self

import numpy as np
import pandas as pd
from patsy.builtins import C
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import assert_all_finite, check_array, check_is_fitted, validate_data

import invreg
from invreg.core.arguments import is_integer
from invreg.core.arrays import Array
from invreg.core.columns import Columns
from invreg.core.errors import ExactFitError
from invreg.core.rows import LocalRows
from invreg.formula.survival import as_survival
from invreg.reduction.common.canonical import canonical_analysis
from invreg.reduction.common.subspace import Subspace

_TARGET_TYPES = ("auto", "classes", "numeric")
_FEW_VALUES, _MOST_CODES = 20, 1_000
"""The most distinct integers that are read as labels: any, or a run that starts at 0 or 1."""
USUAL_CLASS = 5
"""Integers are labels only if the median one occurs this often."""


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps a fit's directions, and none of its rows. A subclass supplies `_model`."""

    n_components: int | str
    target_type = "auto"

    def _model(self, x: Any, y: Any, weights: Any) -> Any:
        raise NotImplementedError

    def _fit(self, model: Any, d: int | None) -> Any:
        if model._is_wide:
            raise ValueError(
                f"{len(model.predictor_names):,} features are too many for a full covariance "
                f"matrix from {model.sample.nobs:,} samples. Select fewer in an earlier step; or "
                "give InverseRegression or SlicedInverseRegression penalty='lasso'; or give "
                "InverseRegression structure='diagonal'."
            )
        return model.fit()

    def _reduce(self, x: Any, y: Any, weights: Any, d: int | None) -> tuple[Subspace, int]:
        """Return the directions, and how many of them to keep."""
        model = self._model(x, y, weights)
        try:
            results = self._fit(model, d)
        except ExactFitError:
            # No test applies, but a direction that gives y exactly is just what a pipeline wants.
            if isinstance(model, invreg.PrincipalHessianDirections):
                model = invreg.InverseRegression(x, y, weights=weights)
            odds = isinstance(model, invreg.InverseRegression)
            with np.errstate(divide="ignore"):
                subspace, _ = canonical_analysis(model, odds, allow_exact=True)
            return subspace, d or len(subspace.eigenvalues)
        return results._fit.subspace, d or max(results.rank, 1)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Estimate the directions.

        Parameters
        ----------
        X : array_like
            The predictors: numbers, with none missing.
        y : array_like
            The response: numbers, the labels of classes, or records of an event and a time.
        sample_weight : array_like, optional
            Case weights, with none missing. Their scale does not matter, and a zero drops the row.

        Returns
        -------
        self

        Examples
        --------
        >>> import invreg.sklearn
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> sir = invreg.sklearn.SlicedInverseRegression(1).fit(shells[["L", "W"]], shells["M"])
        >>> sir.components_.shape
        (1, 2)
        """
        d = read_count(self.n_components)
        if self.target_type not in _TARGET_TYPES:
            raise ValueError(
                f"target_type must be 'auto', 'classes' or 'numeric', not {self.target_type!r}."
            )
        y, categorical = plain_target(y)
        x, y = validated(self, X, y)
        if hasattr(self, "feature_names_in_"):
            x = pd.DataFrame(x, columns=self.feature_names_in_, copy=False)
        y = y if is_survival(y) else self._read_target(pd.Series(y).infer_objects(), categorical)
        subspace, d = self._reduce(x, y, read_weights(sample_weight), d)
        if d > (most := len(subspace.eigenvalues)):
            limit = ": the limit is the degree, or the slices or classes less one"
            raise ValueError(
                f"n_components={d} is more than the {most} that this fit identifies from "
                f"{self.n_features_in_} feature(s){limit * (most < len(subspace.kept))}. Use fewer."
            )
        self.n_components_ = self._n_features_out = int(d)
        self.components_ = subspace.directions(self.n_components_).T
        self.mean_ = subspace.origin + subspace.mean
        self.eigenvalues_ = subspace.eigenvalues
        return self

    def _read_target(self, y: pd.Series, categorical: bool) -> pd.Series:
        if y.dtype.kind == "f":  # scikit-learn does not look for infinities among objects
            assert_all_finite(y, input_name="y")
        elif y.dtype.kind in "mM" and not (categorical or self.target_type == "classes"):
            raise ValueError("y holds dates or durations. Convert it to numbers, such as days.")
        if self.target_type == "numeric":
            if y.dtype.kind not in "biuf":
                raise ValueError(
                    "target_type='numeric', but y holds labels. Convert it to numbers."
                )
            return y.astype(float)
        labels = self.target_type == "classes" or categorical or y.dtype.kind not in "iuf"
        return y.astype("category") if labels else y

    def transform(self, X: Any) -> "Array | pd.DataFrame":
        """Return the reduced predictors, ``(X - mean_) @ components_.T``.

        Parameters
        ----------
        X : array_like
            The predictors.

        Returns
        -------
        ndarray
            Rows × `n_components_`, or a DataFrame after ``set_output``.

        Examples
        --------
        >>> import invreg.sklearn
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> sir = invreg.sklearn.SlicedInverseRegression(1).fit(shells[["L", "W"]], shells["M"])
        >>> sir.transform(shells[["L", "W"]]).shape
        (200, 1)
        """
        check_is_fitted(self, "components_")
        x = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        rows = LocalRows(Columns.of(x))
        return rows.stack(lambda block: block.values @ self.components_.T, self.mean_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def read_count(n_components: Any) -> int | None:
    """Return the number of directions, or None for "auto"."""
    if isinstance(n_components, str) and n_components == "auto":
        return None
    if not is_integer(n_components) or int(n_components) < 1:
        raise ValueError(
            f"n_components must be 'auto' or a positive integer, not {n_components!r}."
        )
    return int(n_components)


def read_weights(weights: Any) -> Any:
    if weights is None:
        return None
    return check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")


def plain_target(y: Any) -> tuple[Any, bool]:
    """Return y as an array, and whether its type declares classes.

    scikit-learn would turn nullable and Arrow integers into floats, which are never labels.
    """
    if isinstance(y, pd.DataFrame | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        table = pd.DataFrame(y)
        if table.isna().any(axis=None):
            raise ValueError("Input y contains NaN or missing values. Drop those samples.")
        if table.shape[1] == 1:
            column = table.iloc[:, 0]
            values = column.to_numpy(None if isinstance(column.dtype, np.dtype) else object)
            is_factor = column.dtype.name.startswith(("category", "dictionary"))
            return values.reshape(y.shape), is_factor
    return y, False


def is_survival(y: Any) -> bool:
    """Whether y is scikit-survival's records, which the models read as `invreg.Surv`."""
    return as_survival(y) is not y


def validated(estimator: Any, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
    """Apply scikit-learn's checks of a fit's data. Of records, it checks the times."""
    options |= {"dtype": [np.float64, np.float32], "ensure_min_samples": 2}
    if is_survival(y):
        return validate_data(estimator, X, as_survival(y).time, **options)[0], y
    x, y = validate_data(estimator, X, y, **options)
    return x, y


def declared(y: Any) -> Any:
    """Take classes as they are, whatever their labels look like."""
    return C(y) if isinstance(y.dtype, pd.CategoricalDtype) else y


def holds_classes(y: Any, least: int = 1) -> bool:
    """Whether y is labels. Integers can be only if each occurs `least` times.

    Ordering labels gives wrong directions, while a class for each count only loses some
    precision. So a few integers are labels, as are many that are numbered like an encoder's.
    """
    if y.dtype.kind not in "iu":
        return bool(y.dtype.kind not in "fV")
    counts = y.value_counts()
    numbered = y.min() in (0, 1) and y.max() - y.min() + 1 == len(counts)
    few = len(counts) <= (_MOST_CODES if numbered else _FEW_VALUES)
    return bool(few and counts.median() >= USUAL_CLASS and counts.min() >= least)
