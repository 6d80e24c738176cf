"""The keywords that the models share, declared and described once."""

import inspect
from collections.abc import Callable
from string import Template
from typing import Any, TypedDict


class Sampling(TypedDict, total=False):
    """The keywords by which every constructor is told how the rows were collected."""

    weights: Any
    freq_weights: Any
    cluster: Any
    time: Any
    missing: str


_DEFAULTS = dict.fromkeys(Sampling.__annotations__) | {"missing": "drop"}

_PARAMETERS = {
    "sampling": """weights : array_like, optional
        Case weights. Their scale does not matter, and a zero drops the row.
    freq_weights : array_like, optional
        How many cases each row stands for. The results are those of the repeated rows.
    cluster : array_like, optional
        Labels of clusters, such as schools, whose rows need not be independent.
    time : array_like, optional
        The times of rows that form a series, which may then be serially dependent.
    missing : {"drop", "raise"}, default "drop"
        What to do with incomplete rows.""",
    "slicing": """slicing : {"quantile", "arc"}, default "quantile"
        Cut by average ranks, or by the rule of Arc and R's ``dr.slices.arc``.
    groups : array_like, optional
        A factor, or several, to condition on. The directions are shared, and each level is sliced
        on its own, and compared with its own mean and covariance.""",
    "table": """data : DataFrame
            A pandas, Polars, Arrow or Dask table.
        subset : array_like, optional
            A mask, or index labels, of the rows to use.""",
    "columns": """weights, freq_weights, cluster, time, missing
            As for the class. Any option with a value for each row may name a column.
        eval_env : int or dict, default 0
            Where the formula's other names are found: so many frames above the caller.""",
}


def spell_out(model: type) -> None:
    """Have `help` show the shared keywords: in signatures, and for each ``$name`` in docstrings."""
    own: list[Callable[..., Any]] = [
        getattr(member, "__func__", member)
        for name, member in vars(model).items()
        if name in ("__init__", "from_formula")
    ]
    for each in (model, *own):
        each.__doc__ = each.__doc__ and Template(each.__doc__).safe_substitute(_PARAMETERS)
    for function in own:
        signature = inspect.signature(function)
        parameters = dict(signature.parameters)
        if parameters.pop("sampling", None):
            only = inspect.Parameter.KEYWORD_ONLY
            shared = (inspect.Parameter(name, only, default=v) for name, v in _DEFAULTS.items())
            vars(function)["__signature__"] = signature.replace(
                parameters=[*parameters.values(), *shared]
            )


def checked(model: type, sampling: Sampling) -> dict[str, Any]:
    """Refuse an unknown keyword, as Python would."""
    for name in sampling.keys() - _DEFAULTS.keys():
        raise TypeError(f"{model.__name__} got an unexpected keyword argument {name!r}")
    return dict(sampling)
