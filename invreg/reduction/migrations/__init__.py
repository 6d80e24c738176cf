"""Readers of results saved in formats 1 and 2. Nothing else imports from here.

`averages` and `smoothers` are frozen: they evaluate the numbers that those releases fitted.
"""

from invreg.reduction.migrations import forward, inverse, smoothers

__all__ = ["forward", "inverse", "smoothers"]
