"""What every ARES path has: its values of λ, and its pictures."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from invreg.core.arrays import Array, read_only
from invreg.core.limits import check_cells
from invreg.core.wording import plural
from invreg.graphics.page import embed_page, render_page
from invreg.graphics.scene import Scene

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from invreg.graphics.figures.windows import SliderWindow

_TITLE_LETTERS, _SHORTENED_LETTERS = 34, 23
"""Of the added terms in a heading: all of them, or those that stand before "and 3 more"."""


def check_lambdas(lambdas: Any) -> Array:
    """Return values of λ as a vector; by default 0, 0.01, ..., 1."""
    if lambdas is None:
        return read_only(np.arange(101) / 100)
    try:
        values = np.array(lambdas, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim > 1 or not len(values):
        hint = f" To name terms, write added={lambdas!r}." if isinstance(lambdas, str) else ""
        raise ValueError(f"lambdas must be one or more numbers from 0 to 1.{hint}")
    outside = values[~((values >= 0) & (values <= 1))]
    if len(outside):
        raise ValueError(
            f"lambdas must lie from 0 (without the added terms) to 1 (with them), and {outside[0]} "
            "does not. For a finer grid, pass numpy.linspace(0, 1, count)."
        )
    return read_only(values)


class BasePath(ABC):
    """A fit that changes as λ goes from 0 to 1."""

    _index: Any
    """The labels of the rows."""

    def __init__(
        self, lambdas: Any, added: list[str], nobs: int, formula: str, notes: tuple[str, ...] = ()
    ) -> None:
        """`formula` is the model without the terms. It and the `notes` go in the page's caption."""
        self._lambdas, self._added, self._nobs = check_lambdas(lambdas), added, nobs
        self._formula, self._notes = formula, notes

    @property
    def lambdas(self) -> Array:
        """The values of λ: 0 is the fit without the added terms, and 1 the fit with them."""
        return self._lambdas

    @property
    def added(self) -> str:
        """The terms that enter."""
        return " + ".join(self._added)

    @property
    def _title(self) -> str:
        """A heading that fits above one picture."""
        if len(self.added) <= _TITLE_LETTERS or len(self._added) == 1:
            return f"Adding {self.added}"
        ends = np.cumsum([len(f" + {term}") for term in self._added]) - len(" + ")
        shown = max(int((ends <= _SHORTENED_LETTERS).sum()), 1)
        return f"Adding {' + '.join(self._added[:shown])} and {len(self._added) - shown:,} more"

    @property
    def nobs(self) -> int:
        """The number of rows, which is the same at every λ."""
        return self._nobs

    @abstractmethod
    def _scene(self, **options: Any) -> Scene: ...

    @abstractmethod
    def _fitted_and_resid(self, value: float) -> tuple[Array, Array]: ...

    def _captioned(self, **options: Any) -> Scene:
        """The scene, with all that a reader needs who has only the picture."""
        scene = self._scene(**options)
        counted = f"cases, counted in {scene.nrows:,} " * (scene.nrows != self.nobs)
        caption = [
            f"At λ = 0 the model is {self._formula}, fitted to n = {self.nobs:,} {counted}rows.",
            *self._notes,
            f"Added: {self.added}. At λ, each added coefficient is λ times its value in the full "
            "fit, and the rest of the model is fitted around it.",
        ]
        return replace(scene, caption=[*caption, *scene.caption])

    def _by_lambda(self, values: Array, columns: Any) -> pd.DataFrame:
        return pd.DataFrame(values, pd.Index(self.lambdas, name="lambda"), columns)

    def _by_row(self, values_at: Callable[[float], Array], at: Any) -> pd.Series | pd.DataFrame:
        if at is not None:
            values = check_lambdas(at)
            if len(values) > 1:
                raise ValueError("Give one λ, or none for all those of the path.")
            return pd.Series(values_at(float(values[0])), self._index)
        check_cells(len(self.lambdas) * self.nobs, "A value for each row and λ", "Give one λ.")
        return self._by_lambda(np.array([values_at(value) for value in self.lambdas]), self._index)

    def fittedvalues(self, at: float | None = None) -> pd.Series | pd.DataFrame:
        """Return the fitted means at one λ as a Series, or by default with a row for each λ.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + partition(z, 7)", seo).fit()
        >>> path = res.ares_path(added="w")
        >>> path.fittedvalues(0.5).shape, path.fittedvalues().shape
        ((40,), (101, 40))
        """
        return self._by_row(lambda value: self._fitted_and_resid(value)[0], at)

    def resid(self, at: float | None = None) -> pd.Series | pd.DataFrame:
        """Return the response less `fittedvalues`, in the same form."""
        return self._by_row(lambda value: self._fitted_and_resid(value)[1], at)

    def plot(
        self, lambdas: Any = (0, 0.3, 0.6, 1), *, fig: Figure | None = None, **options: Any
    ) -> Figure:
        """Draw frames on the same axes, as in Seo's Figures 2 to 4.

        Parameters
        ----------
        lambdas : sequence of float, default (0, 0.3, 0.6, 1)
            The frames to draw. They need not be among the path's own.
        fig : matplotlib.figure.Figure, optional
            An empty figure to draw in.
        **options
            For an `AresPath`: ``alpha``, ``lines``, ``residuals`` and ``rescale``, as listed there.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + partition(z, 7)", seo).fit()
        >>> fig = res.ares_path(added="w").plot(rescale=True, alpha=None)
        """
        from invreg.graphics.figures.frames import plot_frames

        return plot_frames(self._scene(**options), check_lambdas(lambdas).tolist(), fig)

    def animate(self, *, ax: Axes | None = None, **options: Any) -> FuncAnimation:
        """Return an animation with a frame for each λ of the path.

        ``.save("ares.gif", writer="pillow")`` writes it as a GIF.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw in.
        **options
            As for `plot`.

        Returns
        -------
        matplotlib.animation.FuncAnimation

        Examples
        --------
        >>> import invreg, pathlib, tempfile
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + partition(z, 7)", seo).fit()
        >>> movie = res.ares_path([0, 0.5, 1], added="w").animate()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     movie.save(pathlib.Path(folder, "ares.gif"), writer="pillow")
        """
        from invreg.graphics.figures.frames import animate

        return animate(self._scene(**options), self.lambdas.tolist(), ax)

    def interact(
        self, *, fig: Figure | None = None, block: bool | None = None, **options: Any
    ) -> SliderWindow:
        """Open a window with a slider for λ, as in Seo's Figure 1b.

        Parameters
        ----------
        fig : matplotlib.figure.Figure, optional
            An empty figure to draw in. It is then left to you to show it.
        block : bool, optional
            Whether to wait until the window is closed, as for ``matplotlib.pyplot.show``.
        **options
            As for `plot`.

        Returns
        -------
        SliderWindow
            It has the ``figure``, the ``ax`` and the ``slider``.

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + partition(z, 7)", seo).fit()
        >>> window = res.ares_path(added="w").interact(block=False)
        >>> window.slider.set_val(0.6)
        """
        from invreg.graphics.figures.windows import SliderWindow, open_window

        window = SliderWindow(self._scene(**options), fig)
        if fig is None:
            open_window(window.figure, block)
        return window

    def to_html(self, file: str | PathLike[str] | None = None, **options: Any) -> str | None:
        """Write one offline web page with a slider, a play button and keyboard control.

        It has a legend and a caption, fits a phone, and follows the reader's dark theme.
        A notebook shows the same page for a path. It is under 300 kB, because it holds at most
        1,000 points and 256 subsets; where there are more, it says so.

        Parameters
        ----------
        file : str or path, optional
            The file to write. Without one, the page is returned.
        **options
            As for `plot`.

        Returns
        -------
        str or None

        Examples
        --------
        >>> import invreg
        >>> seo = invreg.datasets.load_seo()
        >>> res = invreg.PartialLinearAV.from_formula("y ~ x1 + partition(z, 7)", seo).fit()
        >>> res.ares_path(added="w").to_html(residuals=True)[:15]
        '<!DOCTYPE html>'
        """
        page = render_page(self._captioned(**options), self._added)
        if file is None:
            return page
        Path(file).write_text(page, encoding="utf-8")
        return None

    def _repr_html_(self) -> str:
        return embed_page(self._captioned(), self._added)

    def __repr__(self) -> str:
        values = f"{plural(len(self.lambdas), 'value')} of λ"
        return f"<{type(self).__name__}: adding {self.added}, at {values}>"
