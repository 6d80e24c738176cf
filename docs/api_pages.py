"""A Sphinx extension: a page for each public name, and links between those pages and the guides.

The pages are written to ``docs/reference/`` when a build starts. A guide names a class, function
or method in plain backticks, so that it reads well unbuilt, and the build makes that a link.
"""

import inspect
import re
from collections import Counter
from pathlib import Path

from choices import documented, tailored
from docutils import nodes
from sphinx import addnodes

import invreg
import invreg.sklearn

DOCS = Path(__file__).parent
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (invreg, invreg.datasets, invreg.sklearn)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
NOT_GUIDES = ("api", "architecture", "bibliography", "changelog", "index", "performance")
EFFECTS = ("effect", "get_margeff", "plot_effects")
SECTIONS = (
    "Models",
    "Results",
    "What their methods return",
    "Functions and formula terms",
    "scikit-learn",
    "Errors and warnings",
)


def section(name):
    """The heading under which the contents list a name."""
    thing = PUBLIC[name]
    if name.startswith("invreg.sklearn."):
        return "scikit-learn"
    if name.rpartition(".")[2].islower() or not inspect.isclass(thing):
        return "Functions and formula terms"
    if issubclass(thing, Exception):
        return "Errors and warnings"
    if hasattr(thing, "from_formula"):
        return "Models"
    return "Results" if hasattr(thing, "remove_data") else "What their methods return"


def shares(name, key):
    """Whether a reduction's results have a method that `ReductionResults` has too."""
    cls, common = PUBLIC[name], invreg.ReductionResults
    return cls is not common and hasattr(cls, "plot_directions") and hasattr(common, key)


def members(name):
    """The members on a name's page."""
    names = documented(PUBLIC[name]) if inspect.isclass(PUBLIC[name]) else []
    if section(name) == "Models":
        names = [
            key for key in names if key.startswith(("from_formula", "fit", "refit", "compare_"))
        ]
    return sorted(names, key=lambda key: (key != "from_formula", key != "fit", key))


def guides(name):
    """The guides that use a name most. Results go with their model."""
    short = name.rpartition(".")[2]
    if section(name) == "scikit-learn":
        return ["sklearn"]
    words = [rf"(?:`|invreg\.)(?:{short}|{short.removesuffix('Results')})\b"]
    if section(name) != "Models":
        words += [rf"\b{key}\(" for key, target in TARGETS.items() if target == f"{name}.{key}"]
    uses = Counter(
        page.stem
        for page in sorted(DOCS.glob("*.md"))
        if page.stem not in NOT_GUIDES
        for _ in re.finditer("|".join(words), page.read_text("utf-8"))
    )
    return [stem for stem, _ in uses.most_common(4)]


def page(name):
    module, _, short = name.rpartition(".")
    title = name.removeprefix("invreg.")
    lines = [title, "=" * len(title), "", f".. currentmodule:: {module}", ""]
    if used := guides(name):
        lines += ["In the manual: " + " · ".join(f":doc:`/{stem}`" for stem in used), ""]
    if PUBLIC[name] is invreg.ReductionResults:
        own = " · ".join(f":class:`~{other}`" for other in PUBLIC if shares(other, "summary"))
        lines += [f"For the methods and choices that one fit has, see its own class: {own}", ""]
    if short.islower() or not inspect.isclass(PUBLIC[name]):
        return [*lines, f".. autofunction:: {short}"]
    if section(name) == "Errors and warnings":
        return [*lines, f".. autoexception:: {short}"]

    # Users build only models and estimators, so only those show their arguments.
    built = section(name) in ("Models", "scikit-learn")
    lines += [f".. autoclass:: {short}{'' if built else '()'}", ""]
    keys = members(name)
    if len(keys) > 3:
        lines += [".. autosummary::", "   :nosignatures:", ""]
        lines += [*(f"   ~{short}.{key}" for key in keys), ""]
    for key in keys:
        lines += [f".. auto{'method' if is_method(name, key) else 'property'}:: {short}.{key}"]
    return lines


def contents():
    lines = []
    for heading in SECTIONS:
        names = [name for name in PUBLIC if section(name) == heading]
        lines += [f"## {heading}", "", "```{eval-rst}", ".. autosummary::", "   :nosignatures:", ""]
        lines += [*(f"   ~{name}" for name in names), "", ".. toctree::", "   :hidden:", ""]
        lines += [*(f"   reference/{name}" for name in names), "```", ""]
    return lines


def is_method(name, key):
    return callable(getattr(PUBLIC[name], key))


def link_targets():
    """What each word in backticks links to: public names, and methods that one class defines."""
    methods = [(key, name) for name in PUBLIC for key in members(name) if is_method(name, key)]
    # What the reductions share links to their common page.
    methods = [
        (key, name)
        for key, name in methods
        if not shares(name, key) and section(name) != "scikit-learn"
    ]
    owners = Counter(key for key, _ in methods)
    targets = {key: f"{name}.{key}" for key, name in methods if owners[key] == 1}
    # The two models with effects share those methods, word for word.
    targets |= {key: f"invreg.MultiIndexRegressionResults.{key}" for key in EFFECTS}
    for name in PUBLIC:
        targets[name] = name
        if section(name) != "scikit-learn":
            short = name.rpartition(".")[2]
            targets |= {short: name} | {f"{short}.{key}": f"{name}.{key}" for key in members(name)}
    return targets


TARGETS = link_targets()


def targets_from(text):
    """A guide about one reduction links what they all share to that one's own page."""
    named = {f"invreg.{model}Results" for model in re.findall(r"(\w+)\.from_formula", text)}
    reductions = [name for name in named if name in PUBLIC and shares(name, "summary")]
    if len(reductions) != 1:
        return TARGETS
    (name,) = reductions
    shared = [key for key in members(name) if key in TARGETS and shares(name, key)]
    return TARGETS | {key: f"{name}.{key}" for key in shared}


def write_pages(app):
    folder = DOCS / "reference"
    folder.mkdir(exist_ok=True)
    files = {folder / f"{name}.rst": page(name) for name in PUBLIC}
    files[folder / "contents.txt"] = contents()
    for stale in set(folder.iterdir()) - set(files):
        stale.unlink()
    for path, lines in files.items():
        text = "\n".join(lines) + "\n"
        if not path.exists() or path.read_text("utf-8") != text:  # else Sphinx reads it again
            path.write_text(text, "utf-8")


def add_links(app, doctree):
    if app.env.docname.startswith("reference/"):
        return
    targets = targets_from(Path(doctree["source"]).read_text("utf-8"))
    for literal in list(doctree.findall(nodes.literal)):
        call = re.fullmatch(r"(?:res\.|results\.)?([\w.]+)(\(.*\))?", literal.astext())
        linked = isinstance(literal.parent, nodes.reference | nodes.title | addnodes.pending_xref)
        if call and call[1] in targets and not linked:
            target = targets[call[1]]
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=target)
            literal.replace_self(link)
            link += literal


def tailor(app, what, name, thing, options, lines):
    owner, _, key = name.rpartition(".")
    if what == "method" and owner in PUBLIC:
        lines[:] = tailored(PUBLIC[owner], key, "\n".join(lines)).split("\n")


def setup(app):
    app.setup_extension("sphinx.ext.autodoc")
    app.connect("autodoc-process-docstring", tailor, priority=100)  # before the sections are read
    app.connect("builder-inited", write_pages)
    app.connect("doctree-read", add_links)
    return {"parallel_read_safe": True}
