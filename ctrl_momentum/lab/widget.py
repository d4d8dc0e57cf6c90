"""The lab in a notebook."""

import re
from typing import Any

import ctrl_momentum as cm
from ctrl_momentum.checks import import_extra
from ctrl_momentum.lab.frames import Lab
from ctrl_momentum.lab.given import Given, spelt_out
from ctrl_momentum.lab.messages import read_request, reply
from ctrl_momentum.lab.page_files import SHARED_MODULES, text_of
from ctrl_momentum.lab.rules import Rule


def lab_widget(method: cm.Method | None = None, problem: cm.Problem | None = None, x0: Any = None) -> Any:
    """The lab as a notebook widget, with your own method and problem. It needs the `lab` extra.

    The sliders set the method's step size and momentum, and the first of its other parameters that lies in [0, 2].
    The widget's `query` is its state, in the form of a link's. Set it to move the widget.

    Examples
    --------
    >>> widget = cm.lab_widget(cm.Nesterov(0.5, 0.9), cm.Quadratic([0.1, 1]))
    >>> widget.query.startswith("method=own&step_size=0.5&beta=0.9")
    True
    """
    anywidget, traitlets = import_extra("anywidget", "lab"), import_extra("traitlets", "lab")
    lab = Lab(_given(problem, x0), _own(method))
    first = lab.frame()
    if trouble := first["fault"] or " ".join(first["notices"]):
        raise cm.InputError(f"the lab cannot show {method or 'heavy ball'} on this problem: {trouble}")

    def answer(widget: Any, request: str, buffers: Any) -> None:
        widget.send(reply(lab, read_request(request)))

    members = {"_esm": _one_module(), "_css": text_of("lab.css"), "query": traitlets.Unicode().tag(sync=True)}
    widget = type("LabWidget", (anywidget.AnyWidget,), members)(query=first["query"])
    widget.on_msg(answer)
    return widget


def _given(problem: Any, x0: Any) -> Given | None:
    if problem is None and x0 is None:
        return None
    if not isinstance(problem, cm.Problem):
        raise cm.InputError(f"problem is a {type(problem).__name__}; give a Problem, such as Quadratic([0.1, 1])")
    code = spelt_out(problem) or "# `problem` is the one that was given to lab_widget."
    return Given(problem, code, "your problem", x0)


def _own(method: Any) -> Rule | None:
    if method is not None and not isinstance(method, cm.Method):
        raise cm.InputError(f"method is {method!r}; give a Method with its parameters, such as HeavyBall(0.1, 0.9)")
    return None if method is None else Rule.of(method)


def _one_module() -> str:
    """A widget's code cannot import files beside it, so the modules are joined, less their imports of each other."""
    joined = "\n".join(map(text_of, (*SHARED_MODULES, "widget.js")))
    return re.sub(r'^import .* from "\./\w+\.js";$', "", joined, flags=re.M)
