"""Settings in the query of a link. Whatever cannot be used is named, never passed over."""

import dataclasses
import math
import reprlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

from ctrl_momentum.lab.settings import BOUNDS, OWN, PRESETS, VIEWS, Settings

#: The names that `method` and `problem` may take.
Choices = Mapping[str, Collection[str]]
# A mangled link can hold any number of faults, and the page has room for a few.
_MOST_COMPLAINTS = 6


def to_query(settings: Settings) -> str:
    values = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    values["views"] = None if settings.views == VIEWS else ",".join(settings.views)
    values["pin"] = settings.pin and to_query(settings.pin)
    return urlencode({name: value for name, value in values.items() if value is not None}, safe=",")


def from_query(query: str, usual: Settings, choices: Choices) -> tuple[Settings, list[str]]:
    """The settings in a link, and a sentence on each part of it that was mended or left out."""
    complaints = ['The link has "&amp;", which was read as "&".'] * ("&amp;" in query)
    pairs = _pairs(query)
    texts = dict(pairs)
    if len(set(pairs)) > len(texts):
        complaints.append("The link gives a setting twice, and the last value was used.")
    settings = PRESETS.get(texts.get("preset", ""), usual)
    for name, text in texts.items():
        try:
            settings = settings.changed(**_read(name, text, usual, choices))
        except ValueError as error:
            complaints.append(not_used(f"{name}={text}", str(error)))
    if settings.pin and settings.pin.problem != settings.problem:
        complaints.append("The link's pin was not used: it is on another problem.")
        settings = settings.changed(pin=None)
    if len(complaints) > _MOST_COMPLAINTS:
        complaints[_MOST_COMPLAINTS:] = [f"{len(complaints) - _MOST_COMPLAINTS} more parts were not used."]
    return settings, complaints


def _pairs(query: str) -> list[tuple[str, str]]:
    return parse_qsl(query.replace("&amp;", "&"), keep_blank_values=True)


def not_used(part: str, reason: str) -> str:
    return f"The link's {reprlib.repr(part)} was not used: {reason.rstrip('.')}."


def idle_parts(query: str, settings: Settings, unused: Mapping[str, str]) -> list[str]:
    """A sentence on each number of the link that was read into `settings`, but is `unused` there.

    The page's own links give every setting, so in those a number that is still at its default says nothing.
    """
    if ("method", OWN) in _pairs(query) and settings.method != OWN:
        # The numbers may be for the rule that has yet to be run.
        return []
    is_own_link = query == to_query(settings)
    return [
        not_used(f"{name}={text}", unused[name])
        for name, text in dict(_pairs(query)).items()
        if name in unused
        and _as_float(text) == getattr(settings, name)
        and not (is_own_link and getattr(settings, name) == getattr(Settings, name))
    ]


def without_one_part(query: str, usual: Settings, choices: Choices) -> Iterator[tuple[str, Settings]]:
    """Each part of a link, and the settings that the other parts give. Names, which change the most, come last."""
    texts = dict(_pairs(query))
    for name in ("pin", *BOUNDS, *choices):
        if name in texts:
            others = urlencode({other: text for other, text in texts.items() if other != name})
            yield f"{name}={texts[name]}", from_query(others, usual, choices)[0]


def _read(name: str, text: str, usual: Settings, choices: Choices) -> dict[str, Any]:
    if name == "preset":
        _choice(text, PRESETS)
        return {}
    if name == "method" and text == OWN and OWN not in choices[name]:
        raise ValueError("no rule of your own is running")
    if name in choices:
        return {name: _choice(text, choices[name])}
    if name in BOUNDS:
        return {name: _number(text, *BOUNDS[name])}
    if name == "views":
        return {name: tuple(dict.fromkeys(_choice(view, VIEWS) for view in text.split(",")))}
    if name == "pin":
        if "pin" in text or from_query(text, usual, choices)[1]:
            raise ValueError("it is not a setting that this lab can show")
        return {name: from_query(text, usual, choices)[0].bare}
    raise ValueError(f"the settings are {', '.join(['preset', *choices, *BOUNDS, 'views', 'pin'])}")


def _choice(text: str, choices: Collection[str]) -> str:
    if text not in choices:
        raise ValueError(f"choose from {', '.join(choices)}")
    return text


def _as_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _number(text: str, low: float, high: float) -> float:
    value = _as_float(text)
    is_whole = isinstance(low, int)
    if not low <= value <= high or (is_whole and not value.is_integer()):
        raise ValueError(f"give a {'whole ' * is_whole}number from {low:g} to {high:g}")
    return value
