"""The ARES path along the first direction, which joins Bura's method to Seo's."""

from collections.abc import Mapping
from typing import Any

from invreg.core.arrays import Array
from invreg.formula.errors import FormulaError, listing
from invreg.formula.expression import Expression
from invreg.formula.reading import caller_names, read_arrays
from invreg.formula.sample import COMPACT, LocalSample
from invreg.formula.selection import Selection
from invreg.formula.table import Table
from invreg.partial_linear import cuts, terms
from invreg.partial_linear.alignment import on_rows_used
from invreg.partial_linear.model import PartialLinearAV
from invreg.partial_linear.moving import check_lambdas
from invreg.partial_linear.path import AresPath
from invreg.reduction.base import Reduction, direction_labels, project

_PURPOSE = "ares_path"


class Ares(Reduction):
    """The ARES path along the first direction."""

    def ares_path(
        self, lambdas: Any = None, added: Any = None, *, partition: Any = None
    ) -> AresPath:
        """Follow the response's curve along the first direction as left-out terms enter.

        The first reduced predictor plays z in `PartialLinearAV`, and the direction stays fixed. A
        curve that changes shape shows that the reduction was standing in for the added terms.

        The direction came from these same rows, so the path has no p-values, and its intervals,
        which take the direction as known, are too narrow. Nor is it a check for a second
        direction: that is uncorrelated with the first, and leaves the curve still.

        Parameters
        ----------
        lambdas : sequence of float, optional
            Values from 0, without the terms, to 1, with them. The default is 0, 0.01, ..., 1.
        added : str or array_like
            Any right-hand side of terms that are not among the predictors, or their columns.
        partition : int, sequence or dict, optional
            How to cut the reduced predictor, as for `PartialLinearAV`. By default the number of
            subsets is chosen by generalised cross-validation.

        Returns
        -------
        AresPath

        Examples
        --------
        >>> import invreg
        >>> shells = invreg.datasets.simulate_mussels(200, rng=0)
        >>> res = invreg.InverseRegression.from_formula("L + W ~ poly(M, 2)", shells).fit()
        >>> res.ares_path([0, 0.5, 1], added="S", partition=6).levels.shape
        (3, 6)
        """
        lambdas = check_lambdas(lambdas)
        if added is None:
            raise ValueError(
                "ares_path needs terms to add. Name some that the reduction left out, as in "
                "added='w'."
            )
        sample = self.model.with_response(_PURPOSE).local(_PURPOSE)
        z = project(sample, self.subspace, self.subspace.directions(1))[:, 0]
        along = _along(z, sample, _entering(sample, added, caller_names()))
        terms.check_roles(along)
        _, cut = cuts.other_cut(along, partition, {})
        names = [term.name for term in along.sides["added"].terms]
        model = PartialLinearAV._from_state(along, None, names, cut)
        return model.fit().ares_path(lambdas)


def _entering(sample: LocalSample, added: Any, caller: Mapping[str, Any]) -> LocalSample:
    """Return the same rows with the side "added"."""
    if not terms.is_text(added):
        values = on_rows_used(added, "added", sample.table.index, sample.selection.positions)
        return read_arrays({"added": values}, {"added": "w"})
    text = terms.added_text(added)
    sample = sample.rewrite({"added": text}, _PURPOSE, caller).local(_PURPOSE)
    reduced = {frozenset(term.factors) for term in sample.sides["predictors"].terms}
    if both := [t.name for t in sample.sides["added"].terms if frozenset(t.factors) in reduced]:
        raise FormulaError(
            f"{listing(both)} is among the predictors, so it is in the direction already. Add "
            "terms that the reduction left out, or fit it again without this one."
        )
    return sample


def _along(z: Array, sample: LocalSample, entering: LocalSample) -> LocalSample:
    """Gather the response, any groups, the added terms and the reduced predictor `z`."""
    sides: dict[str, Any] = {"response": sample.sides["response"], "added": entering.sides["added"]}
    if "groups" in sample.sides:
        sides["linear"] = sample.sides["groups"]
    columns: dict[str, Any] = {}
    for name, side in sides.items():
        source = entering if name == "added" else sample
        if source.table is not sample.table and (twice := set(side.variables) & set(columns)):
            raise ValueError(f"added has the name of the response, {twice.pop()!r}. Rename it.")
        columns |= {v: source.table.read(v, source.selection.positions) for v in side.variables}
    (name,) = direction_labels(1)
    while name in columns:
        name += "_"
    columns[name], sides[COMPACT] = z, [(Expression.column(name),)]
    table = Table(columns, list(columns), sample.nobs, sample.index)
    return LocalSample.learn(table, Selection(None, sample.weights), sides)
