"""Box-Cox and Yeo-Johnson powers that bring several variables jointly closest to normal."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import exprel

Array = NDArray[np.float64]

MAX_POWER = 3.0
_FAMILIAR = np.array([-3, -2, -1, -1 / 2, -1 / 3, -1 / 4, 0, 1 / 4, 1 / 3, 1 / 2, 1, 2, 3])
_Z_95 = 1.959963984540054


def yeojohnson(x: ArrayLike, power: float) -> Array:
    """Yeo and Johnson's power transformation, for values of any sign.

    It is ``((1 + x)**power - 1) / power`` where x ≥ 0, and the mirror image of that with
    ``2 - power`` where x < 0. A power of 1 changes nothing.

    Examples
    --------
    >>> from invreg.core.powers import yeojohnson
    >>> yeojohnson([-3, 0, 3], 0.5).round(3)
    array([-4.667,  0.   ,  2.   ])
    """
    values = np.asarray(x, dtype=np.float64)
    logs = np.log1p(np.abs(values))
    exponent = np.where(values < 0, 2 - power, power)
    return np.asarray(np.sign(values) * logs * exprel(exponent * logs))
