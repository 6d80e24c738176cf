"""The array type that the package passes around."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def read_only(values: Array) -> Array:
    """Return a view of `values` that cannot be written to."""
    view = values.view()
    view.setflags(write=False)
    return view
