"""Sphinx settings: sphinx-build -W docs docs/_build"""

import sys
from pathlib import Path

from docutils import nodes

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "invreg"
extensions = [
    "api_pages",
    "myst_parser",
    "numpydoc",
    "sphinx-mathjax-offline",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
]
exclude_patterns = ["_build"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "py:obj"  # so that `name` in a docstring links to that member or class
autodoc_typehints = "none"
autosummary_generate = False
maximum_signature_line_length = 70
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["manual.css"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_show_sourcelink = html_copy_source = False


def link_pictures(app, doctree):
    """Sphinx links a picture to its file if it has a scale."""
    for picture in doctree.findall(nodes.image):
        picture["scale"] = 100


def setup(app):
    app.connect("doctree-read", link_pictures)
