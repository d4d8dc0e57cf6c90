"""The methods on offer: the built-in ones, and the user's own."""

import contextlib
import re
import sys
import traceback
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import ctrl_momentum as cm
from ctrl_momentum.lab.settings import BOUNDS, Settings

#: What the editor holds at first.
EXAMPLE = """\
# The sliders are self.step_size, self.beta and self.extra.
states = ("x", "z")


def update(self, state, gradient):
    x, z = state
    z = gradient(x) + self.beta * z
    return x - self.step_size * z, z
"""
_TYPED_FILE, _MODULE = "<your rule>", "ctrl_momentum_lab_rule"


@dataclass(frozen=True, eq=False)
class Rule:
    """A method whose step size, momentum and `extra` parameter the sliders set.

    `definition` is the Python that defines its class, and `file` is where the user wrote that.
    """

    template: cm.Method
    extra: str | None = None
    definition: str = ""
    file: str = ""

    @classmethod
    def of(cls, method: cm.Method, definition: str = "", file: str = "") -> "Rule":
        """The third slider goes to the first other parameter that is a number within its range."""
        low, high = BOUNDS["extra"]
        others = (
            name
            for name, value in method.parameters.items()
            if name not in (method.step_name(), method.momentum_name())
            and isinstance(value, float)
            and low <= value <= high
        )
        return cls(method, next(others, None), definition, file)

    @property
    def names(self) -> dict[str, str]:
        """The method's parameter for each setting that it has."""
        names = {"step_size": self.template.step_name(), "beta": self.template.momentum_name(), "extra": self.extra}
        return {setting: name for setting, name in names.items() if name}

    def method(self, settings: Settings) -> cm.Method:
        return self.template.replace(**{name: getattr(settings, setting) for setting, name in self.names.items()})

    def code(self, method: cm.Method) -> str:
        """The Python that assigns `method`."""
        kind = type(method)
        values = ", ".join(f"{name}={value!r}" for name, value in method.parameters.items())
        prefix = "cm." * (getattr(cm, kind.__name__, None) is kind)
        return f"{self.definition}method = {prefix}{kind.__name__}({values.replace('array(', 'np.array(')})"


RULES = {
    "gradient-descent": Rule(cm.GradientDescent(1.0)),
    "heavy-ball": Rule(cm.HeavyBall(1.0, 0.5)),
    "nesterov": Rule(cm.Nesterov(1.0, 0.5)),
    "general-momentum": Rule(cm.GeneralMomentum(1.0, 0.5, 0.5), "gamma"),
    "quasi-hyperbolic": Rule(cm.QuasiHyperbolic(1.0, 0.5, 0.5), "nu"),
    "pid": Rule(cm.PIDOptimizer(1.0, 0.5, 0.5), "derivative"),
    "clipped-momentum": Rule(cm.ClippedMomentum(1.0), "limit"),
    "adam": Rule(cm.Adam()),
    "extragradient": Rule(cm.Extragradient(1.0)),
    "optimistic-gradient": Rule(cm.OptimisticGradient(1.0)),
}


def run_definition(code: str) -> dict[str, Any]:
    """Run the user's code, and give what it defines. Only the exported page does this, inside the browser."""
    # A dataclass looks its module up by name.
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    exec("import numpy as np\nimport ctrl_momentum as cm", vars(module))
    exec(compile(code, _TYPED_FILE, "exec"), vars(module))
    return vars(module)


def typed_rule(code: str) -> Rule:
    """The rule whose `update`, and perhaps `states` and `start`, the editor holds."""
    defined = run_definition(code)
    if not callable(defined.get("update")):
        raise cm.InputError("the code defines no update; write def update(self, state, gradient)")
    sliders = ["step_size", *(name for name in ("beta", "extra") if re.search(rf"^[^#\n]*\.{name}\b", code, re.M))]
    members = [f"{name}: float" for name in sliders]
    members += [f"{name} = {name}" for name in ("states", "period", "start", "update") if name in defined]
    wrapper = "from dataclasses import dataclass\n\n\n@dataclass(frozen=True)\nclass Own(cm.Method):\n"
    wrapper += "".join(f"    {member}\n" for member in members)
    exec(wrapper, defined)
    method = defined["Own"](**dict.fromkeys(sliders, 0.5))
    return Rule(method, "extra" if "extra" in sliders else None, f"{code.rstrip()}\n\n\n{wrapper}\n\n")


def fault_in(error: BaseException, file: str = "") -> str:
    """An error in words, with the last line of the user's code that led to it."""
    if isinstance(error, SyntaxError):
        return f"line {error.lineno}: SyntaxError: {error.msg}"
    cause = str(error) if isinstance(error, cm.InputError) else f"{type(error).__name__}: {error}"
    places = traceback.extract_tb(error.__traceback__)
    with contextlib.suppress(IndexError):
        return f"line {[place.lineno for place in places if place.filename in (_TYPED_FILE, file)][-1]}: {cause}"
    return cause
