"""Refresh the manual's printed output and pictures: python docs/make_figures.py [page ...]"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from pages import PAGES, ROOT, run_page

plt.switch_backend("Agg")
wanted = {Path(name).name for name in sys.argv[1:]}
for page in PAGES:
    if wanted and page.name not in wanted:
        continue
    with tempfile.TemporaryDirectory() as folder:
        text = run_page(page, folder)
        page.write_text(text, encoding="utf-8")
        for name in re.findall(r"images/([\w.-]+)", text):
            if Path(folder, name).exists():
                shutil.copy(Path(folder, name), ROOT / "docs" / "images" / name)
    plt.close("all")
    print(page.name)
