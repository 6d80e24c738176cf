"""The rules of ``predict_response`` in formats 1 and 2: splines, and corrected discriminants."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from invreg.core.arrays import Array
from invreg.core.saving import migrates, saved
from invreg.outcome import Outcome
from invreg.reduction.common.target import Target
from invreg.reduction.inverse.prediction import Discriminant, ResponseModel
from invreg.smooth.families import Gaussian


@saved("older numbers")
class Numbers(SimpleNamespace):
    """The fields of an older class, which can be saved again as they are."""

    def _to_state(self) -> dict[str, Any]:
        return vars(self)


for _tag in ("spline", "classifier", "response fit"):
    migrates(_tag, until=2)(Numbers)
migrates("elliptical classes", until=2)(Discriminant)


def distances(points: Array, centres: Array) -> Array:
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(points, centres))


def _probabilities(classifier: Numbers, points: Array) -> Array:
    """A t density for each class, times (observed + ½) / (expected + ½) counts nearby."""
    shares = classifier.start(points)
    if classifier.bandwidth is not None:
        scaled = distances(points, classifier.centers) / classifier.bandwidth
        kernel = np.exp(np.maximum(-(scaled**2) / 2, -100))
        shares *= (kernel @ classifier.observed + 0.5) / (kernel @ classifier.expected + 0.5)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


@saved("older group fit")
@dataclass(frozen=True, eq=False)
class _GroupFit:
    """It stands for a `GroupFit`."""

    fit: Numbers
    n_classes: int
    logarithmic: bool

    def __call__(self, points: Array) -> Array:
        own, points = self.fit.smoother, (points - self.fit.mean) / self.fit.scale
        if self.n_classes:
            means = np.zeros((len(points), self.n_classes))
            means[:, self.fit.columns] = _probabilities(own, points)
            return means[:, 1:] if self.n_classes == 2 else means
        bends = distances(points, own.centers) ** 3 @ own.loadings
        means = own.intercepts + points @ own.slopes + bends
        return np.asarray(np.exp(means.clip(-300, 300)) if self.logarithmic else means)

    def without_lone_rows(self) -> Self | None:
        own = self.fit.smoother
        if not self.n_classes:
            return self if len(own.centers) > 1 or own.slopes.any() else None
        kept = np.delete(np.arange(len(own.start.means)), getattr(own, "lone", ()))
        start = Discriminant(*(values[kept] for values in vars(own.start).values()))
        counts = {"observed": own.observed[:, kept], "expected": own.expected[:, kept]}
        own = Numbers(**vars(own) | counts | {"start": start, "lone": ()})
        fit = Numbers(**vars(self.fit) | {"smoother": own, "columns": self.fit.columns[kept]})
        return replace(self, fit=fit) if len(kept) else None


@migrates("response model", until=2)
def _response_model(
    d: int, names: Any, levels: Any, categorical: bool, fits: Any, logarithmic: bool = False
) -> ResponseModel:
    own: Any = {at: _GroupFit(fit, len(levels or ()), logarithmic) for at, fit in fits.items()}
    return ResponseModel(Target(Outcome(Gaussian()), tuple(names), levels, categorical), own)
