"""The results that every reduction shares."""

from invreg.reduction.analysis.ares import Ares
from invreg.reduction.analysis.basis_choice import BasisChoice
from invreg.reduction.analysis.linearity import Linearity
from invreg.reduction.analysis.pictures import Pictures
from invreg.reduction.analysis.prediction import Prediction
from invreg.reduction.analysis.predictor_tests import PredictorTests
from invreg.reduction.analysis.report import Report
from invreg.reduction.analysis.stability import Stability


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
