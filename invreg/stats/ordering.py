"""Ordering rows by their values, so that their positions never matter."""

import numpy as np

from invreg.core.arrays import Array


def value_order(*columns: Array | None) -> Array:
    """Return the positions that sort rows by the first column, its ties by the next, and so on.

    Values within 1e-9 of a column's range are tied, so that units and rounding decide nothing.
    The columns must be finite. Any that is None is skipped.
    """
    present = [column for column in columns if column is not None]
    order = np.arange(len(present[0]))
    tied, runs = order.copy(), np.zeros(len(order), np.intp)
    for column in present:
        if not len(tied):
            break
        values = np.asarray(column[order[tied]], dtype=float)
        by_value = np.argsort(values)
        by_value = by_value[np.argsort(runs[by_value], kind="stable")]
        order[tied] = order[tied[by_value]]
        tolerance = 1e-9 * (float(column.max()) - float(column.min()))
        apart = (np.diff(runs) > 0) | (np.diff(values[by_value]) > tolerance)
        starts = np.concatenate([[True], apart, [True]])
        still = ~(starts[:-1] & starts[1:])
        tied, runs = tied[still], starts[:-1].cumsum()[still]
    return order
