"""Serve the lab from this machine. The server keeps nothing for a tab, and runs no code and opens no path for one."""

import contextlib
import errno
import gc
import json
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

import ctrl_momentum as cm
from ctrl_momentum.lab.events import UnknownEventError
from ctrl_momentum.lab.frames import Lab, read_request
from ctrl_momentum.lab.page_files import page_files

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
# A request holds a link and an event, which come to a few hundred bytes.
_LONGEST_REQUEST = 65_536
_IDLE_SECONDS = 120
# Slow figures on another thread hand the interpreter back after this many seconds.
_SWITCH_INTERVAL = 1e-4


class _Server(ThreadingHTTPServer):
    # A class opens the link all at once.
    request_queue_size = 128

    def __init__(self, host: str, port: int, current_lab: Callable[[], Lab]) -> None:
        super().__init__((host, port), _Handler)
        self.current_lab, self.files, self.slow_work = current_lab, page_files("served.js"), threading.Lock()
        names = {host.lower(), *["127.0.0.1", "localhost"] * (host in ("127.0.0.1", "localhost"))}
        port = self.server_address[1]
        self.hosts = {name if port == 80 else f"{name}:{port}" for name in names}

    def server_bind(self) -> None:
        # The usual one also looks up the machine's name, which can take seconds offline.
        TCPServer.server_bind(self)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A tab that is closed while its frame is on the way is nothing to report."""
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = _IDLE_SECONDS
    # Room for a whole frame, so that it leaves with its headers in one write.
    wbufsize = 2**18

    def do_GET(self) -> None:
        name = self.path.partition("?")[0].removeprefix("/") or "index.html"
        if not self._is_ours():
            self.send_error(HTTPStatus.FORBIDDEN)
        elif name in self.server.files:
            self._send(self.server.files[name], _TYPES[name.rpartition(".")[2]])
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not self._is_ours():
            self.send_error(HTTPStatus.FORBIDDEN)
        elif self.path != "/frame":
            self.send_error(HTTPStatus.NOT_FOUND)
        elif not (length.isdecimal() and len(length) < 10 and int(length) <= _LONGEST_REQUEST):
            self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        else:
            self._send_frame(self.rfile.read(int(length)))

    def _send_frame(self, body: bytes) -> None:
        try:
            query, event, complete = read_request(body)
            # One at a time, so that a class's slow figures cannot crowd out its sliders.
            with self.server.slow_work if complete else contextlib.nullcontext():
                frame = self.server.current_lab().frame(query, event, complete)
        except UnknownEventError:
            self.send_error(HTTPStatus.BAD_REQUEST)
        except Exception:
            self.send_error(HTTPStatus.INTERNAL_SERVER_ERROR)
            self.wfile.flush()
            raise
        else:
            self._send(json.dumps(frame).encode(), "application/json")

    def _is_ours(self) -> bool:
        """Whether the request names this server, and comes from no other site's page."""
        host = self.headers.get("Host", "").lower()
        return host in self.server.hosts and self.headers.get("Origin", f"http://{host}").lower() == f"http://{host}"

    def _send(self, content: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """A drag makes sixty requests a second, so none is logged."""


def serve(current_lab: Callable[[], Lab], host: str, port: int, browse: bool, ready: Callable[[str], None]) -> None:
    """Run until interrupted. `ready` is told the URL once the lab answers there."""
    try:
        if socket.gethostbyname(host) == "0.0.0.0":
            raise cm.InputError(f"--host is {host!r}; give the name or address that the audience will type")
        server = _Server(host, port, current_lab)
    except UnicodeError:
        raise cm.InputError(f"--host is {host!r}; give an IPv4 address or a name of this machine") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise cm.InputError(f"port {port} is in use; stop what holds it, or pass another with --port") from None
        raise cm.InputError(
            f"cannot listen on {host}:{port}: {error.strerror}; give an IPv4 address or a name of this machine"
        ) from None
    with server, contextlib.suppress(KeyboardInterrupt):
        _warm_up(current_lab())
        ready(url := f"http://{host}:{server.server_address[1]}/")
        if browse:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.serve_forever()


def _warm_up(lab: Lab) -> None:
    """Load the libraries now, so that they do not hold up the first slider."""
    lab.frame()
    Lab().frame("preset=mini-batches", complete=True)
    # The libraries' objects would otherwise make each full collection a visible pause.
    gc.freeze()
    sys.setswitchinterval(_SWITCH_INTERVAL)
