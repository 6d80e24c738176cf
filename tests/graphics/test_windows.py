import gc

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backend_bases import KeyEvent, MouseButton, MouseEvent

from tests.partial_linear.twin import BREAKS, CUT, close, fit, marks, simulate

DATA = simulate()
PRESS, MOVE, RELEASE = "button_press_event", "motion_notify_event", "button_release_event"


@pytest.fixture
def res():
    return fit(f"y ~ x + {CUT}", DATA, added="w")


def mouse(ax, kind, x, button=MouseButton.LEFT):
    """Send the event that a window would, at `x` in data units and halfway up the axes."""
    canvas, pixel = ax.figure.canvas, ax.get_xaxis_transform().transform((x, 0.5))
    canvas.callbacks.process(kind, MouseEvent(kind, canvas, *pixel, button))


def click(ax, x, button=MouseButton.LEFT):
    mouse(ax, PRESS, x, button)
    mouse(ax, RELEASE, x, button)


def levels(breaks):
    return fit(f"y ~ x + w + partition(z, breaks={breaks})", DATA).curve(at_means=True)["level"]


def test_the_slider_moves_the_curve_even_if_the_window_has_no_name(res, caplog):
    res.ares_path().interact()
    gc.collect()
    assert "will not answer the mouse" in caplog.text
    fig = plt.gcf()
    ax, track = fig.axes
    start, end, still = res.without_added.curve(True)["level"], levels(BREAKS), ax.get_ylim()
    close(marks(ax, "curve")[:, 1], start)
    mouse(track, PRESS, 0.2)
    mouse(track, MOVE, 0.6)
    close(marks(ax, "curve")[:, 1], 0.4 * start + 0.6 * end)
    mouse(track, RELEASE, 0.6)
    fig.canvas.callbacks.process("key_press_event", KeyEvent("key_press_event", fig.canvas, "up"))
    close(marks(ax, "curve")[:, 1], 0.35 * start + 0.65 * end)
    assert ax.get_ylim() == still


def test_dragging_a_line_past_another_refits(res):
    editor = res.edit_partition()
    mouse(editor.ax, PRESS, 2)
    mouse(editor.ax, MOVE, 5.5)
    mouse(editor.ax, RELEASE, 5.5)
    mouse(editor.ax, MOVE, 9)
    close(editor.breaks, [4.5, 5.5, 7], atol=0.02)
    close(marks(editor.ax, "cuts")[:, 0, 0], editor.breaks)
    close(marks(editor.ax, "curve")[:, 1], levels(editor.breaks))
    close(editor.results.breaks, editor.breaks)
    close(res.breaks, BREAKS)


def test_a_slow_fit_waits_until_the_line_is_let_go(res, monkeypatch):
    monkeypatch.setattr("invreg.graphics.figures.windows._LIVE_REFIT_SECONDS", 0)
    editor = res.edit_partition()
    mouse(editor.ax, PRESS, 2)
    for x in (2.5, 3):
        mouse(editor.ax, MOVE, x)
    close(editor.breaks[0], 2.5, atol=0.02)
    mouse(editor.ax, RELEASE, 3)
    close(editor.breaks[0], 3, atol=0.02)


def test_adding_and_removing_lines(res):
    editor = res.edit_partition(ax=plt.subplots()[1])
    for cut in BREAKS:
        click(editor.ax, cut, MouseButton.RIGHT)
    assert editor.breaks == []
    click(editor.ax, 3, MouseButton.RIGHT)
    click(editor.ax, 6)
    close(editor.breaks, [6], atol=0.02)
    close(marks(editor.ax, "curve")[:, 1], levels(editor.breaks))


def test_a_line_beyond_the_data_is_dropped(res):
    editor = res.edit_partition()
    mouse(editor.ax, PRESS, 7)
    mouse(editor.ax, MOVE, 15)
    mouse(editor.ax, RELEASE, 15)
    assert editor.breaks == [2, 4.5]


def test_a_partition_that_cannot_be_fitted_leaves_the_last_one():
    data = DATA[:7].assign(z=np.arange(7.0))
    editor = fit("y ~ x + partition(z, breaks=[2.5])", data).edit_partition()
    click(editor.ax, 4.5)
    assert "too few rows" in editor.ax.get_title()
    assert editor.breaks == marks(editor.ax, "cuts")[:, 0, 0].tolist() == [2.5]


def test_zooming_does_not_edit(res):
    editor = res.edit_partition()
    editor.figure.canvas.widgetlock(object())
    click(editor.ax, 6)
    assert editor.breaks == BREAKS
