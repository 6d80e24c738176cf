"""The inverse reductions as transformers."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from patsy.builtins import C
from sklearn.utils.validation import check_random_state

import invreg
from invreg.core.arguments import whole_number
from invreg.core.limits import MAX_DEGREE
from invreg.sklearn.base import USUAL_CLASS, Transformer, declared, holds_classes, is_survival


def _fit_penalized(model: Any, d: int | None, penalty: str, random_state: Any) -> Any:
    if not isinstance(random_state, Integral | np.random.Generator):
        random_state = check_random_state(random_state).randint(2**31 - 1)
    return model.fit_regularized(d, penalty=penalty, rng=random_state)


class InverseRegression(Transformer):
    """Parametric inverse regression on a polynomial in y, or on its classes.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of directions. "auto" is the estimated dimension, but at least 1.
    target_type : {"auto", "classes", "numeric"}, default "auto"
        What y holds. "auto" takes text, booleans, categoricals and integers that look like labels
        as classes.
    degree : int, default 3
        The degree of the polynomial. Classes get an indicator each.
    structure : {"unstructured", "diagonal", "isotropic"}, default "unstructured"
        The errors' covariance. The last two allow more predictors than rows.
    penalty : {"lasso", "ridge"}, optional
        Use ``fit_regularized``, which allows more predictors than rows.
    random_state : int or RandomState, optional
        The source of the folds that choose the penalty's weight, and an "auto" `n_components`.

    Attributes
    ----------
    components_ : ndarray
        Directions × predictors, each of unit length.
    n_components_ : int
    mean_, eigenvalues_ : ndarray

    References
    ----------
    Bura, E. and Cook, R. D. (2001). Estimating the structural dimension of regressions via
    parametric inverse regression. *Journal of the Royal Statistical Society B* 63, 393-410.

    Examples
    --------
    >>> import invreg.sklearn
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> reduce = invreg.sklearn.InverseRegression(n_components=2, degree=2)
    >>> reduce.fit_transform(shells[["L", "W", "S"]], shells["M"]).shape
    (200, 2)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        target_type: str = "auto",
        degree: int = 3,
        structure: str = "unstructured",
        penalty: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components, self.degree, self.structure = n_components, degree, structure
        self.target_type, self.penalty, self.random_state = target_type, penalty, random_state

    def _model(self, x: Any, y: Any, weights: Any) -> Any:
        degree = whole_number(self.degree, "degree", 1, MAX_DEGREE)
        # A polynomial through so few values would be their indicators.
        classes = holds_classes(y) or (not is_survival(y) and y.nunique() <= degree + 1)
        basis = C(y) if classes else invreg.poly(y, degree)
        return invreg.InverseRegression(x, basis, response=declared(y), weights=weights)

    def _fit(self, model: Any, d: int | None) -> Any:
        if self.structure != "unstructured":
            if self.penalty is not None:
                raise ValueError("Give either a structure or a penalty: they are different fits.")
            return model.fit(self.structure, d)
        if self.penalty is None:
            return super()._fit(model, d)
        return _fit_penalized(model, d, self.penalty, self.random_state)


class _Sliced(Transformer):
    _estimator: ClassVar[Any]

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        target_type: str = "auto",
        n_slices: int | None = None,
        slicing: str = "quantile",
    ) -> None:
        self.n_components, self.n_slices, self.slicing = n_components, n_slices, slicing
        self.target_type = target_type

    def _model(self, x: Any, y: Any, weights: Any) -> Any:
        least = USUAL_CLASS if self._estimator._needs_group_covariances else 1
        if self.n_slices is None and holds_classes(y, least):
            y = y.astype("category")
        y = declared(y)
        return self._estimator(y, x, n_slices=self.n_slices, slicing=self.slicing, weights=weights)


