"""Serve the lab from this machine. The server keeps nothing for a tab, and runs no code and opens no path for one.

Frames travel on a WebSocket, since an HTTP request costs a browser about as much as a frame's mathematics.
"""

import asyncio
import contextlib
import errno
import gc
import socket
import threading
import webbrowser
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus

from threadpoolctl import threadpool_limits
from tornado import httpserver, ioloop, web, websocket

import ctrl_momentum as cm
from ctrl_momentum.lab.events import UnknownEventError
from ctrl_momentum.lab.frames import Lab
from ctrl_momentum.lab.messages import RULE_SAVED, read_request, reply
from ctrl_momentum.lab.page_files import page_files
from ctrl_momentum.lab.slow_lane import SlowLane

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
# A request holds a link and an event. This is twice the longest address at which Tornado serves the page.
_LONGEST_REQUEST = 2**17
# A saved rule is on the page before its author has changed windows.
_WATCH_MS = 250
# The connection of a device that has left the room is closed after about this many seconds.
_PING_SECONDS = 30


@dataclass(frozen=True)
class _Shared:
    """What all connections have in common. `hosts` are the names, with the port, that the lab answers to."""

    current_lab: Callable[[], Lab]
    hosts: list[str]
    slow_lane: SlowLane
    files: dict[str, bytes] = field(default_factory=lambda: page_files("served.js"))


class _Guarded(web.RequestHandler):
    def initialize(self, shared: _Shared) -> None:
        self.shared = shared

    def prepare(self) -> None:
        """Refuse a request that names another server, or comes from another site's page."""
        host = self.request.headers.get("Host", "").lower()
        origin = self.request.headers.get("Origin", f"http://{host}").lower()
        if host not in self.shared.hosts or origin != f"http://{host}":
            self.set_status(HTTPStatus.FORBIDDEN)
            self.set_header("Content-Type", "text/plain; charset=utf-8")
            self.finish(f"This lab answers only at http://{self.shared.hosts[0]}/. Its --host option sets that name.")


class _Files(_Guarded):
    def get(self, name: str) -> None:
        name = name or "index.html"
        if name not in self.shared.files:
            raise web.HTTPError(HTTPStatus.NOT_FOUND)
        self.set_header("Content-Type", f"{_TYPES[name.rpartition('.')[2]]}; charset=utf-8")
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.write(self.shared.files[name])


class _Frames(_Guarded, websocket.WebSocketHandler):
    watch: ioloop.PeriodicCallback | None = None

    def open(self, *args: str, **kwargs: str) -> None:
        self.set_nodelay(True)
        self.announced = self.shared.current_lab()
        self.watch = ioloop.PeriodicCallback(self._announce_edit, _WATCH_MS)
        self.watch.start()

    def on_close(self) -> None:
        if self.watch:
            self.watch.stop()

    def _announce_edit(self) -> None:
        if (lab := self.shared.current_lab()) is not self.announced:
            self.announced = lab
            self._send(RULE_SAVED)

    def on_message(self, message: str | bytes) -> None:
        try:
            request = read_request(message)
        except UnknownEventError as error:
            self.close(reason=str(error))
            return
        lab, slow_lane = self.shared.current_lab(), self.shared.slow_lane
        if request.complete:
            slow_lane.start(lambda: reply(lab, request)).add_done_callback(lambda done: self._send(done.result()))
        else:
            slow_lane.give_way()
            self._send(reply(lab, request))

    def _send(self, text: str) -> None:
        """A tab that is closed while its frame is on the way is nothing to report."""
        with contextlib.suppress(websocket.WebSocketClosedError):
            self.write_message(text).add_done_callback(asyncio.Future.exception)


def serve(
    current_lab: Callable[[], Lab], host: str, port: int, browse: bool, ready: Callable[[str, str], None]
) -> None:
    """Run until interrupted. `ready` is told the URL, and the address behind it, once the lab answers there."""
    with (
        _listening(host, port) as listener,
        contextlib.closing(asyncio.new_event_loop()) as loop,
        contextlib.closing(SlowLane(loop)) as slow_lane,
        contextlib.suppress(KeyboardInterrupt),
    ):
        listener.setblocking(False)
        address, port = listener.getsockname()
        names = [host.lower(), address, *["localhost"] * (address == "127.0.0.1")]
        shared = _Shared(current_lab, [name if port == 80 else f"{name}:{port}" for name in names], slow_lane)
        application = web.Application(
            [("/frames", _Frames, {"shared": shared}), ("/(.*)", _Files, {"shared": shared})],
            websocket_max_message_size=_LONGEST_REQUEST,
            websocket_ping_interval=_PING_SECONDS,
            log_function=lambda handler: None,
        )
        loop.call_soon(lambda: httpserver.HTTPServer(application, max_body_size=_LONGEST_REQUEST).add_socket(listener))
        _warm_up(current_lab())
        ready(url := f"http://{host}:{port}/", address)
        if browse:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        # Under asyncio.run, Ctrl-C would not reach an endless loop in the user's rule.
        loop.run_forever()


def _listening(host: str, port: int) -> socket.socket:
    advice = "give an IPv4 address or a name of this machine"
    try:
        if (address := socket.gethostbyname(host)) == "0.0.0.0":
            raise cm.InputError(f"--host is {host!r}; give the name or address that the audience will type")
        return socket.create_server((address, port))
    except UnicodeError:
        raise cm.InputError(f"--host is {host!r}; {advice}") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise cm.InputError(f"port {port} is in use; stop what holds it, or pass another with --port") from None
        raise cm.InputError(f"cannot listen on {host!r}, port {port}: {error.strerror}; {advice}") from None


def _warm_up(lab: Lab) -> None:
    """Load the libraries now, so that they do not hold up the first slider."""
    lab.frame()
    Lab().frame("preset=mini-batches", complete=True)
    # The libraries' objects would otherwise make each full collection a visible pause.
    gc.freeze()
    # After even a tiny product, BLAS's threads spin for a tenth of a second on the cores that the browser paints with.
    threadpool_limits(1)
