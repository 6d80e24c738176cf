"""The forward model as a transformer, a regressor and a classifier."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

import invreg
from invreg.core.arrays import Array
from invreg.core.columns import Columns
from invreg.core.rows import LocalRows
from invreg.formula.survival import as_survival
from invreg.forward.problem import MAX_D
from invreg.forward.search import MIN_GAIN
from invreg.reduction.common.rule import Rule
from invreg.reduction.common.target import MAX_COLUMNS
from invreg.sklearn.base import (
    Transformer,
    declared,
    holds_classes,
    is_survival,
    plain_target,
    read_count,
    read_weights,
    validated,
)
from invreg.smooth.observations import RUN, Observations


def _weighing(weights: Any) -> dict[str, Any]:
    """Whole weights count rows, as they do throughout scikit-learn. Others are case weights."""
    return {"weights" if weights is None or (weights % 1).any() else "freq_weights": weights}


def _quietly(model: Any, d: int | None) -> Any:
    """Separation spoils only standard errors, which an estimator does not give."""
    with warnings.catch_warnings(action="ignore", category=PerfectSeparationWarning):
        return model.fit(d)


class MultiIndexRegression(Transformer):
    """The directions of `invreg.MultiIndexRegression`, which puts no condition on the predictors.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of directions. "auto" is the estimated dimension, but at least 1.
    target_type : {"auto", "classes", "numeric"}, default "auto"
        As for `invreg.sklearn.InverseRegression`.
    target, max_d, min_gain
        As for `invreg.MultiIndexRegression`.

    References
    ----------
    Xia, Y., Tong, H., Li, W. K. and Zhu, L.-X. (2002). An adaptive estimation of dimension
    reduction space. Journal of the Royal Statistical Society B 64, 363-410.

    Examples
    --------
    >>> import invreg.sklearn, numpy as np
    >>> X = np.random.default_rng(0).exponential(size=(300, 4))
    >>> invreg.sklearn.MultiIndexRegression().fit(X, np.sin(X[:, 0] - X[:, 2])).n_components_
    1
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        target_type: str = "auto",
        target: str = "distribution",
        max_d: int = MAX_D,
        min_gain: float = MIN_GAIN,
    ) -> None:
        self.n_components, self.target_type = n_components, target_type
        self.target, self.max_d, self.min_gain = target, max_d, min_gain

    def _model(self, x: Any, y: Any, weights: Any) -> Any:
        if holds_classes(y) and y.nunique() <= MAX_COLUMNS:
            y = y.astype("category")
        options: Any = {"target": self.target, "max_d": self.max_d, "min_gain": self.min_gain}
        return invreg.MultiIndexRegression(declared(y), x, **options, **_weighing(weights))

    def _fit(self, model: Any, d: int | None) -> Any:
        if model._is_wide:
            return super()._fit(model, d)
        results = _quietly(model, d)
        return results if results.dimension else _quietly(model, 1)


class _Predictor(BaseEstimator):  # type: ignore[misc]
    """Keeps a fit's rule of prediction, and none of its rows."""

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        curves: Any = True,
        max_d: int = MAX_D,
        min_gain: float = MIN_GAIN,
    ) -> None:
        self.n_components, self.curves = n_components, curves
        self.max_d, self.min_gain = max_d, min_gain

    def _fit(self, x: Any, y: Any, weights: Any) -> Self:
        if hasattr(self, "feature_names_in_"):
            x = pd.DataFrame(x, columns=self.feature_names_in_, copy=False)
        options = {"curves": self.curves, "max_d": self.max_d, "min_gain": self.min_gain}
        model = invreg.MultiIndexRegression(y, x, target="mean", **options, **_weighing(weights))
        results = _quietly(model, read_count(self.n_components))
        self.n_components_, self.components_ = results.dimension, results.directions().to_numpy().T
        self._reading = results._fit.reading()
        return self

    def _apply(self, X: Any, function: Callable[[Rule, Array], Array] = Rule.__call__) -> Array:
        """Apply a function of the rule to the rows, by default for their means or medians."""
        check_is_fitted(self, "components_")
        x = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        blocks = LocalRows(Columns.of(x)).blocks(size=RUN)
        return np.concatenate([function(self._reading.rule, block.values) for block in blocks])


