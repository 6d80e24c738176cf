"""Running the Python blocks of a Markdown page, as the tests and `make_figures.py` both do."""

import contextlib
import io
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# A Python block, and the block of its printed output if one follows at once.
_BLOCK = re.compile(
    r"^```python\n(.*?)^```\n(?:\n*```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE
)


def run_page(page, folder):
    """Run a page's blocks in `folder`. Return its text with what they printed put in place."""
    namespace = {"__name__": "__page__"}

    def run(block):
        code, shown = block.groups()
        with contextlib.redirect_stdout(io.StringIO()) as out:
            exec(compile(code, str(page), "exec"), namespace)
        if shown is None:
            return block.group()
        printed = "".join(line.rstrip() + "\n" for line in out.getvalue().splitlines())
        return f"```python\n{code}```\n\n```text\n{printed}```\n"

    with contextlib.chdir(folder):
        return _BLOCK.sub(run, page.read_text(encoding="utf-8"))
