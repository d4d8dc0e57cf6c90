"""Start the `lab` of the given `ctrl-momentum` on a free loopback port, and fetch its page, its files and a frame."""

import asyncio
import json
import re
import subprocess
import sys
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

from tornado.websocket import websocket_connect

_PATIENCE_SECONDS = 120
# What the page links to, and what its scripts import.
_REFERENCE = re.compile(r"""(?:src=|href=|from |import )["'](?:\./)?([\w-]+\.(?:js|css))["']""")


def fetch(url: str) -> str:
    with build_opener(ProxyHandler({})).open(url, timeout=_PATIENCE_SECONDS) as response:
        return response.read().decode()


async def ask(url: str, request: dict[str, object]) -> str | bytes | None:
    connection = await websocket_connect(urljoin(url, "frames").replace("http", "ws", 1))
    await connection.write_message(json.dumps(request))
    return await asyncio.wait_for(connection.read_message(), _PATIENCE_SECONDS)


def check(url: str) -> None:
    fetched, waiting = set(), {"index.html"}
    while waiting:
        fetched.add(name := waiting.pop())
        waiting |= set(_REFERENCE.findall(fetch(urljoin(url, name)))) - fetched
    assert {"lab.css", "app.js"} <= fetched, fetched
    request = {"id": "a", "query": "method=heavy-ball&step_size=1&beta=0.81", "complete": True}
    frame = json.loads(asyncio.run(ask(url, request)))["frame"]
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
