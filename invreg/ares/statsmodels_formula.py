"""The formula of a statsmodels model, whether patsy or formulaic read it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import patsy

from invreg.ares.added import added_text, check_margins
from invreg.core.arrays import Array
from invreg.formula import syntax
from invreg.formula.design import Term
from invreg.formula.factor import Factor
from invreg.sample.aligning import refuse_missing
from invreg.sample.design import parse_terms
from invreg.sample.reading import read_formula
from invreg.tables.errors import nearest_column, quote
from invreg.tables.table import Table


def _bare(factors: Iterable[str]) -> tuple[str, ...]:
    """Write the factors of a term in one way, however they were spaced and ordered."""
    tight = (re.sub(r"""(`.*?`|".*?"|'.*?')|\s""", r"\1", factor) for factor in factors)
    return tuple(sorted(factor.replace("^", "**") for factor in tight))


def _plain(factor: str) -> str:
    """Write a factor of patsy's as one would in invreg: g for C(g), log(x) for np.log(x)."""
    factor = re.sub(r"""Q\((["'])(.*?)\1\)""", lambda found: quote(found[2]), factor)
    factor = re.sub(r"^C\(([\w.]+|`.*?`)(,.*)?\)$", r"\1", factor)
    return re.sub(r"\b(np|numpy)\.", "", factor)


def _terms(spec: Any, names: list[str]) -> tuple[list[Term], dict[str, bool]]:
    """Return the terms that have some of the columns named, and which factors are categorical."""
    places, terms = {name: at for at, name in enumerate(names)}, []
    kinds: dict[str, bool] = {}
    for term, at in spec.term_slices.items() if spec else ():
        own = {}
        for factor in term.factors:
            if isinstance(spec, patsy.DesignInfo):
                own[factor.code] = spec.factor_infos[factor].type == "categorical"
            elif factor.expr in spec.encoder_state:
                text = quote(factor.expr) if factor.eval_method.value == "lookup" else factor.expr
                own[text] = spec.encoder_state[factor.expr][0].value == "categorical"
        # After drop_cols=, a model has only some of its formula's columns.
        if columns := [places[name] for name in spec.column_names[at] if name in places]:
            name, kept = ":".join(own), range(columns[0], columns[-1] + 1)
            terms.append(Term(name, name, kept, _bare(own), not any(own.values())))
            kinds |= own
    return terms, kinds


def rows_used(model: Any, given: Any) -> tuple[Any, Array]:
    """Return an index for the data that the model was given, and the positions that it used.

    statsmodels forgets the labels of dropped rows. A `given` table may still have them.
    """
    dropped = getattr(model.data, "missing_row_idx", None) or []
    nrows, labels = len(model.endog) + len(dropped), model.data.row_labels
    positions = np.delete(np.arange(nrows), dropped)
    index = given.index if isinstance(given, pd.Series | pd.DataFrame) else pd.RangeIndex(nrows)
    if len(index) == nrows and (labels is None or index[positions].equals(labels)):
        return index, positions
    labels = index if labels is None and len(index) == len(positions) else labels
    stand_ins = positions.searchsorted(np.arange(nrows)).clip(max=len(positions) - 1)
    return (pd.RangeIndex(nrows) if labels is None else labels[stand_ins]), positions


class _KeepRows(patsy.NAAction):  # type: ignore[misc]
    def __init__(self, positions: Array) -> None:
        super().__init__()
        self.positions = positions

    def handle_NA(self, values: list[Array], *_: Any) -> list[Array]:
        return [value[self.positions] for value in values]


