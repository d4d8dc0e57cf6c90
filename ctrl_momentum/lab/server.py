"""Serve the lab."""

import asyncio
import contextlib
import errno
import gc
import logging
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop

import ctrl_momentum as cm
from ctrl_momentum.lab.frames import Frame, rate_map
from ctrl_momentum.lab.scenes import Given, scene_for
from ctrl_momentum.lab.session import Session
from ctrl_momentum.lab.settings import Settings

MAX_UNKNOWNS = 1000
_MAX_DATA_VALUES = 2_000_000


def serve(given: Given | None, host: str, port: int, browse: bool, ready: Callable[[str], None]) -> None:
    """Run until interrupted. `ready` is told the URL once the lab answers there."""
    if given:
        _check(given.problem)
    if host in ("", "0.0.0.0", "::"):
        raise cm.InputError(f"--host is {host!r}; give the name or address that the audience will type")
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise cm.InputError(f"port {port} is in use; stop what holds it, or pass another with --port") from None
        raise cm.InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setblocking(False)
    # A frame is many small messages, which Nagle's algorithm would hold back. Connections inherit this.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port = listener.getsockname()[1]
    origins = [f"{name}:{port}" for name in ({host, "localhost"} if host == "127.0.0.1" else {host})]
    # The user's own Bokeh settings must neither send the page to the internet nor let other sites connect to it.
    os.environ.update(BOKEH_RESOURCES="server", BOKEH_ALLOW_WS_ORIGIN=",".join(origins))
    logging.getLogger("bokeh.server.views.ws").addFilter(_is_news)
    _warm_up(given)

    async def listen() -> None:
        tornado = BokehTornado({"/": lambda page: Session(page, given, background)}, extra_websocket_origins=origins)
        http = HTTPServer(tornado)
        http.add_socket(listener)
        BaseServer(IOLoop.current(), tornado, http).start()
        ready(url := f"http://{host}:{port}/")
        if browse:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        await asyncio.Event().wait()

    background = ThreadPoolExecutor(1)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(listen())
    finally:
        background.shutdown(cancel_futures=True)


def _is_news(record: logging.LogRecord) -> bool:
    """Bokeh warns when a tab is closed while a frame is on its way to it, which is nothing to act on."""
    return record.msg != "Failed sending message as connection was closed"


def _warm_up(given: Given | None) -> None:
    """Load python-control and the sweep kernel now, so that they do not hold up the first slider."""
    frame = Frame(Settings(), scene_for("file" if given else "valley", Settings().kappa, given)).computed()
    frame.slow_figures()
    rate_map(*frame.map_key)
    # The libraries' objects would otherwise make each full collection a visible pause.
    gc.freeze()
    # Slow work on the other thread hands the interpreter back sooner.
    sys.setswitchinterval(5e-4)


def _check(problem: Any) -> None:
    values = problem.X.size if hasattr(problem, "X") and not problem.quadratic else 0
    if problem.dimension > MAX_UNKNOWNS or values > _MAX_DATA_VALUES:
        raise cm.InputError(
            f"{problem} is too large to run live (the limits are {MAX_UNKNOWNS:,} unknowns and, for the logistic "
            f"loss, {_MAX_DATA_VALUES:,} values); use report"
        )
