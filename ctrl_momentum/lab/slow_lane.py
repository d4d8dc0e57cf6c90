"""The server's thread for slow figures, which gives way to the quick frames that it shares an interpreter with."""

import asyncio
import functools
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# In seconds: long enough for a quick frame to be worked out, and painted by a browser on the same cores.
_REST = 0.02
# A rest is taken in naps of this length, so that it can be cut short.
_NAP = 0.002
# Slow work then goes on for at least this long, so that a class's sliders cannot hold it up for ever.
_LEAST_TURN = 0.01
# It hands the interpreter back this soon after a request arrives.
_SWITCH_INTERVAL = 1e-4


class SlowLane:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        # The work is in libraries and in the user's rule, so only a trace function can pause it.
        self._thread = ThreadPoolExecutor(1, initializer=sys.settrace, initargs=(self._rest_if_asked,))
        self._loop, self._quick_thread = loop, threading.get_ident()
        self._rests_until = 0.0
        self._is_asked_to_rest = False
        sys.setswitchinterval(_SWITCH_INTERVAL)

    def start(self, work: Callable[[], str]) -> "asyncio.Future[str]":
        return self._loop.run_in_executor(self._thread, work)

    def give_way(self) -> None:
        if (now := time.monotonic()) > self._rests_until + _LEAST_TURN:
            self._rests_until, self._is_asked_to_rest = now + _REST, True

    def _rest_if_asked(self, frame: object, event: str, argument: object) -> None:
        if self._is_asked_to_rest:
            self._is_asked_to_rest = False
            while time.monotonic() < self._rests_until and not self._holds_up_quick_frame():
                time.sleep(_NAP)

    def _holds_up_quick_frame(self) -> bool:
        """In Python 3.11 all instances share a cached property's lock, which the resting thread may hold."""
        return sys._current_frames()[self._quick_thread].f_code is functools.cached_property.__get__.__code__

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
