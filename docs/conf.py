"""Sphinx settings. Build with `sphinx-build -W docs docs/_build`."""

project = "modelsel_sm"
myst_heading_anchors = 2
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "generated/*.md"]
html_theme = "furo"
html_title = project
html_show_copyright = False
myst_heading_anchors = 2
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