class SlicedInverseRegression(_Sliced):
    """Sliced inverse regression.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of directions. "auto" is the estimated dimension, but at least 1.
    target_type : {"auto", "classes", "numeric"}, default "auto"
        As for `invreg.sklearn.InverseRegression`.
    n_slices, slicing
        As for `invreg.SlicedInverseRegression`.
    penalty : {"lasso", "ridge"}, optional
        Use ``fit_regularized``, which allows more predictors than rows.
    random_state : int or RandomState, optional
        The source of the folds that choose the penalty's weight, and an "auto" `n_components`.

    Attributes
    ----------
    components_ : ndarray
        Directions × predictors, each of unit length.
    n_components_ : int
    mean_, eigenvalues_ : ndarray

    References
    ----------
    Li, K.-C. (1991). Sliced inverse regression for dimension reduction. *Journal of the American
    Statistical Association* 86, 316-342.

    Examples
    --------
    >>> import invreg.sklearn
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> reduce = invreg.sklearn.SlicedInverseRegression(1).set_output(transform="pandas")
    >>> reduce.fit_transform(shells[["L", "W", "S"]], shells["M"]).columns.tolist()
    ['slicedinverseregression0']
    """

    _estimator = invreg.SlicedInverseRegression

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        target_type: str = "auto",
        n_slices: int | None = None,
        slicing: str = "quantile",
        penalty: str | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(n_components, target_type=target_type, n_slices=n_slices, slicing=slicing)
        self.penalty, self.random_state = penalty, random_state

    def _fit(self, model: Any, d: int | None) -> Any:
        if self.penalty is None:
            return super()._fit(model, d)
        return _fit_penalized(model, d, self.penalty, self.random_state)


class SlicedAverageVariance(_Sliced):
    """Sliced average variance estimation.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of directions. "auto" is the estimated dimension, but at least 1.
    target_type : {"auto", "classes", "numeric"}, default "auto"
        As for `invreg.sklearn.InverseRegression`.
    n_slices, slicing
        As for `invreg.SlicedAverageVariance`.

    References
    ----------
    Cook, R. D. and Weisberg, S. (1991). Comment on "Sliced inverse regression for dimension
    reduction". *Journal of the American Statistical Association* 86, 328-332.

    Examples
    --------
    >>> import invreg.sklearn, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> save = invreg.sklearn.SlicedAverageVariance(1).fit(X, X[:, 2] ** 2)
    >>> int(np.abs(save.components_).argmax())
    2
    """

    _estimator = invreg.SlicedAverageVariance


class DirectionalRegression(_Sliced):
    """Directional regression.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of directions. "auto" is the estimated dimension, but at least 1.
    target_type : {"auto", "classes", "numeric"}, default "auto"
        As for `invreg.sklearn.InverseRegression`.
    n_slices, slicing
        As for `invreg.DirectionalRegression`.

    References
    ----------
    Li, B. and Wang, S. (2007). On directional regression for dimension reduction. *Journal of the
    American Statistical Association* 102, 997-1008.

    Examples
    --------
    >>> import invreg.sklearn, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> invreg.sklearn.DirectionalRegression().fit(X, X[:, 0] + X[:, 2] ** 2).n_components_
    2
    """

    _estimator = invreg.DirectionalRegression


class PrincipalHessianDirections(Transformer):
    """Principal Hessian directions, for a numeric response.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of directions. "auto" is the estimated dimension, but at least 1.
    residuals : bool, default True
        As for `invreg.PrincipalHessianDirections`.

    References
    ----------
    Li, K.-C. (1992). On principal Hessian directions for data visualization and dimension
    reduction: another application of Stein's lemma. *Journal of the American Statistical
    Association* 87, 1025-1039.

    Examples
    --------
    >>> import invreg.sklearn, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> invreg.sklearn.PrincipalHessianDirections().fit(X, X[:, 0] * X[:, 1]).n_components_
    2
    """

    def __init__(self, n_components: int | str = "auto", *, residuals: bool = True) -> None:
        self.n_components, self.residuals = n_components, residuals

    def _model(self, x: Any, y: Any, weights: Any) -> Any:
        return invreg.PrincipalHessianDirections(y, x, residuals=self.residuals, weights=weights)
