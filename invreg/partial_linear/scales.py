"""The scale on which a curve is shown: the model's own, or the response's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from invreg.core.arrays import Array
from invreg.outcome import checked_means
from invreg.sample.local import Sample
from invreg.smooth.families import Family, Gaussian
from invreg.smooth.hazard import Hazard
from invreg.tables.errors import listing

_INVERSES: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": partial(np.power, 10.0),
    "log1p": np.expm1,
    "sqrt": lambda values: np.square(np.maximum(values, 0)),
    "cbrt": lambda values: np.power(values, 3),
    "arcsinh": np.sinh,
}


def link_name(family: Family) -> str:
    """Return nothing for the identity."""
    if isinstance(family, Hazard):
        return "log hazard"
    name = "Identity" if isinstance(family, Gaussian) else getattr(family, "link_name", "Link")
    return name.lower().removeprefix("identity")


@dataclass(frozen=True, eq=False)
class Scale:
    """Takes the linear predictor to what is shown."""

    label: str
    family: Family | None = None
    """Whose link is inverted."""
    inverse: Callable[[Array], Array] | None = None
    """Of the transformation on the formula's left side."""

    @staticmethod
    def mean_name(sample: Sample, family: Family) -> str:
        factor, name = sample.sides["response"].factors[0], sample.sides["response"].names[0]
        if family.name == "Binomial" and factor.levels:
            return f"P({factor.expression.name} = {factor.levels[1]})"
        if sample.response.kind == "several":
            return f"share of {sample.response.names[0]}"
        return name if isinstance(family, Gaussian) else f"mean of {name}"

    @staticmethod
    def of(sample: Sample, family: Family, scale: str) -> "Scale":
        if scale not in ("link", "response"):
            raise ValueError(f"scale must be 'link' or 'response', not {scale!r}.")
        response = sample.sides["response"]
        name, expression = response.names[0], response.factors[0].expression
        if not isinstance(family, Gaussian):
            mean, link = Scale.mean_name(sample, family), link_name(family)
            linked = f"{link} of {'the ' * (not mean.startswith('P('))}{mean}" if link else name
            if isinstance(family, Hazard):
                linked, mean = "log hazard ratio", "hazard ratio"
            return Scale(linked) if scale == "link" else Scale(mean, family)
        if scale == "link" or expression.code is None:
            return Scale(name)
        tree, function = expression.tree, expression.function or ""
        arguments = [*getattr(tree, "args", ()), *getattr(tree, "keywords", ())]
        own = expression.captured.get(function, np.log)  # a caller's function may share the name
        if function not in _INVERSES or len(arguments) != 1 or not isinstance(own, np.ufunc):
            raise ValueError(
                f"scale='response' can undo {listing(list(_INVERSES), 8)} of one argument, and not "
                f"'{name}'. Transform the columns of band() yourself."
            )
        inner = expression.operands[0].name
        label = inner.removeprefix("I(")[:-1] if inner.startswith("I(") else inner
        return Scale(label, None, _INVERSES[function])

    def __call__(self, values: Array) -> Array:
        if self.family is not None:
            return self.family.mean(values)
        with np.errstate(over="ignore"):
            return values if self.inverse is None else self.inverse(values)

    def band(self, band: Array) -> Array:
        """Carry over columns of estimates, lower edges and upper edges, which may change places."""
        estimate, edges = band[:, 0], self(band[:, 1:])
        estimate = self(estimate) if self.family is None else checked_means(self.family, estimate)
        # An edge past the pole of an inverse link is infinite.
        edges = np.sort(np.where(np.isnan(edges), np.inf, edges), axis=1)
        return np.column_stack([estimate, np.where(np.isnan(estimate)[:, None], np.nan, edges)])
