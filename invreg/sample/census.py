"""How many rows a model uses, how they were collected, and what a summary says of that."""

from collections.abc import Container, Mapping
from functools import cached_property
from typing import Any

from invreg.core.errors import NotAvailable
from invreg.sample.design import CLUSTERS, FEWEST_CLUSTERS, Design
from invreg.sample.response import Response
from invreg.tables.errors import FormulaError
from invreg.tables.selection import WeightSummary

_MANY_INCOMPLETE = 0.1
"""Past this customary share of dropped rows, the summary names the columns that cost them."""

Clustering = tuple[str, str, int]
"""The option that made clusters ("cluster" or "time"), its column, and their number."""


class Census:
    """The part of a sample that needs no rows. Its arguments are those of the saved format.

    `counts` are the cases used, and those dropped as incomplete and by weight.
    """

    def __init__(
        self,
        design: Design,
        counts: tuple[int, int, int],
        weighted: bool,
        nrows: int | None = None,
        whole_weights: bool = False,
        mean_weight: float = 1.0,
        missing_in: Mapping[str, int] | None = None,
        clustering: Clustering | None = None,
        crossing: Clustering | None = None,
    ) -> None:
        self.design, self.sides = design, design.sides
        self.nobs, self.n_missing, self.n_zero_weight = counts
        self.nrows = self.nobs if nrows is None else nrows
        """The number of rows. `nobs` is that of the cases, which is larger if rows are counted."""
        self.weighted = weighted
        """Whether the case weights are unequal."""
        self.mean_weight = mean_weight
        """The mean of the cases' weights as given. The rows' weights have been divided by it."""
        self._missing_in = {} if missing_in is None else missing_in
        self._whole_weights = whole_weights
        self._saved_clusterings = {"cluster": clustering, "crossed": crossing}

    @staticmethod
    def _of_weights(given: WeightSummary) -> dict[str, Any]:
        return {
            "weighted": given.least < given.greatest,
            "whole_weights": given.whole and given.greatest > 1,
            "mean_weight": given.mean,
        }

    def _to_state(self) -> dict[str, Any]:
        # The clusters' labels may be people's names, and serve nothing without the rows.
        return {
            "design": self.design.without(*CLUSTERS),
            "counts": (self.nobs, self.n_missing, self.n_zero_weight),
            "weighted": self.weighted,
            "nrows": self.nrows,
            "whole_weights": self._whole_weights,
            "mean_weight": self.mean_weight,
            "missing_in": dict(self._missing_in),
            "clustering": self.clustering,
            "crossing": self._clustering("crossed"),
        }

    @cached_property
    def response(self) -> Response:
        """The type of the side "response"."""
        return Response.of(self.sides["response"])

    def refuse(self, model: str, but: Container[str] = ()) -> None:
        """Refuse by name the forms of input that only some models take, other than `but`."""
        factors = self.design.factors()
        forms = {
            "s()": (
                any(side.curves for side in self.sides.values()),
                "Write the plain variable, or a basis such as cr(x, df=4); or use",
            ),
            "offset()": (
                any(factor.expression.mark == "offset" for factor in factors),
                "Make it an ordinary term, or use",
            ),
            "Surv(start, stop, event)": (
                any(f.expression.function == "Surv" and f.width == 3 for f in factors),
                "For delayed entry, use",
            ),
        }
        if self.crossing and "two-way clusters" not in but:
            raise NotAvailable(
                f"{model} cannot take {self._two_ways}. Give one column as cluster=."
            )
        for form, (used, advice) in forms.items():
            if used and form not in but:
                raise FormulaError(f"{model} cannot take {form}. {advice} MultiIndexRegression.")

    @property
    def counted(self) -> bool:
        """Whether some rows stand for several cases."""
        return self.nobs != self.nrows

    def _clustering(self, side: str) -> Clustering | None:
        if side not in self.sides:
            return self._saved_clusterings[side]
        (factor,) = self.sides[side].factors
        option = "time" if factor.expression.function == "_periods" else "cluster"
        return option, factor.expression.variables[0], len(factor.levels or ())

    @property
    def clustering(self) -> Clustering | None:
        """The clusters, or the first way of them."""
        return self._clustering("cluster")

    @property
    def crossing(self) -> Clustering | None:
        """The second way, if there is one, with enough clusters to be allowed for."""
        crossing = self._clustering("crossed")
        return crossing if crossing and crossing[2] >= FEWEST_CLUSTERS else None

    @property
    def n_clusters(self) -> int:
        """0 if the rows are independent."""
        return self.clustering[2] if self.clustering else 0

    @property
    def n_crossed(self) -> int:
        """0 unless the clusters are two-way."""
        return self.crossing[2] if self.crossing else 0

    @property
    def fewest_clusters(self) -> int:
        """The number in the way that has fewer, which sets the degrees of freedom."""
        return min(self.n_clusters, self.n_crossed or self.n_clusters)

    @property
    def _two_ways(self) -> str:
        by_time = self.crossing is not None and self.crossing[0] == "time"
        return "cluster= with time=" if by_time else "two-way clusters"

    def require_one_way(self, purpose: str, advice: str) -> None:
        """Refuse to resample two-way clusters, among which no set of units is independent."""
        if self.crossing:
            raise NotAvailable(
                f"{purpose} resamples independent clusters, and cannot allow for {self._two_ways}. "
                + advice
            )

    def facts(self) -> list[tuple[str, str]]:
        """The entries of a summary's heading that count the rows."""
        facts = [
            ("No. Observations", f"{self.nobs:,}"),
            ("Dropped (missing)", f"{self.n_missing:,}"),
        ]
        if self.n_zero_weight:
            facts.append(("Dropped (zero weight)", f"{self.n_zero_weight:,}"))
        if self.counted:
            facts.append(("Counted in", f"{self.nrows:,} rows"))
        for option, name, count in filter(None, [self.clustering, self.crossing]):
            label, link = ("Periods", "along") if option == "time" else ("Clusters", "of")
            label = "Crossed with" if label in dict(facts) else label
            facts.append((label, f"{count:,} {link} {name}"))
        return facts + [("Weights", "unequal")] * self.weighted

    def notes(self, relative_weights: bool = True) -> list[str]:
        """What a summary should say of how the rows were read.

        A model to which the weights' size matters, as that of trials does, has no
        `relative_weights`, and must not advise ``freq_weights=``.
        """
        notes = []
        total = self.nobs + self.n_missing
        if self._missing_in and self.n_missing > _MANY_INCOMPLETE * total:
            worst = sorted(self._missing_in.items(), key=lambda pair: (-pair[1], pair[0]))
            listed = ", ".join(f"'{name}' ({count:,})" for name, count in worst[:3])
            notes.append(
                f"{self.n_missing:,} of {total:,} {'cases' if self.counted else 'rows'} were "
                f"dropped for missing values, {'most often ' * (len(worst) > 3)}in {listed}."
            )
        if relative_weights and self._whole_weights and not self.counted:
            notes.append(
                "The weights are whole numbers, and were read as relative weights of "
                f"{self.nobs:,} cases. If they count cases, pass them as freq_weights=."
            )
        # The periods of one series are few by design, and their levels have been checked.
        option, name, count = self.clustering or ("", "", 0)
        if option == "cluster" and (fewest := self.fewest_clusters) < 30:
            units = "periods" if fewest < count and "time" in self._two_ways else "clusters"
            notes.append(
                f"With {fewest} {units}, tests and intervals are rough. Their levels have been "
                "checked from 30."
            )
        if not self.crossing and (lost := self._clustering("crossed")):
            notes.append(
                f"Only the clusters of '{name}' are allowed for, since '{lost[1]}' has under "
                f"{FEWEST_CLUSTERS} values. For shocks that they all share, enter it as a factor."
            )
        return notes
