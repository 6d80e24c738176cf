import ast
import graphlib
import subprocess
import sys
from abc import ABC
from itertools import pairwise
from pathlib import Path

import pytest

import invreg

PACKAGE = Path(__file__).parents[1] / "invreg"

# Each part may import only those before it. Pictures and summaries draw what they are handed, so
# they know no model, and results call them.
LAYERS = [
    "core",
    "stats",
    "smooth",
    "forward",
    "tables",
    "formula",
    "sample",
    "summary",
    "predictions",
    "outcome",
    "graphics",
    "ares",
    "effects",
    "partial_linear",
    "reduction",
    "sklearn",
    "datasets",
]
ARRAYS_ONLY = {"core", "stats", "smooth", "forward", "graphics"}
REDUCTION = [
    "common",
    "analysis",
    "multi_index",
    "inverse",
    "first_moment",
    "second_moment",
    "wide",
]
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}


def imports(module):
    """Every module that one imports, also inside functions and under TYPE_CHECKING."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = {f"{node.module}.{alias.name}" for alias in node.names}
            found |= {name if name in MODULES else node.module for name in names}
    return found


@pytest.mark.parametrize("module", sorted(set(MODULES) - {"invreg"}))
def test_imports_point_backwards(module):
    layer, used = module.split(".")[1], imports(module)
    ours = {name.split(".")[1] for name in used if name.startswith("invreg.")}
    assert ours <= set(LAYERS[: LAYERS.index(layer) + 1])
    if layer in ARRAYS_ONLY:
        assert ours <= ARRAYS_ONLY
    if layer in ARRAYS_ONLY and module != "invreg.core.saved_values":  # it stores pandas values
        assert not {"pandas", "patsy"} & {name.partition(".")[0] for name in used}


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


@pytest.mark.parametrize("part", REDUCTION)
def test_the_parts_of_a_reduction_import_only_earlier_ones(part):
    modules = [name for name in MODULES if name.split(".")[1:3] == ["reduction", part]]
    used = {name for module in modules for name in imports(module)}
    parts = {name.split(".")[2] for name in used if name.startswith("invreg.reduction.")}
    assert parts <= set(REDUCTION[: REDUCTION.index(part) + 1])


def test_no_cycles():
    graph = {module: imports(module) & set(MODULES) - {"invreg"} for module in MODULES}
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("name", [name for name in invreg.__all__ if name.endswith("Results")])
def test_results_have_a_short_line_of_bases(name):
    bases = [base for base in getattr(invreg, name).__mro__[1:] if base not in (object, ABC)]
    assert len(bases) <= 4
    assert all(issubclass(below, above) for below, above in pairwise(bases))