def _log_hazards(rule: Rule, x: Array) -> Array:
    return rule.predictor.eta(rule.read(Observations(x, response=x[:, :0])))[:, 0]


def _concordance(risks: Array, times: Array, events: Array, weights: Array) -> float:
    """Harrell's C: the share of the pairs of known order in which the riskier fails first."""
    agreeing = total = 0.0
    for at in np.flatnonzero(events):
        later = (times > times[at]) | ((times == times[at]) & ~events)
        pairs = weights[at] * weights[later]
        agreeing += pairs @ (1 + np.sign(risks[at] - risks[later])) / 2
        total += pairs.sum()
    return float(agreeing / total) if total else np.nan


class MultiIndexRegressor(RegressorMixin, _Predictor):  # type: ignore[misc]
    """Predict a number by a smooth link on a few combinations of the predictors.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of directions. With "auto" it is estimated.
    curves : bool or list, default True
        The columns that enter the directions through a curve. True is every one that can bend.
    max_d, min_gain
        As for `invreg.MultiIndexRegression`.

    Attributes
    ----------
    components_ : ndarray
        Directions × predictors, each of unit length.
    n_components_ : int

    References
    ----------
    Ichimura, H. (1993). Semiparametric least squares (SLS) and weighted SLS estimation of
    single-index models. Journal of Econometrics 58, 71-120.

    Examples
    --------
    >>> import invreg.sklearn
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> X, y = shells[["L", "W", "S"]], shells["M"]
    >>> invreg.sklearn.MultiIndexRegressor().fit(X, y).predict(X).shape
    (200,)
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to numeric predictors, and numbers or records of an event and a time."""
        x, y = validated(self, X, y, y_numeric=True)
        return self._fit(x, y if is_survival(y) else y.astype(float), read_weights(sample_weight))

    def predict(self, X: Any) -> Array:
        """Return the predicted mean of each row, or its median survival time."""
        centres = self._apply(X)
        return np.asarray(self._reading.target.scaled(centres))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², or for records of survival the concordance of the fitted hazards."""
        if not is_survival(y):
            return float(super().score(X, y, sample_weight))
        risks, records = self._apply(X, _log_hazards), as_survival(y)
        weights = np.ones(len(risks)) if sample_weight is None else read_weights(sample_weight)
        check_consistent_length(risks, y, weights)
        events = np.asarray(records.event, bool)
        return _concordance(risks, np.asarray(records.time, float), events, weights)


class MultiIndexClassifier(ClassifierMixin, _Predictor):  # type: ignore[misc]
    """Predict a class by smooth log odds on a few combinations of the predictors.

    Parameters
    ----------
    n_components, curves, max_d, min_gain
        As for `MultiIndexRegressor`.

    Attributes
    ----------
    classes_, components_ : ndarray
    n_components_ : int

    References
    ----------
    Ichimura, H. (1993). Semiparametric least squares (SLS) and weighted SLS estimation of
    single-index models. Journal of Econometrics 58, 71-120.

    Examples
    --------
    >>> import invreg.sklearn, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> y = np.where(abs(X[:, 0] + X[:, 1]) > 1, "far", "near")
    >>> invreg.sklearn.MultiIndexClassifier().fit(X, y).predict([[2, 1, 0, 0]]).tolist()
    ['far']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to numeric predictors and the labels of classes, with optional case weights."""
        y = plain_target(y)[0]
        x, y = validate_data(self, X, y, dtype=[np.float64, np.float32], ensure_min_samples=2)
        if y.dtype == object and not isinstance(y[0], str):
            y = pd.Series(y).infer_objects().to_numpy()
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = read_weights(sample_weight)
        used = codes[weights > 0] if np.shape(weights) == codes.shape else codes
        if len(used) and used.min() == used.max():
            raise ValueError(
                "y has only one class among the samples with weight. Give two or more."
            )
        return self._fit(x, pd.Categorical(codes), weights)

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probabilities, in the order of `classes_`."""
        centres, target = self._apply(X), self._reading.target
        probabilities = np.zeros((len(centres), len(self.classes_)))
        # A class whose rows all had no weight is not among the levels.
        probabilities[:, list(target.levels or ())] = target.probabilities(centres)
        return probabilities

    def predict(self, X: Any) -> Array:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
