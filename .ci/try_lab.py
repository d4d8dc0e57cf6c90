"""Start the `lab` of the given `ctrl-momentum` on a free loopback port, and fetch its page, its files and a frame."""

import json
import re
import subprocess
import sys
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

_PATIENCE_SECONDS = 120
# What the page links to, and what its scripts import.
_REFERENCE = re.compile(r"""(?:src=|href=|from |import )["'](?:\./)?([\w-]+\.(?:js|css))["']""")


def fetch(url: str, body: bytes | None = None) -> str:
    with build_opener(ProxyHandler({})).open(url, body, _PATIENCE_SECONDS) as response:
        return response.read().decode()


def check(url: str) -> None:
    fetched, waiting = set(), {"index.html"}
    while waiting:
        fetched.add(name := waiting.pop())
        waiting |= set(_REFERENCE.findall(fetch(urljoin(url, name)))) - fetched
    assert {"lab.css", "app.js"} <= fetched, fetched
    request = {"query": "method=heavy-ball&step_size=1&beta=0.81", "complete": True}
    frame = json.loads(fetch(urljoin(url, "frame"), json.dumps(request).encode()))
    # Every mode rings at this setting, so the rate is √β.
    assert frame["readings"][0] == "0.9", frame["readings"]
    print(f"The lab served {len(fetched)} files, and a frame: {frame['sentence']}")


if __name__ == "__main__":
    command = [sys.argv[1], "lab", "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as lab:
        try:
            announced = re.search(r"http://127\.0\.0\.1:\d+/", lab.stdout.readline())
            assert announced, "the lab did not say where it is"
            check(announced[0])
        finally:
            lab.terminate()
