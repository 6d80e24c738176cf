"""Sphinx settings: sphinx-build -W docs docs/_build"""

project = "invreg"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_default_options = {"members": True}
numpydoc_show_class_members = False
html_theme_options = {"page_width": "1100px"}
