"""`make docs`: rebuild the API reference from the docstrings, and the gallery from the simulations."""

import dataclasses
import importlib
import inspect
import io
import re
import sys
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import ctrl_momentum as cm

DOCS = Path(__file__).parent
SIMULATIONS = DOCS.parent / "simulations"
#: The names that most users need, by task. They come first, and are left out of their topics.
ESSENTIALS = {
    "Set the model against the real optimizer": ("compare", "feedback_loop", "measure"),
    "Choose a method": ("GradientDescent", "HeavyBall", "Nesterov", "TorchSGD", "Adam", "Method", "from_torch"),
    "State a problem": ("Quadratic", "LeastSquares", "Objective", "read_data", "TorchProblem"),
    "Run it, and see its limits": ("simulate", "pole_map", "max_step_size"),
    "Find out what to set": ("diagnose", "diagnose_log", "tune", "Monitor"),
    "Map, prove and design": ("sweep", "certify", "design"),
}
#: The topic of each part of the package, in the page's order. A part that is not listed is a topic of its own.
TOPICS = {
    "methods": "Methods",
    "adapters": "Methods",
    "problems": "Problems",
    "files": "Files",
    "runs": "Runs",
    "linear": "The linear model",
    "noise": "Noise and step limits",
    "limits": "Noise and step limits",
    "comparison": "Model against actual",
    "experiments": "Model against actual",
    "identification": "Model against actual",
    "sweeps": "Sweeps",
    "certificates": "Certificates",
    "horizons": "Finite horizons",
    "synthesis": "Design",
    "advice": "Verdicts and advice",
    "lab": "The lab",
    "networks": "PyTorch",
    "training": "PyTorch",
    "plots": "Figures and reports",
    "reports": "Figures and reports",
    "checks": "Errors",
}
#: Tables and type aliases have no docstring or module of their own.
VALUES = {
    "METHODS": "maps each `--method` name to a tuning for [m, L]",
    "State": "is the type of a rule's state",
    "Gradient": "is the type of the gradient that a rule is handed",
}


def signature(function: Any) -> str:
    shown = []
    for parameter in inspect.signature(function).parameters.values():
        bare = parameter.replace(annotation=inspect.Parameter.empty)
        shown.append(re.sub(r"<class '.*\.(\w+)'>", r"\1", str(bare)))
    return f"({', '.join(name for name in shown if name != 'self')})"


def markdown(docstring: str) -> str:
    """A numpydoc docstring as Markdown."""
    text, *sections = re.split(r"\n(\w+)\n-{3,}\n", docstring)
    parts = [text.strip()]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        else:
            entries = re.findall(r"^(\S.*)\n((?: .*\n?)+)", body, re.M)
            parts.append("\n".join(f"- `{name}`: {' '.join(words.split())}" for name, words in entries))
    return "\n\n".join(parts)


def members(kind: type) -> list[str]:
    """A line for each documented member that the class adds."""
    lines = []
    for name, member in vars(kind).items():
        target = getattr(member, "__func__", None) or getattr(member, "fget", None) or getattr(member, "func", member)
        is_value = isinstance(member, property | cached_property)
        inherited = any(hasattr(base, name) for base in kind.__bases__) and not getattr(target, "__doc__", None)
        if inspect.isfunction(target) and not name.startswith("_") and not inherited:
            call = "" if is_value else signature(getattr(kind, name))
            summary = " ".join((target.__doc__ or "").split("\n\n")[0].split())
            lines.append(f"- `.{name}{call}`" + f": {summary}" * bool(summary))
    return lines


def entry(name: str, value: Any) -> str:
    is_result = inspect.isclass(value) and hasattr(value, "shown")
    plain = is_result or (inspect.isclass(value) and (inspect.isabstract(value) or issubclass(value, Exception)))
    parts = [f"### `{name}{'' if plain else signature(value)}`", markdown(inspect.getdoc(value) or "")]
    if is_result:
        fields = [f"`{field.name}`" for field in dataclasses.fields(value) if not field.name.startswith("_")]
        parts.append(f"Fields: {', '.join(fields)}.")
    return "\n\n".join(filter(None, [*parts, "\n".join(members(value)) if inspect.isclass(value) else ""]))


def by_topic(names: Iterable[str]) -> dict[str, list[str]]:
    """The names under the topic of the module that defines each, with those of one module together."""
    topics: dict[str, list[str]] = {topic: [] for topic in TOPICS.values()}
    for name in sorted(names, key=lambda name: (getattr(cm, name).__module__, name.lower())):
        part = getattr(cm, name).__module__.split(".")[1]
        topics.setdefault(TOPICS.get(part, part.capitalize()), []).append(name)
    return {topic: inside for topic, inside in topics.items() if inside}


def anchor(heading: str) -> str:
    """The link target that GitHub gives a heading."""
    return "#" + re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def table(columns: tuple[str, str], rows: dict[str, Iterable[str]]) -> str:
    lines = [f"| {' | '.join(columns)} |", "|---|---|"]
    for label, names in rows.items():
        lines.append(f"| {label} | {', '.join(f'`{name}`' for name in names)} |")
    return "\n".join(lines)


def api_reference() -> str:
    essentials = [name for names in ESSENTIALS.values() for name in names]
    topics = by_topic(name for name in cm.__all__ if name not in essentials and name not in VALUES)
    parts = [
        "# API reference",
        "Built from the docstrings by `make docs`. Most work needs only [the essentials](#essentials):",
        table(("To", "Use"), ESSENTIALS),
        "The other names follow by topic:",
        table(("Topic", "Names"), {f"[{topic}]({anchor(topic)})": names for topic, names in topics.items()}),
        " ".join(f"`cm.{name}` {meaning}." for name, meaning in VALUES.items()),
    ]
    for heading, names in {"Essentials": essentials, **topics}.items():
        parts.append(f"## {heading}")
        parts += [entry(name, getattr(cm, name)) for name in names]
    return "\n\n".join(parts) + "\n"


def gallery(redrawn: Collection[str] | None = None) -> str:
    """The page. Its pictures are drawn again: all of them, or those named."""
    import matplotlib.pyplot as plt
    from PIL import Image

    sys.path.append(str(SIMULATIONS))
    parts = [
        "# Gallery",
        "Run a script as `python simulations/NAME.py`. It prints its numbers beside the theory's, saves its figure in\n"
        "`output/`, and shows it if there is a screen.",
    ]
    for name in sorted(path.stem for path in SIMULATIONS.glob("*.py") if path.stem not in ("stage", "demo")):
        run = importlib.import_module(name).run
        if redrawn is None or name in redrawn:
            stream = io.BytesIO()
            run().savefig(stream, dpi=85)
            plt.close("all")
            Image.open(stream).convert("RGB").quantize(128).save(DOCS / "gallery" / f"{name}.png", optimize=True)
        parts += [f"## [{name}](../simulations/{name}.py)", run.__doc__, f"![{name}](gallery/{name}.png)"]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (DOCS / "api.md").write_text(api_reference(), encoding="utf-8")
    (DOCS / "gallery.md").write_text(gallery(), encoding="utf-8")
