"""Figures that cost a pass over the rows, and so wait until they are needed."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, Generic, TypeVar

from invreg.core.errors import NotAvailable
from invreg.core.saving import saved

T = TypeVar("T")
Holder = TypeVar("Holder", bound=Any)


@saved("later")
class Later(Generic[T]):
    """A value that is computed once: when it is first asked for, or else when it is saved.

    An `optional` one is saved only if it has been asked for, and otherwise comes back `is_lost`.
    """

    def __init__(self, compute: Callable[[], T] | None, optional: bool = False) -> None:
        self._compute, self._optional = compute, optional
        self._value: T | None = None
        self._refusal: str | None = None

    @staticmethod
    def known(value: T) -> "Later[T]":
        return Later._from_state(value, None)

    @staticmethod
    def refused(reason: str) -> "Later[Any]":
        return Later._from_state(None, reason)

    @property
    def is_lost(self) -> bool:
        return self._compute is None and self._value is None and self._refusal is None

    def __call__(self) -> T:
        if self._compute is not None:
            self._value, self._compute = self._compute(), None
        if self._value is None:
            raise NotAvailable(self._refusal)
        return self._value

    def settled(self, change: Callable[[T], T] | None = None) -> "Later[T]":
        """Return the value, or else the reason why there is none, with no hold on the rows."""
        if self.is_lost or (self._optional and self._compute is not None):
            return Later(None)
        try:
            return Later.known(self() if change is None else change(self()))
        except ValueError as error:
            return Later.refused(str(error))

    def _to_state(self) -> dict[str, Any]:
        settled = self.settled()
        return {"value": settled._value, "refusal": settled._refusal}

    @staticmethod
    def _from_state(value: Any, refusal: str | None) -> "Later[Any]":
        later: Later[Any] = Later(None)
        later._value, later._refusal = value, refusal
        return later


def settled(holder: Holder) -> Holder:
    """Return a dataclass with each of its fields that is a `Later` settled."""
    own = {each.name: getattr(holder, each.name) for each in fields(holder)}
    return replace(holder, **{k: v.settled() for k, v in own.items() if isinstance(v, Later)})
