"""Which curves ``band`` and ``plot`` show: each group's, a difference of two, or their slopes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from invreg.core.arguments import check_alpha, whole_number
from invreg.core.errors import NotAvailable
from invreg.partial_linear.estimates import NestedFits
from invreg.partial_linear.hypotheses import check_linked
from invreg.partial_linear.scales import Scale
from invreg.partial_linear.spline.bands import Trace
from invreg.partial_linear.terms import factor_name, group_labels, z_name
from invreg.sample.local import Sample
from invreg.tables.errors import listing


@dataclass(frozen=True, eq=False)
class Traces:
    sample: Sample
    each: list[Trace]
    shown: Scale

    @staticmethod
    def of(sample: Sample, fits: NestedFits, scale: str, deriv: Any, contrast: Any) -> "Traces":
        deriv, labels = whole_number(deriv, "deriv", 0, 1), group_labels(sample)
        shown = Scale.of(sample, fits.end.lines.fit.family, scale)
        signs = [{group: 1} for group in range(len(labels) or 1)]
        if (deriv or contrast is not None) and (shown.family or shown.inverse):
            raise ValueError(
                "deriv= and contrast= are on the link's scale, so leave scale= out. Under a log or "
                "logit link, the exponential of a contrast is a ratio of rates or of odds."
            )
        if contrast is not None:
            if not labels:
                raise NotAvailable("contrast= compares the curves of two groups. Name them by by=.")
            pair = list(contrast) if isinstance(contrast, list | tuple) else []
            if len(pair) != 2 or pair[0] == pair[1] or any(own not in labels for own in pair):
                raise ValueError(
                    f"contrast must be two of the levels {listing(labels)}, as in "
                    f"contrast={(labels[1], labels[0])!r}, and not {contrast!r}."
                )
            if not deriv:
                check_linked(sample, fits, "Compare their slopes, with deriv=1.")
            signs = [{labels.index(pair[0]): 1, labels.index(pair[1]): -1}]
            shown = Scale(f"{shown.label}: {pair[0]} less {pair[1]}")
        if deriv:
            shown = Scale(f"slope of {shown.label}")
        return Traces(sample, [Trace(fits.end.spline.fitted(), own, deriv) for own in signs], shown)

    def frame(self, alpha: float, at: Any) -> pd.DataFrame:
        """Return the bands at some values of z, or on their own grids, labelled."""
        check_alpha(alpha)
        name = z_name(self.sample)
        if at is not None:
            try:
                at = np.array(at, dtype=float, ndmin=1)
            except (TypeError, ValueError):
                at = np.empty(0)
            if at.ndim > 1 or not len(at) or not np.isfinite(at).all():
                raise ValueError(f"at must be one or more finite values of {name}.")
        grids = [trace.grid() if at is None else at for trace in self.each]
        band = np.vstack([trace.band(z, alpha) for trace, z in zip(self.each, grids, strict=True)])
        index = pd.Index(np.concatenate(grids), name=name)
        if len(self.each) > 1:
            labels = [
                own for own, z in zip(group_labels(self.sample), grids, strict=True) for _ in z
            ]
            index = pd.MultiIndex.from_arrays(
                [pd.Index(labels, name=factor_name(self.sample, "groups")), index]
            )
        return pd.DataFrame(self.shown.band(band), index, ["estimate", "lower", "upper"])
