"""What the page and Python say to each other, in any home."""

import contextlib
import json
import logging
from typing import Any, NamedTuple

from ctrl_momentum.lab.events import UnknownEventError
from ctrl_momentum.lab.frames import Lab

#: Sent unasked, when the file that holds the user's rule has changed.
RULE_SAVED = json.dumps({"saved": True})


class Request(NamedTuple):
    """The page's name for a request, and the arguments of `Lab.frame`."""

    id: str
    query: str
    event: Any
    complete: bool
    unseen: list[str]


def read_request(text: str | bytes) -> Request:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"id": str(name), "query": str(query), **rest} if isinstance(unseen := rest.get("unseen", []), list):
                return Request(name, query, rest.get("event"), bool(rest.get("complete")), unseen)
    raise UnknownEventError("a request must be JSON, with an id and a query")


def reply(lab: Lab, request: Request) -> str:
    """The frame as JSON, or the error in its place."""
    try:
        frame = lab.frame(request.query, request.event, request.complete, request.unseen)
        return json.dumps({"id": request.id, "frame": frame}, check_circular=False, separators=(",", ":"))
    except Exception as error:
        if not isinstance(error, UnknownEventError):
            logging.getLogger(__name__).exception("The lab could not work out a frame for %r", request.query)
        return json.dumps({"id": request.id, "error": f"{type(error).__name__}: {error}"})
