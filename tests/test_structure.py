import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "invreg"
TABLES = {"numpy", "scipy", "pandas"}

# What each part may import at the top of a file.
ALLOWED = {
    "core": {"numpy", "scipy"},
    "formula": TABLES | {"patsy", "invreg.core"},
    "summary": set(),
    "partial_linear": TABLES | {"invreg.core", "invreg.formula", "invreg.summary"},
    "reduction": TABLES
    | {"invreg.core", "invreg.formula", "invreg.summary", "invreg.partial_linear"},
    "graphics": {"numpy", "matplotlib", "invreg.core"},
    "datasets": TABLES | {"invreg.core"},
    "sklearn": TABLES | {"sklearn", "invreg", "invreg.core", "invreg.formula", "invreg.reduction"},
}
# What it may also import inside a function.
ON_USE = {
    "summary": {"statsmodels"},
    "partial_linear": {"invreg.graphics", "statsmodels"},
    "reduction": {"invreg.graphics"},
}


def imported(nodes):
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    roots = {".".join(name.split(".")[: 1 + name.startswith("invreg")]) for name in names}
    return roots - sys.stdlib_module_names


@pytest.mark.parametrize(
    "path",
    sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}),
    ids=lambda path: str(path.relative_to(PACKAGE)),
)
def test_imports_point_backwards(path):
    part = Path(path.relative_to(PACKAGE).parts[0]).stem
    tree = ast.parse(path.read_text(encoding="utf-8"))
    allowed = ALLOWED[part] | {f"invreg.{part}"}
    assert imported(tree.body) <= allowed
    run = [node for node in tree.body if not isinstance(node, ast.If)]  # not TYPE_CHECKING
    assert imported([inner for node in run for inner in ast.walk(node)]) <= allowed | ON_USE.get(
        part, set()
    )


def test_importing_and_the_ares_page_load_nothing_heavy():
    code = (
        "import sys, invreg; seo = invreg.datasets.load_seo(); "
        "model = invreg.PartialLinearAV(seo.y, seo.x1, z=seo.z, partition=4, added=seo.w); "
        "model.fit().ares_path().to_html(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent, text=True)
    heavy = {
        "matplotlib",
        "sklearn",
        "dask",
        "tqdm",
        "statsmodels",
        "scipy.stats",
        "scipy.optimize",
    }
    assert not heavy & set(loaded.split())


LAYERS = ["common", "analysis", "first_moment", "second_moment", "wide"]


@pytest.mark.parametrize("layer", LAYERS)
def test_the_parts_of_a_reduction_import_only_earlier_ones(layer):
    text = "".join(path.read_text("utf-8") for path in (PACKAGE / "reduction" / layer).glob("*.py"))
    used = set(re.findall(r"^from invreg\.reduction\.(\w+)", text, re.MULTILINE))
    assert {layer} <= used <= set(LAYERS[: LAYERS.index(layer) + 1])
