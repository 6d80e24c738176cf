"""Saving results as plain, versioned state.

A saved file names one function of this package, `invreg._restore`. The rest is built-in
containers, in which each of our objects, and each array, date or other value that `saved_values`
knows, is a dict with a type tag. Classes and modules can therefore move freely. Tags and field
names are the format: to change one, raise `FORMAT_VERSION` and register a reader of the older
state with `migrates`.
"""

import errno
import os
import pickle
import secrets
import shutil
from collections.abc import Callable
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from invreg.core.saved_values import FORMS, form_tag

FORMAT_VERSION = 3

_TAG = "__invreg__"
_ATOMS = {str, int, float, bool, bytes, type(None)}
_TAGS: dict[type, str] = {}
_TYPES: dict[str, Any] = {}
_MIGRATIONS: dict[str, dict[int, Callable[..., Any]]] = {}
_Class = TypeVar("_Class", bound=type)
_Reader = TypeVar("_Reader", bound=Callable[..., Any])


def saved(tag: str) -> Callable[[_Class], _Class]:
    """Let a class be saved under `tag`.

    A dataclass is saved as its fields. Any other class defines ``_to_state()``, which returns a
    dict, and is rebuilt by the class method ``_from_state(**state)``.
    """

    def register(cls: _Class) -> _Class:
        _TAGS[cls], _TYPES[tag] = tag, cls
        return cls

    return register


def migrates(tag: str, until: int) -> Callable[[_Reader], _Reader]:
    """Register a function that builds today's object from the state of `tag` in an older file.

    It serves the formats up to `until`, and gets the state's fields as keywords. Objects inside
    the state have been rebuilt already.
    """

    def register(reader: _Reader) -> _Reader:
        _MIGRATIONS.setdefault(tag, {})[until] = reader
        return reader

    return register


def _reader(tag: str, version: int) -> Any:
    older = _MIGRATIONS.get(tag, {})
    if serving := [until for until in older if version <= until]:
        return older[min(serving)]
    return getattr(_TYPES[tag], "_from_state", _TYPES[tag])


def _to_plain(value: Any) -> Any:
    kind: Any = type(value)
    if kind in _ATOMS:
        return value
    if kind in (list, tuple):
        return kind(map(_to_plain, value))
    if kind is dict:
        if _TAG in value or not _ATOMS.issuperset(map(type, value)):
            return {_TAG: ("pairs", _to_plain(list(value.items())))}  # a tagged dict is no key
        return {key: _to_plain(item) for key, item in value.items()}
    if kind in _TAGS:
        if hasattr(value, "_to_state"):
            state = value._to_state()
        else:
            state = {field.name: getattr(value, field.name) for field in fields(value)}
        return {_TAG: (_TAGS[kind], _to_plain(state))}
    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        return value.item()
    if tag := form_tag(kind):
        return {_TAG: (tag, _to_plain(FORMS[tag].parts(value)))}
    return value  # the caller's own function or object, which pickle saves by name


def _from_plain(value: Any, version: int) -> Any:
    kind = type(value)
    if kind is dict and type(value.get(_TAG)) is tuple:
        tag, state = _from_plain(value[_TAG], version)
        if tag == "pairs":
            return dict(state)
        return FORMS[tag].build(*state) if tag in FORMS else _reader(tag, version)(**state)
    if kind is dict:
        return {key: _from_plain(item, version) for key, item in value.items()}
    return kind(_from_plain(item, version) for item in value) if kind in (list, tuple) else value


def _restore(version: int, state: Any) -> Any:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"These results were saved in format {version}, and this invreg reads formats up to "
            f"{FORMAT_VERSION}. Upgrade invreg to open them."
        )
    return _from_plain(state, version)


_restore.__module__ = "invreg"


class Saveable:
    """Read-only results that pickle as plain state. Subclasses are registered with `saved`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (FORMAT_VERSION, _to_plain(self))

    def remove_data(self) -> None:
        """Let go of the training rows."""
        raise NotImplementedError

    def __copy__(self) -> Any:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def save(self, path: str | PathLike[str], remove_data: bool = False) -> None:
        """Write the results to a file that `invreg.load` opens.

        Parameters
        ----------
        path : str or path
            The file to write. One that is there already is replaced only when the new one is
            complete.
        remove_data : bool, default False
            Leave the training rows out of the file. These results keep them.

        Examples
        --------
        >>> import invreg, pathlib, tempfile
        >>> shells = invreg.datasets.simulate_mussels(100, rng=0)
        >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     res.save(pathlib.Path(folder, "fit.pickle"), remove_data=True)
        ...     invreg.load(pathlib.Path(folder, "fit.pickle")).nobs
        100
        """
        results = self.__copy__()
        if remove_data:
            results.remove_data()
        try:
            content = pickle.dumps(results, protocol=4)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise pickle.PicklingError(
                f"The formula uses a function or object that cannot be saved ({error}). Define it "
                "at the top level of a module, or compute its values as a column of the data."
            ) from error
        try:
            _replace(Path(path), content)
        except OSError as error:  # under the caller's name for the file, and not the draft's
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def _replace(path: Path, content: bytes) -> None:
    """Write a draft beside the file and rename it, so that a failure leaves the old file whole."""
    if path.exists() and not path.is_file():  # a pipe must not be replaced
        path.write_bytes(content)
        return
    path = path.resolve()  # a symbolic link stays, and leads to the new content
    if path.exists() and not os.access(path, os.W_OK):  # which a rename would ignore
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    draft = path.with_name(f".invreg-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | PathLike[str]) -> Any:
    """Open results written by ``save`` or by `pickle`.

    The file is a pickle and holds a formula, both of which can run code. Open only files that
    you trust.

    Parameters
    ----------
    path : str or path
        The file to read.

    Returns
    -------
    results
        The results as they were saved.

    Raises
    ------
    ValueError
        If the file is empty, cut short, damaged or of another kind, or needs a function that
        cannot be imported.

    Examples
    --------
    >>> import invreg, pathlib, tempfile
    >>> shells = invreg.datasets.simulate_mussels(100, rng=0)
    >>> res = invreg.InverseRegression.from_formula("L + W + S ~ poly(M, 2)", shells).fit()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     res.save(pathlib.Path(folder, "fit.pickle"))
    ...     again = invreg.load(pathlib.Path(folder, "fit.pickle"))
    >>> again.directions().equals(res.directions())
    True
    """
    content = Path(path).read_bytes()
    if not content:
        raise ValueError(f"'{path}' is empty. Save the results again.")
    whole = content.endswith(pickle.STOP)
    if not content.startswith(pickle.PROTO) or (whole and b"_restore" not in content):
        raise ValueError(f"'{path}' does not hold saved results. Pass a file written by save().")
    try:
        return pickle.loads(content)
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"'{path}' needs code that is missing here ({error}). Install its package, or define "
            "the formula's function under the same name, before loading."
        ) from error
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, UnicodeError) as error:
        raise ValueError(
            f"'{path}' is cut short or damaged ({error}). Copy or save it again."
        ) from error
    except ValueError as error:
        raise ValueError(f"Cannot open '{path}'. {error}") from error
