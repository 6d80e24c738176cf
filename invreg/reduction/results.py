"""The results that every reduction shares."""

from invreg.reduction.ares import Ares
from invreg.reduction.basis_choice import BasisChoice
from invreg.reduction.linearity import Linearity
from invreg.reduction.pictures import Pictures
from invreg.reduction.prediction import Prediction
from invreg.reduction.predictor_tests import PredictorTests
from invreg.reduction.report import Report
from invreg.reduction.stability import Stability


class ReductionResults(
    Ares, BasisChoice, Linearity, Pictures, Prediction, PredictorTests, Stability, Report
):
    """The directions that a model found, and the analysis around them.

    Results are read-only, and what is costly is computed on first use.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
    >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> res.nobs, res.transform(shells, d=1).shape
    (200, (200, 1))
    """
