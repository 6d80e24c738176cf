"""Printed summaries, laid out by statsmodels' tables. Users' text stays text in every format."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

WIDTH = 78

_LATEX = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "#$%&_{}"},
        **{mark: "{" + mark + "}" for mark in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def number(value: float, decimals: int = 4) -> str:
    """Format a figure for a table, in scientific notation if it is very large or small."""
    if isnan(value):
        return ""
    if value and not 10.0 ** (1 - decimals) <= abs(value) < 1e7:
        return f"{value:.{decimals - 2}e}"
    return f"{value + 0.0:.{decimals}f}"


def pvalue(value: float) -> str:
    """Format a p-value as statsmodels does."""
    return "" if isnan(value) else f"{value:.3f}"


def shorten(text: str, width: int) -> str:
    """Put text on one line, and cut the middle out of it if it is too long."""
    text = "".join(mark if mark.isprintable() else " " for mark in text)
    if len(text) <= width:
        return text
    half = (width - 5) // 2
    start, end = text[: width - 5 - half], text[-half:]
    if " " in start[-half // 2 :] and " " in end[: half // 2]:  # Cut between names, not inside one.
        start, end = start.rpartition(" ")[0], end.partition(" ")[2]
    return f"{start} ... {end}"


@dataclass(frozen=True)
class Panel:
    """A table of formatted figures. `headers` has one for the column of row labels too."""

    headers: Sequence[str]
    labels: Sequence[str]
    rows: Sequence[Sequence[str]]


def coefficient_panel(
    title: str,
    labels: Sequence[str],
    estimates: Mapping[str, ArrayLike],
    errors: ArrayLike,
    limits: ArrayLike,
    alpha: float,
    pvalues: ArrayLike | None = None,
    letter: str = "z",
) -> Panel:
    """Tabulate estimates with their standard errors, and `limits` of rows × 2. NaN is left blank.

    `estimates` has a column under each heading, as in ``{"coef": params}``. The errors are those of
    the last. With `pvalues`, the table also has its ratio to them, headed by `letter`.
    """

    def cells(values: Any, write: Callable[[float], str] = number) -> list[str]:
        return [write(value) for value in np.asarray(values, dtype=float).tolist()]

    columns = {heading: cells(values) for heading, values in estimates.items()}
    columns["std err"] = cells(errors)
    if pvalues is not None:
        ratios = np.asarray([*estimates.values()][-1]) / np.where(errors, errors, np.nan)
        columns[letter] = cells(ratios, lambda value: "" if isnan(value) else f"{value:z.3f}")
        columns[f"P>|{letter}|"] = cells(pvalues, pvalue)
    lower, upper = np.reshape(np.asarray(limits), (-1, 2)).T
    columns |= {f"[{alpha / 2:g}": cells(lower), f"{1 - alpha / 2:g}]": cells(upper)}
    return Panel([title, *columns], list(labels), list(zip(*columns.values(), strict=True)))


class Summary:
    """A printed summary of results.

    It prints as text and renders in a notebook. `as_text`, `as_html`, `as_latex` and `as_csv`
    return it as a string, and `tables` holds its statsmodels tables.

    Examples
    --------
    >>> import invreg
    >>> shells = invreg.datasets.simulate_mussels(100, rng=0)
    >>> res = invreg.SlicedInverseRegression.from_formula("M ~ L + W + S", shells).fit()
    >>> res.summary().as_csv().splitlines()[0]
    'Sliced Inverse Regression Results'
    """

    def __init__(
        self,
        title: str,
        lines: Sequence[tuple[str, str]],
        facts: Sequence[tuple[str, str]],
        panels: Sequence[Panel],
        notes: Sequence[str],
    ) -> None:
        """`lines` take the whole width, and the short `facts` stand two abreast below them."""
        self._title, self._panels = title, panels
        self._lines = [(f"{key}:", shorten(value, 3 * (WIDTH - 20))) for key, value in lines]
        self._facts = [(f"{key}:", shorten(value, 40)) for key, value in facts]
        self._notes = [shorten(note, 1000) for note in notes]

    def _insert(self, at: int, panel: Panel, notes: Sequence[str]) -> None:
        """Add a table before the one at a position, and its notes after the first note."""
        self._panels = [*self._panels[:at], panel, *self._panels[at:]]
        self._notes[1:1] = [shorten(note, 1000) for note in notes]

    def _fact_rows(self) -> list[list[str]]:
        half = (len(self._facts) + 1) // 2
        pairs = zip_longest(self._facts[:half], self._facts[half:], fillvalue=("", ""))
        return [[*left, *right] for left, right in pairs]

    def _tables(self, escape: Callable[[str], str]) -> list[Any]:
        from statsmodels.iolib.table import SimpleTable

        top = [[key, value, "", ""] for key, value in self._lines] + self._fact_rows()
        tables = [SimpleTable([[escape(cell) for cell in row] for row in top], title=self._title)]
        for panel in self._panels:
            rows = [
                [escape(shorten(label, 44)), *row]
                for label, row in zip(panel.labels, panel.rows, strict=True)
            ]
            tables.append(SimpleTable(rows, [escape(shorten(h, 44)) for h in panel.headers]))
        return tables

    @property
    def tables(self) -> list[Any]:
        """The heading and each table below it, as `statsmodels.iolib.table.SimpleTable`."""
        return self._tables(str)

    def as_text(self) -> str:
        """Return the summary as plain text."""
        tables = self.tables[1:]
        sizes = [[max(len(row[k].data) for row in t) for k in range(len(t[0]))] for t in tables]
        width = max([WIDTH] + [sum(size) + 2 * (len(size) - 1) for size in sizes])
        text = [self._title.center(width).rstrip(), "=" * width]
        indent = max(len(key) for key, _ in self._lines) + 2
        for key, value in self._lines:
            text += _wrap(value, width, key.ljust(indent))
        half = (width - 3) // 2
        for key, value, right_key, right_value in self._fact_rows():
            left = f"{key} {value.rjust(half - len(key) - 1)}"
            right = f"{right_key} {right_value.rjust(width - len(left) - len(right_key) - 4)}"
            text.append(f"{left}   {right}".rstrip())
        for table, size in zip(tables, sizes, strict=True):
            spare = width - sum(size) - 2 * (len(size) - 1)
            share = spare // len(size)
            widths = [size[0] + spare - share * (len(size) - 1)] + [s + share for s in size[1:]]
            aligns = "l" + "r" * (len(size) - 1)
            layout = {"colwidths": widths, "colsep": "  ", "table_dec_below": ""}
            for at, cell in enumerate(table[0]):  # SimpleTable would centre the headers
                cell.data = cell.data.rjust(widths[at]) if at else cell.data.ljust(widths[at])
            text.append(table.as_text(data_aligns=aligns, **layout))
        text.append("=" * width)
        if self._notes:
            text += ["", "Notes:"]
        for count, note in enumerate(self._notes, start=1):
            text += _wrap(note, width, f"[{count}] ")
        return "\n".join(text)

    def as_html(self) -> str:
        """Return the summary as HTML."""
        parts = [table.as_html() for table in self._tables(html.escape)]
        # SimpleTable cannot span columns, and the long lines need to.
        padded = r"<td>([^<]*)</td>(\s*<td></td>){2}"
        parts[0] = re.sub(padded, r'<td colspan="3">\1</td>', parts[0], count=len(self._lines))
        parts += [f"<p>{html.escape(note)}</p>" for note in self._notes]
        return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"

    def as_latex(self) -> str:
        """Return the summary as LaTeX, which needs the package booktabs."""

        def escape(text: str) -> str:
            return text.translate(_LATEX)

        tables = self._tables(escape)
        del tables[0][: len(self._lines)]
        parts = [rf"\noindent\textbf{{{self._title}}}"]
        parts += [rf"\noindent {key} {escape(value)}" for key, value in self._lines]
        parts += [table.as_latex_tabular(replacements={}) for table in tables]
        return "\n\n".join(parts + [rf"\noindent {escape(note)}" for note in self._notes])

    def as_csv(self) -> str:
        """Return the summary as comma-separated values."""
        out = io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow([self._title])
        for table in self._tables(_escape_cell):
            writer.writerows([[cell.data for cell in row] for row in table] + [[]])
        writer.writerows([_escape_cell(note)] for note in self._notes)
        return out.getvalue()

    __str__ = __repr__ = as_text
    _repr_html_ = as_html


def _wrap(text: str, width: int, first: str) -> list[str]:
    indent = " " * len(first)
    return textwrap.wrap(text, width, initial_indent=first, subsequent_indent=indent)


def _escape_cell(text: str) -> str:
    """Keep a spreadsheet from reading text as a formula of its own."""
    is_figure = re.fullmatch(r"-[\d.,]+(e[-+]\d+)?", text)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) and not is_figure else text
