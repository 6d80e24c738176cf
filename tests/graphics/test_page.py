import shutil

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from playwright.sync_api import expect, sync_playwright

import invreg
from tests.partial_linear.twin import CUT, close, fit, marks, simulate

DATA = simulate()
NASTY = "</script><b>"


@pytest.fixture(scope="module")
def browser():
    program = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None
    )
    if program is None:
        pytest.skip("no Chromium is on PATH to open the page in")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, tmp_path):
    """Open HTML from a file. The page must fetch nothing, and log no error."""
    page, file, heard = browser.new_page(), tmp_path / "page.html", []
    page.on("request", lambda request: heard.append(request.url))
    page.on("pageerror", lambda error: heard.append(error))
    page.on("console", lambda message: heard.append(message.text))

    def open_page(write):
        write(file)
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert heard == [file.as_uri()]


@pytest.fixture
def path():
    return fit(f"y ~ x + {CUT}", DATA, added="w").ares_path()


def read_off(page, layer, attribute):
    """Read the marks as a person would: against the labelled ticks of the axis."""

    def values(selector, expression):
        return page.eval_on_selector_all(selector, f"nodes => nodes.map(node => {expression})")

    axis = "x" if "x" in attribute else "y"
    ticks = values(f"#{axis}ticks line", f"+node.getAttribute('{axis}1')")
    labels = values(f"#{axis}ticks text", "+node.textContent.replace('−', '-')")
    pixels = values(f"#{layer} > *", f"+node.getAttribute('{attribute}')")
    return np.polyval(np.polyfit(ticks, labels, 1), pixels)


@pytest.mark.parametrize(("value", "rescale"), [(0.37, False), (0.35, True)])
def test_marks_move_to_the_values_of_the_path(visit, path, value, rescale):
    options = {"lines": True, "residuals": True, "rescale": rescale}
    page = visit(lambda file: path.to_html(file, **options))
    (ax,) = path.plot([value], **options).axes
    page.fill("#lambda", str(value))
    close(read_off(page, "curve", "cx"), path.centers, atol=2e-3)
    for layer, attribute, expected in [
        ("curve", "cy", marks(ax, "curve")[:, 1]),
        ("points", "cy", marks(ax, "points")[:, 1]),
        ("intervals", "y2", marks(ax, "intervals")[:, 1, 1]),
        ("lines", "y1", marks(ax, "lines")[:, 0, 1]),
    ]:
        close(read_off(page, layer, attribute), expected, atol=2e-3)


def test_a_glm_stops_only_at_frames_that_were_fitted(visit):
    data = DATA.assign(y=(DATA.y > DATA.y.median()) * 1.0)
    path = invreg.ares_path(smf.glm("y ~ x", data, family=sm.families.Binomial()).fit(), "w")
    page = visit(path.to_html)
    page.keyboard.press("ArrowRight")
    assert page.text_content("#value") == "0.05"
    close(read_off(page, "points", "cx"), path.fittedvalues(0.05), atol=2e-4)


def test_keyboard_and_play_button(visit, path):
    page = visit(path.to_html)
    for key, shown in [("End", "1.00"), ("ArrowRight", "1.00"), ("ArrowLeft", "0.99")]:
        page.keyboard.press(key)
        assert page.text_content("#value") == shown
    page.click("#play")
    expect(page.locator("#value")).to_have_text("1.00")
    expect(page.locator("#play")).to_have_text("Play")
    page.keyboard.press("Space")
    assert page.text_content("#play") == "Pause"
    page.keyboard.press("Home")
    assert (page.text_content("#play"), page.text_content("#value")) == ("Play", "0.00")


def test_two_paths_in_a_notebook_keep_apart_and_names_stay_text(visit, path):
    data = DATA.rename(columns={"z": NASTY, "w": '"><b>$data'})
    odd = fit(f"y ~ partition(`{NASTY}`, 4)", data, added='`"><b>$data`').ares_path()
    notebook = '<meta charset="utf-8">' + path._repr_html_() + odd._repr_html_()
    page = visit(lambda file: file.write_text(notebook, encoding="utf-8"))
    first, second = (page.frame_locator("iframe").nth(at) for at in (0, 1))
    second.locator("#lambda").press("End")
    assert [frame.locator("#value").text_content() for frame in (first, second)] == ["0.00", "1.00"]
    assert second.locator("#xlabel").text_content() == NASTY
    assert second.locator("h1").text_content() == 'Adding "><b>$data'
    assert page.locator("b").count() == second.locator("b").count() == 0


def test_the_page_is_small_whatever_the_size_of_the_data():
    path = fit("y ~ x + partition(z, 2000)", simulate(20_000), added="w").ares_path()
    page = path.to_html(lines=True, residuals=True, rescale=True)
    assert len(page.encode()) < 300_000
    assert "1,000 of 20,000 points, 256 of 2,000 subsets" in page


def test_a_page_that_loads_while_hidden_is_drawn(visit, path):
    page = visit(lambda file: file.write_text(f"<div hidden>{path._repr_html_()}</div>", "utf-8"))
    close(read_off(page.frames[1], "curve", "cx"), path.centers, atol=2e-3)
