"""Picking responses, predictors and rows out of a sample, for pictures and prediction."""

from collections.abc import Sequence
from typing import Any

from pandas.api.types import is_list_like

from invreg.core.arrays import Array
from invreg.core.columns import Columns
from invreg.core.rows import LocalRows
from invreg.formula.design import Side
from invreg.sample.design import OFFSETS
from invreg.sample.local import LocalSample, Sample
from invreg.sample.new_data import NewRows


def group_codes(sample: LocalSample) -> Array | None:
    """Each row's level of `groups`, if the model has them."""
    return sample.values("groups")[0].values if "groups" in sample.sides else None


def count_groups(sample: Sample) -> int:
    groups = sample.sides.get("groups")
    return 1 if groups is None else len(groups.factors[0].levels or ())


def stratified_rows(sample: LocalSample, columns: Columns) -> LocalRows:
    """Some columns, with the sample's weights and its `groups` as strata."""
    return sample.as_rows(columns, group_codes(sample), n_cells=count_groups(sample))


def predictor_rows(sample: LocalSample) -> LocalRows:
    """The predictors, coded by group."""
    return stratified_rows(sample, sample.columns("predictors"))


def with_groups(
    sample: Sample, side: str, new: Any, groups: Any, **offsets: Any
) -> tuple[Any, list[str]]:
    """Return new rows of a side with their groups and offsets, and the sides to read from them."""
    sides = [name for name in (side, "groups") if name in sample.sides]
    arrays = bool(sample.design.arguments) or "groups" in sample.design.loose
    apart = len(sides) > 1 and arrays and new is not None
    if apart and groups is None:
        raise ValueError("Each group has its own curves. Pass the new rows' groups=.")
    if groups is not None and not apart:
        raise ValueError(
            "groups= is for new rows of a model that was built from arrays with groups. "
            "Leave it out; a formula's groups are read from the new data."
        )
    return NewRows(new, groups=groups, **offsets), sides + [s for s in OFFSETS if s in sample.sides]


def named_columns(side: Side, names: str | Sequence[str], most: int) -> list[int]:
    """The positions of the columns that some names of columns or terms stand for."""
    places = {name: at for at, name in enumerate(side.names)}
    chosen: list[int] = []
    for name in map(str, names if is_list_like(names) else [names]):
        found = [places[name]] if name in places else []
        chosen += found or [at for term in side.find(name) for at in term.columns]
    if not 1 <= len(chosen) <= most:
        raise ValueError(f"This picture takes from 1 to {most} predictors, not {len(chosen):,}.")
    return chosen
