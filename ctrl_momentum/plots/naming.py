"""What results in one figure have in common, for its title, and what tells them apart, for its legend."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ctrl_momentum.methods.base import Method
from ctrl_momentum.results import readable
from ctrl_momentum.runs.run import Run
from ctrl_momentum.runs.source import GradientSource

#: The settings behind a result, by name.
Traits = dict[str, Any]
_SYMBOLS = {"beta": "β", "gamma": "γ", "curvature": "λ", "kappa": "κ"}
# These say what they are without their names. A remark is too long for a legend, so only a title has it.
_BARE = ("method", "problem", "scope", "remark")
# These are mentioned only where nothing else tells two results apart.
_MINOR = ("x0", "seed", "steps")


def traits_of(method: Any, **others: Any) -> Traits:
    """A method's name and parameters, followed by the `others`."""
    if isinstance(method, Method):
        return {"method": type(method).__name__, **method.parameters, **others}
    return {"method": method, **others}


def run_traits(run: Run) -> Traits:
    """All that a run was given."""
    return traits_of(run.method, **conditions_traits(run.source), x0=run.x[0], steps=run.steps)


def conditions_traits(source: GradientSource) -> Traits:
    switches = {"schedule": source.schedule is not None, "drift": source.drift is not None}
    amounts = {name: getattr(source, name) for name in ("delay", "noise", "batch_size", "seed")}
    return {"problem": source.problem, **amounts, **switches}


def without(traits: Traits, *names: str | None) -> Traits:
    """The settings but for those that the figure varies."""
    return {name: value for name, value in traits.items() if name not in names}


def spoken(name: str) -> str:
    """A setting's name, or its usual symbol."""
    return _SYMBOLS.get(name, name.replace("_", " "))


def _phrase(name: str, value: Any) -> str:
    if name in _BARE:
        return str(value or "")
    if value is None or isinstance(value, bool):
        return spoken(name) if value else f"no {spoken(name)}"
    return f"{spoken(name)} = {readable(value)}"


def _phrases(traits: Traits, names: Iterable[str]) -> str:
    return ", ".join(filter(None, (_phrase(name, traits[name]) for name in names if name in traits)))


def _differing(results: list[Traits]) -> list[str]:
    names = dict.fromkeys(name for traits in results for name in traits)
    return [name for name in names if len({_phrases(traits, [name]) for traits in results}) > 1]


def in_common(results: list[Traits]) -> str:
    """The settings that all share, without those that are switched off."""
    left_out = {*_differing(results), *_MINOR}
    in_use = (name for name, value in results[0].items() if name in _SYMBOLS or np.ndim(value) or value)
    return _phrases(results[0], (name for name in in_use if name not in left_out))


def distinct_names(results: list[Traits]) -> list[str]:
    """A name for each, from the settings that differ. Results that are alike in all of them are numbered."""
    differing = [name for name in _differing(results) if name != "remark"]
    chosen = [name for name in differing if name not in _MINOR]

    def count(names: list[str]) -> int:
        return len({_phrases(traits, names) for traits in results})

    for name in differing:
        if count([*chosen, name]) > count(chosen):
            chosen.append(name)
    names = [_phrases(traits, chosen) or _phrases(traits, _BARE[:1]) for traits in results]
    return [
        name if name and names.count(name) == 1 else f"{name or 'result'} ({place})"
        for place, name in enumerate(names, 1)
    ]
