import re
import runpy

import pytest

from docs.pages import PAGES, ROOT, run_page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs_and_prints_what_it_shows(page, tmp_path):
    assert run_page(page, tmp_path) == page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_pictures_exist(page):
    targets = re.findall(r"\]\(([\w./-]+\.(?:md|png|gif))[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_picture_is_shown():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    pictures = (ROOT / "docs" / "images").iterdir()
    assert [path.name for path in pictures if f"images/{path.name})" not in text] == []


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    text = readme.read_text(encoding="utf-8").partition("## The manual")[2]
    assert [page.name for page in pages if f"docs/{page.name})" not in text] == ["index.md"]


def test_the_readme_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "docs" / "example.py"))
    printed = capsys.readouterr().out
    assert "Inverse Regression Results" in printed
    assert "Multi-Index Regression Results" in printed
    assert {path.name for path in tmp_path.iterdir()} == {"ares.html", "effects.png"}
