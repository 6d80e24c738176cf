"""Which members, and which values of ``method``, each class of results really has."""

import inspect
import re
import typing

import invreg

TESTS_OF_TERMS = ("drop1", "coordinate_test", "backward_elimination")


def choices(cls):
    """Map members to their methods, as the class's fit declares them. One with none is refused."""
    if not hasattr(cls, "plot_directions") or cls is invreg.ReductionResults:
        return {}
    fit = typing.get_type_hints(cls)["_fit"]
    return {
        "dimension_test": fit.dimension_tests,
        "select_dimension": fit.dimension_tests + fit.criteria,
        **dict.fromkeys(TESTS_OF_TERMS, fit.term_tests),
        **dict.fromkeys(fit.lacks, ()),
    }


def documented(cls):
    """The documented members of a class, less those that it always refuses."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("invreg"):
            found |= vars(base)
    return [
        key
        for key, value in found.items()
        if not key.startswith("_") and choices(cls).get(key) != ()
        if (hasattr(value, "__get__") and inspect.getdoc(getattr(cls, key)))
        if getattr(value, "__module__", "invreg").startswith(("invreg", "functools"))
    ]


def tailored(cls, member, text):
    """Return a member's docstring with this class's methods, and no entry for any other."""
    if not (own := choices(cls).get(member)):
        return text
    listed = ", ".join(f'"{method}"' for method in own)
    text = re.sub(r"^method : .*", f"method : {{{listed}}}, optional", text, flags=re.MULTILINE)
    entry = r'^    - "(\w+)".*\n(?:      .*\n)*'
    return re.sub(entry, lambda found: found[0] * (found[1] in own), text, flags=re.MULTILINE)
