"""Start the lab in each of its homes, and drive it in Chromium. The benchmarks use this too."""

import functools
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
#: Where `make runtime` puts Pyodide.
RUNTIME = Path(__file__).parents[2] / "build/pyodide"
HAS_RUNTIME = any(RUNTIME.glob("numpy-*.whl"))
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True, "device_scale_factor": 2}
PATIENCE_MS = 60_000


@contextmanager
def running_lab(*arguments, port=0, log=None, cwd=None):
    """The URL of a lab on a loopback port."""
    command = [sys.executable, "-m", "ctrl_momentum", "lab", "--no-browser", "--port", *map(str, (port, *arguments))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, cwd=cwd) as process:
        try:
            yield next(url[0] for line in process.stdout if (url := re.search(r"http://\S+", line)))
        finally:
            process.terminate()


class _QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, format, *args):
        pass


@contextmanager
def static_host(folder):
    """The URL of a plain file server on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_QuietFiles, directory=folder)) as server:
        server.handle_error = lambda request, address: None
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/"
        finally:
            server.shutdown()


@contextmanager
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET) as chromium:
        yield chromium


class Tab:
    def __init__(self, chromium, url=None, watch_requests=True, **device):
        self.context = chromium.new_context(**{"viewport": {"width": 1366, "height": 768}, **device})
        self.context.set_default_timeout(PATIENCE_MS)
        self.page, self.errors, self.requests = self.context.new_page(), [], []
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        if watch_requests:
            self.context.on("request", lambda request: self.requests.append(request.url))
        if url:
            self.open(url)

    def open(self, url):
        self.page.goto(url)
        self.settle(after=0)

    def follow(self, query):
        """Open another link as Back does, without loading the page again. It returns the frames shown before."""
        return self.page.evaluate(
            """(query) => {
              history.replaceState(null, "", `?${query}`)
              dispatchEvent(new PopStateEvent("popstate"))
              return document.querySelector(".cm-lab").dataset.frames
            }""",
            query,
        )

    def _state(self, name):
        return self.page.evaluate(f"document.querySelector('.cm-lab').dataset.{name}")

    def wait_until(self, condition):
        """`condition` is JavaScript, in which `lab` is the page's root."""
        self.page.wait_for_function(
            f"() => {{ const lab = document.querySelector('.cm-lab'); return lab && ({condition}) }}", polling=20
        )

    def settle(self, after):
        """Wait for Python, for a newer frame, and for its slow figures."""
        self.wait_until(
            f"""lab.dataset.frames > {after} && lab.dataset.complete == 'true'
            && !/Python is/.test(lab.querySelector('.status').textContent)"""
        )

    @contextmanager
    def changing(self):
        before = self._state("frames")
        yield self.page
        self.settle(before)

    @property
    def settings(self):
        return dict(parse_qsl(self._state("query")))

    @property
    def link(self):
        self.wait_until("location.search == '?' + lab.dataset.query")
        return self.page.evaluate("location.href")

    def text(self, part):
        return self.page.locator(f".cm-lab .{part}").text_content()

    def readings(self, pinned=False):
        """The table, by each figure's name without its scope."""
        names = self.page.locator(".readings dt").all_text_contents()
        values = self.page.locator(".readings dd.pinned" if pinned else ".readings dt + dd").all_text_contents()
        return {name.partition(" (")[0]: value for name, value in zip(names, values, strict=True)}

    def pixel(self, view, across, down):
        """Where these shares of a view are on the screen."""
        box = self.page.locator(f"[data-view={view}] .area").bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def pole_pixel(self, pole):
        """The z-plane is drawn from −1.3 to 1.3."""
        return self.pixel("poles", 0.5 + pole.real / 2.6, 0.5 - pole.imag / 2.6)

    def close(self):
        self.context.close()
