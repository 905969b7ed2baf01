"""Sphinx's settings for the manual. Build it with `python bootstrap.py docs`."""

import bsgi

project, release = "BSGI", bsgi.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]

myst_heading_anchors = 3  # GitHub's anchors, so that one link works in both places
smartquotes = False  # or `--out` in a help text gets a dash
default_role = "literal"  # docstrings mark code as Markdown does

autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # the docstrings say what each argument may be
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"BSGI {release}"
html_logo = "../Resources/BSGI.png"
html_show_copyright = html_copy_source = False
html_static_path = html_css_files = ["site.css"]
