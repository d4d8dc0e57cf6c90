"""Sphinx's settings for `make docs`."""

import re
from pathlib import Path
from typing import Any

import ctrl_momentum

project = "ctrl_momentum"
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
]
html_theme, html_title, html_show_copyright = "furo", project, False
templates_path = ["_templates"]

myst_enable_extensions = ["dollarmath"]
# The formulas in a sentence are short, and MathJax would break one inside its brackets.
mathjax4_config = {"output": {"linebreaks": {"inline": False}}}
# The pages link to one another's headings as they do on GitHub.
myst_heading_anchors = 3
nb_execution_raise_on_error = True
nb_execution_timeout = 300

# The docstrings put code between single backticks.
default_role = "literal"
add_module_names = False
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "exclude-members": "shown, stored",
    "member-order": "bysource",
}
autodoc_typehints = "none"
# Attributes are listed as parameters are, so one entry may describe several.
napoleon_custom_sections = [("Attributes", "params_style")]
# `sweep` and `Sweep` would be one file where names ignore case.
autosummary_filename_map = {
    f"ctrl_momentum.{name}": f"ctrl_momentum.{name}-class"
    for name in ctrl_momentum.__all__
    if not name.islower() and name.lower() in ctrl_momentum.__all__
}

copybutton_prompt_text, copybutton_prompt_is_regexp = r">>> |\.\.\. |\$ ", True

# Outside code, a bar is an absolute value and a star marks the minimiser.
_PLAIN_SIGN = re.compile(r"(`[^`]*`)|([|*])")


def keep_signs_plain(_app: Any, _what: str, _name: str, _object: Any, _options: Any, lines: list[str]) -> None:
    """Stop reStructuredText from reading a docstring's mathematics as markup."""
    end = lines.index("Examples") if "Examples" in lines else len(lines)
    lines[:end] = [_PLAIN_SIGN.sub(lambda sign: sign[1] or "\\" + sign[2], line) for line in lines[:end]]


def link_to_notebooks(_app: Any, page: str, source: list[str]) -> None:
    """In the repository the course links to its sources. In the site it links to the students' pages."""
    if page == "lessons/README":
        text = re.sub(r"\.\./\.\./ctrl_momentum/course/lessons/(.*?)\.md", r"../generated/lessons/\1.ipynb", source[0])
        text = text.replace("The links lead to the sources, where the answers are folded away.", "")
        source[0] = text + "\n```{toctree}\n:hidden:\n:glob:\n\n../generated/lessons/*\n```\n"


def setup(app: Any) -> None:
    ctrl_momentum.write_lessons(Path(app.srcdir, "generated", "lessons"), lab="../../lab/")
    app.connect("source-read", link_to_notebooks)
    # Before napoleon, which adds markup of its own.
    app.connect("autodoc-process-docstring", keep_signs_plain, priority=400)
