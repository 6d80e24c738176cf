"""How far the directions can be trusted: the bootstrap, and the influence of single rows."""

from invreg.core.resampling import Seed
from invreg.reduction.analysis.bootstrap import BootstrapResults, bootstrap_directions
from invreg.reduction.analysis.influence import Influence, leave_one_out
from invreg.reduction.analysis.reweighting import FirstMomentReweighting, Reweighting
from invreg.reduction.common.base import Reduction
from invreg.reduction.common.canonical import Canonical


class Stability(Reduction):
    """An estimator that has no `canonical` analysis supplies `_reweighting`."""

    def _reweighting(self, purpose: str) -> Reweighting:
        """Return the fit as a function of its rows' weights."""
        canonical = getattr(self, "canonical", None)
        if not isinstance(canonical, Canonical):
            raise ValueError(
                f"{purpose} is not available for {type(self).__name__}. Use a plain fit(), or "
                "judge this one by cross-validating predict_response()."
            )
        rows = self.model.rows_for(purpose).local(purpose)
        return FirstMomentReweighting(rows, self.subspace, canonical)

    def _check_proper(self, d: int | None, purpose: str) -> int:
        d = self._check_d(d, purpose)
        if d == len(self.subspace.kept):
            raise ValueError(
                f"With d = {d}, the directions span all the predictors whatever the rows, so "
                f"{purpose} has nothing to measure. Use a smaller d or more predictors."
            )
        return d

    def bootstrap(
        self, d: int | None = None, *, n_resamples: int = 999, rng: Seed = None
    ) -> BootstrapResults:
        """Resample the rows, for the directions' standard errors and the subspace's stability.

        Each resample's directions are turned within their own span to lie nearest the estimate,
        so that a change of sign or a rotation does not count as error. Slices and knots stay
        where the fit put them.

        Parameters
        ----------
        d : int, optional
            How many directions. The default is `dimension`.
        n_resamples : int, default 999
            The number of resamples.
        rng : int or numpy.random.Generator, optional
            The source of randomness. The same seed gives the same result.

        Returns
        -------
        BootstrapResults
            With `bse`, `conf_int`, `stability` and `summary`.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> boot = res.bootstrap(d=1, rng=0)
        >>> boot.bse.shape, boot.stability > 0.95
        ((3, 1), True)
        """
        reweighting = self._reweighting("The bootstrap")
        d = self._check_proper(d, "the bootstrap")
        return bootstrap_directions(self, reweighting, d, n_resamples, rng)

    def get_influence(self, d: int | None = None) -> Influence:
        """Measure how far leaving out each row would move the subspace.

        The rows' sums are downdated, so the model is not refitted n times. Slices and knots stay
        where the fit put them.

        Parameters
        ----------
        d : int, optional
            How many directions span the subspace. The default is `dimension`.

        Returns
        -------
        Influence
            With `distance`, `leverage`, `summary_frame` and `plot`.

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> shells.loc[17, "W"] *= 10
        >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
        >>> int(res.get_influence(d=1).distance.idxmax())
        17
        """
        reweighting = self._reweighting("Influence")
        return leave_one_out(self, reweighting, self._check_proper(d, "influence"))