class Formula:
    """A model's columns and terms. One that was built from arrays has no terms."""

    def __init__(self, model: Any, caller: Mapping[str, Any]) -> None:
        self.model, self.caller, self.scope = model, caller, {"np": np, **caller}
        self.spec: Any = getattr(model.data, "model_spec", getattr(model.data, "design_info", None))
        # statsmodels lists a dispersion parameter after the columns.
        self.names = [str(name) for name in model.exog_names[: np.shape(model.exog)[1]]]
        self.terms, self.kinds = _terms(self.spec, self.names)
        self.categorical = set(_bare(text for text, kind in self.kinds.items() if kind))

    @cached_property
    def frame(self) -> pd.DataFrame:
        data = self.model.data.frame
        frame = data.to_pandas() if hasattr(type(data), "to_pandas") else pd.DataFrame(data)
        # Left to itself, formulaic takes text of these types for numbers.
        return frame.astype(
            {k: object for k, kind in frame.dtypes.items() if "string" in kind.name}
        )

    def without(self, added: Mapping[str, Sequence[int]]) -> str:
        """Write the right side, less the terms with some columns."""
        leaving = {column for columns in added.values() for column in columns}
        terms = {term.columns[0]: term.name for term in self.terms} or dict(enumerate(self.names))
        staying = [text for at, text in terms.items() if at not in leaving]
        constant = "" in staying or (staying and not self.terms and self.model.k_constant)
        return " + ".join(filter(None, staying if constant else ["0", *staying])) or "1"

    def split(self, added: Any) -> tuple[dict[str, Sequence[int]], str]:
        """Return the columns of the terms that the model has, and the text of the others."""
        terms, response = self.terms, str(self.model.endog_names)
        known: dict[Any, Sequence[int]] = {_bare(map(_plain, t.factors)): t.columns for t in terms}
        known |= {_bare([name]): [at] for at, name in enumerate(self.names)}
        known |= {term.factors: term.columns for term in terms}
        written: list[tuple[str, ...]] = []
        for item in [added] if isinstance(added, str) else added or [""]:
            if item in self.names:
                written.append((item,))
            elif syntax.has_dot(added_text(item)) and terms:
                # As in invreg's own formulas, "." leaves out every column that the model reads.
                code = " ".join([response, *self.kinds])
                words = re.findall(r"""(?<=Q\()".*?"|(?<=Q\()'.*?'|`.*?`|\w+""", code)
                read = [*self.kinds, *(word.strip("\"'`") for word in words)]
                table = Table.of(self.frame, transient=True)
                found = parse_terms(item, table, self.caller, read.copy)
                written += [tuple(factor.text for factor in term) for term in found]
            else:
                written += syntax.written_terms(added_text(item))
        if {_bare([response]), _bare([_plain(response)])} & set(map(_bare, written)):
            raise ValueError(f"'{response}' is the response, so it cannot be added.")
        own = {":".join(term): known[_bare(term)] for term in written if _bare(term) in known}
        leaving = {column for columns in own.values() for column in columns}
        last = [term for term in terms if leaving.issuperset(term.columns)]
        check_margins(last, [t for t in terms if t not in last], self.categorical, intercept=False)
        new = (":".join(map(self._declared, term)) for term in written if _bare(term) not in known)
        return own, " + ".join(new)

    def _declared(self, factor: str) -> str:
        """Write a column that is one of the model's factors as C(g). `read` finds its contrast."""
        is_own = _bare([factor])[0] in self.categorical and not syntax.written_function(
            _plain(factor)
        )
        return f"C({_plain(factor)})" if is_own else factor

    def read(self, text: str) -> Iterator[tuple[str, pd.DataFrame, float]]:
        """Yield each new term, with its columns in the fit's rows and their rounding error.

        The model's library codes them as if they stood last in its formula. That depends only on
        which of their margins the model spans, so its terms are cut down to their factors.
        """
        if not text:
            return
        if not self.terms:
            raise ValueError(
                f"{text!r} is not a column of the model, which has no formula to give it data. "
                f"Pass new columns as an array. {nearest_column(text, self.names)}"
            )
        index, self.positions = rows_used(self.model, self.frame)
        if not index.equals(self.frame.index) or not self._reproduces():
            raise ValueError(
                "The data has been changed since the fit: the formula no longer gives the fit's "
                "own columns. Fit again, or pass the new columns as an array."
            )
        used = np.isin(np.arange(len(index)), self.positions)
        sample = read_formula({"added": text}, self.frame, self.caller, used).local("ares_path")
        sample.refuse("ares_path")
        refuse_missing(sample.n_missing, repr(text))
        side = sample.sides["added"]
        texts = {f.expression.name: self._write(f, sample.value(f).values) for f in side.factors}
        labels = {text: name for name, text in texts.items() if text not in self.kinds}
        shared = {_bare([text])[0]: text for text in texts.values()}
        margins = [
            ":".join(shared[key] for key in term.factors if key in shared) or "1"
            for term in self.terms
            if set(term.factors) <= {*shared, *self.categorical}
        ]
        new = [[texts[name] for name in term.factors] for term in side.terms]
        values, spec = self._evaluate(" + ".join(["0", *margins, *map(":".join, new)]))
        found = {term.factors: term.columns for term in _terms(spec, list(spec.column_names))[0]}

        def named(label: str) -> str:
            return reduce(lambda label, pair: label.replace(*pair), labels.items(), label)

        table = pd.DataFrame(values, columns=list(map(named, spec.column_names)))
        for term, factors in zip(side.terms, new, strict=True):
            rounding = sample.columns("added").resolution[term.columns].max(initial=0)
            yield named(":".join(factors)), table.iloc[:, found.get(_bare(factors), [])], rounding

    def _write(self, factor: Factor, values: Array) -> str:
        """Write a factor as the model does, or for its library, or as a name for these values."""
        text, key = factor.expression.text, _bare([_plain(factor.expression.text)])
        if len(syntax.written_arguments(text, "C") or ()) < 2:  # It asks for no other contrast.
            for own, kind in self.kinds.items():
                if _bare([_plain(own)]) == key and kind == bool(factor.levels):
                    return own
        for name in (name for name in factor.expression.variables if not name.isidentifier()):
            text = text.replace(quote(name), f"Q({name!r})")
        if factor.expression.code or factor.levels:
            theirs = self._attempt(f"0 + {text}")
            if theirs is not None and len(theirs) == len(values) and np.isfinite(theirs).all():
                return text
        every, text = np.zeros((len(self.frame), *values.shape[1:])), f"_invreg_{len(self.scope)}_"
        every[self.positions], self.scope[text] = values, every
        if factor.levels:
            self.scope[text] = pd.Series(
                pd.Categorical.from_codes(every.astype(int), factor.levels)
            )
        return text

    def _evaluate(self, side: Any) -> tuple[Array, Any]:
        """Return the columns of a right-hand side, and the library's description of them."""
        frame = self.frame.reset_index(drop=True)
        with np.errstate(all="ignore"):  # The rows that the fit dropped are evaluated too.
            if isinstance(self.spec, patsy.DesignInfo):
                scope = patsy.EvalEnvironment([self.scope])
                matrix = patsy.dmatrix(side, frame, scope, _KeepRows(self.positions))
                return np.asarray(matrix), matrix.design_info
            dropped = set(np.delete(np.arange(len(frame)), self.positions).tolist())
            build = import_module("formulaic").model_matrix
            matrix = build(side, frame, context=self.scope, drop_rows=dropped)
            return np.asarray(matrix, dtype=float), matrix.model_spec

    def _attempt(self, side: Any) -> Array | None:
        """None if the side calls what is out of scope, or what the library does not know."""
        with suppress(Exception):
            return self._evaluate(side)[0]
        return None

    def _reproduces(self) -> bool:
        """Whether the formula still gives the fit's response and design."""
        model, left = self.model, syntax.split_formula(str(self.model.formula))[0]
        if (response := self._attempt(f"0 + {left}")) is not None:
            with np.errstate(all="ignore"):  # Of successes and failures, the model holds the share.
                share = response[:, 0] / (response.sum(axis=1) if response.shape[1] > 1 else 1)
            if not _same(share, model.endog):
                return False
        if (design := self._attempt(self.spec)) is None:
            # patsy keeps the scope of its right side, so only other data can fail it.
            return not isinstance(self.spec, patsy.DesignInfo)
        return _same(design[:, list(map(self.spec.column_names.index, self.names))], model.exog)


def _same(ours: Array, theirs: Array) -> bool:
    return ours.shape == theirs.shape and not (abs(ours - theirs) > 1e-9 * np.ptp(theirs, 0)).any()
