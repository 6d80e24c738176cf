"""Tests of dimension, and the choice of one, on any reduction's results."""

from typing import Any, ClassVar

import pandas as pd
from scipy.special import chdtrc

from invreg.core.arrays import Array
from invreg.reduction.base import Reduction


class DimensionInference(Reduction):
    """An estimator supplies `_classical_test` and `_robust_test`."""

    classical_methods: ClassVar[tuple[str, ...]] = ("chi2",)

    def _classical_test(self, method: str) -> tuple[Array, Array]:
        """Return the statistics and their degrees of freedom, for d = 0, 1, ..."""
        raise NotImplementedError

    def _robust_test(self, d: int) -> tuple[float, float, float]:
        """Return the statistic, the degrees of freedom and the p-value."""
        raise NotImplementedError

    def _robust_row(self, d: int) -> tuple[float, ...]:
        rows = self.memo.setdefault("robust", {})
        if d not in rows:
            rows[d] = tuple(map(float, self._robust_test(d)))
        return tuple(rows[d])

    def _robust_pvalue(self, d: int) -> float:
        """The p-value alone, which is all that `dimension` and the summary need."""
        return self._robust_row(d)[2]

    def _test_notes(self) -> list[str]:
        """What the summary should say about the default test on these data."""
        return []

    def _refuse_weights(self, what: str) -> None:
        if self.model.sample.weighted:
            raise ValueError(
                f"{what} is not valid with unequal weights. Use the default test, 'robust'."
            )

    def dimension_test(self, method: str = "robust") -> Any:
        """Test each dimension d against a larger one."""
        if method == "robust":
            rows = [self._robust_row(d) for d in range(len(self.eigenvalues))]
            table = pd.DataFrame(rows, columns=["statistic", "df", "pvalue"])
        elif method in self.classical_methods:
            self._refuse_weights(f"The test {method!r}")
            statistic, df = self._classical_test(method)
            table = pd.DataFrame(
                {"statistic": statistic, "df": df, "pvalue": chdtrc(df, statistic)}
            )
        else:
            raise ValueError(f"method must be one of {('robust', *self.classical_methods)}.")
        return table.rename_axis("d")

    def select_dimension(self, method: str = "robust", alpha: float = 0.05) -> int:
        """Return the first d that a test keeps."""
        most = len(self.eigenvalues)
        if method == "robust":
            pvalues = (self._robust_pvalue(d) for d in range(most))
        else:
            pvalues = (value for value in self.dimension_test(method)["pvalue"])
        return next((d for d, value in enumerate(pvalues) if value > alpha), most)

    @property
    def dimension(self) -> int:
        """The first d that the default test keeps at the 5% level."""
        return self.select_dimension()
