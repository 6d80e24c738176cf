"""The part of the manual that needs the real mussels, which its own tests cannot run."""

import re

from docs.pages import ROOT, run_page


def test_the_page_shows_what_its_code_prints_for_the_real_mussels(mussels, tmp_path):
    text = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")
    text = re.sub(r"^```py$", "```python", text.split("## Seo's")[0], flags=re.MULTILINE)
    mussels.to_csv(tmp_path / "mussels.csv")
    (tmp_path / "page.md").write_text(text, encoding="utf-8")
    assert text.count("```python") == text.count("```text") > 0
    assert run_page(tmp_path / "page.md", tmp_path) == text
