"""Sphinx's settings."""

import numpy as np

import sklearn_ordinal

project = "sklearn_ordinal"
copyright = "2026, the sklearn_ordinal developers"
release = sklearn_ordinal.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
# summary and Summary would share a file where names ignore case.
autosummary_filename_map = {
    "sklearn_ordinal.inference.Summary": "sklearn_ordinal.inference.Summary-class"
}
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
# Quoted options in docstrings are code to be pasted.
smartquotes = False

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_sourcelink = False
html_theme_options = {"header_links_before_dropdown": 4}
html_sidebars = {"index": [], "benchmarks": []}

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": "FileNameSortKey",
    "run_stale_examples": True,
    "download_all_examples": False,
    "write_computation_times": False,
}


def _skip(app, what, name, member, skip, options):
    """Leave out members that come from Python, numpy, or scikit-learn's own plumbing."""
    plumbing = name.endswith("_request") or name in ("get_metadata_routing", "set_output")
    inherited = any(
        name in vars(base) and member is vars(base)[name]
        for base in (tuple, BaseException, np.ndarray)
    )
    return plumbing or inherited or None


def setup(app):
    app.connect("autodoc-skip-member", _skip)
