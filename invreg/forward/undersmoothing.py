"""The fit that bands are centred on, which is less smooth than the one that predicts best.

That one flattens its bends, and leaves out those that the rows hardly show. Its own errors then say
nothing of what it has missed.
"""

from dataclasses import replace

import numpy as np

from invreg.core.arrays import Array
from invreg.forward.features import MOST_BENDS
from invreg.forward.index import IndexPredictor
from invreg.forward.inference import infer, pruned
from invreg.forward.solution import Solution
from invreg.smooth.covariance import Covariance
from invreg.smooth.fit import Equations, Fit
from invreg.smooth.smooths import smooth_over

_LOOSER = 10
"""Each penalty is so many times weaker."""
_FIRMEST = 0.01
"""And at most this share of the information on its smoothest bend, to leave 3 or 4 df."""


def undersmoothed(solution: Solution) -> tuple[IndexPredictor, Array, Covariance]:
    """Return the fit with all its bends, one step to the looser fit, and that one's covariance."""
    found, sample, data = solution.fit, solution.search.rows, solution.data
    own, strengths = found.estimate.released(), found.strengths
    if own.d == 1 and not len(own.smooth.roughness):
        count = min(MOST_BENDS, len(sample) // (4 * own.links.shape[1]))
        smooth = smooth_over(own.indices(sample), sample.case_weights, count)
        links = np.pad(own.links, [(0, 0), (0, 0), (0, len(smooth.roughness))])
        own = replace(own, smooth=smooth, links=links)
        strengths = np.append(np.full(len(own.penalty.blocks) - len(strengths), np.inf), strengths)
    own = replace(own, smooth=replace(own.smooth, reach=solution.model.mean.smooth.reach))
    rows = data.every_row(data.features)
    equations = Equations.at(own, found.family, rows)
    firmest = [
        (equations.gram.diagonal()[b.positions] / b.roughness).max() for b in own.penalty.blocks
    ]
    loose = Fit(equations, np.minimum(strengths / _LOOSER, _FIRMEST * np.array(firmest)))
    predictor, positions = pruned(loose)
    covariance = infer(loose, data.features, rows, []).covariance
    return predictor, (own.tangent @ loose.step)[positions], covariance
