"""`ctrl-momentum lab`: its server, and its export."""

import asyncio
import contextlib
import http.client
import io
import json
import socket
import sys
import zipfile
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

import ctrl_momentum as cm
from ctrl_momentum.lab import export, slow_lane
from tests.lab import states
from tests.lab.conftest import DATA_NAME
from tests.processes import run_python
from tests.test_optional_packages import ONLY_NUMPY

pytestmark = pytest.mark.xdist_group("lab")


def status_of(url, path="/", **headers):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def exchange(url, text, **headers):
    """The server's reply to one message, or None if it hangs up."""

    async def once():
        connection = await websocket_connect(HTTPRequest(f"ws://{urlsplit(url).netloc}/frames", headers=headers))
        await connection.write_message(text)
        answer = await connection.read_message()
        connection.close()
        while answer and await connection.read_message():
            pass
        return answer and json.loads(answer)

    return asyncio.run(once())


def frame(url, query="", **more):
    return exchange(url, json.dumps({"id": "a", "query": query, **more}))["frame"]


def test_the_server_answers_only_to_its_own_name_and_page(served):
    text = '{"id": "a", "query": ""}'
    assert exchange(served, text, Origin=served.rstrip("/"))["frame"]
    for headers in {"Origin": "http://other.invalid"}, {"Origin": "null"}, {"Host": "other.invalid"}:
        assert status_of(served, **headers) == 403
        with pytest.raises(HTTPClientError, match="403"):
            exchange(served, text, **headers)


def test_the_server_opens_no_path_and_runs_no_code_for_a_browser(served, tmp_path):
    assert {status_of(served, path) for path in ("/../server.py", "/log", "/worker.js")} == {404}
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    answer = frame(served, f"method=own&rule={code}", code=code, event={"type": "rule", "edited": True, "code": code})
    assert ("method=heavy-ball" in answer["query"], list(tmp_path.iterdir())) == (True, [])


def test_a_malformed_request_is_refused(served):
    for text in "", "[]", '{"id": "a", "query": 1}', '{"id": "a", "query": "", "unseen": 1}':
        assert exchange(served, text) is None
    text = '{"id": "a", "query": "", "event": {"type": "set", "name": "beta", "value": NaN}}'
    assert "must be finite" in exchange(served, text)["error"]


def test_slow_work_rests_for_a_quick_frame_and_then_goes_on(monkeypatch):
    naps = []
    monkeypatch.setattr(slow_lane, "time", SimpleNamespace(monotonic=lambda: 1 + sum(naps), sleep=naps.append))
    monkeypatch.setattr(sys, "setswitchinterval", lambda seconds: None)
    with contextlib.closing(asyncio.new_event_loop()) as loop, contextlib.closing(slow_lane.SlowLane(loop)) as lane:
        assert (loop.run_until_complete(lane.start(lambda: "done")), naps) == ("done", [])
        # The second quick frame comes before the slow work has had its turn.
        for _ in range(2):
            lane.give_way()
            assert (loop.run_until_complete(lane.start(lambda: "done")), 0.019 < sum(naps) < 0.023) == ("done", True)


def test_a_file_is_shown_by_its_name_curvatures_and_notes_and_its_script_runs_from_anywhere(served, data_file):
    shown, problem = frame(served), cm.read_data(data_file, "y")
    assert problem.notes
    assert all(text in shown["about"] for text in (DATA_NAME, problem.spectrum().span, *problem.notes))
    assert next(control["text"] for control in shown["controls"] if control["name"] == "kappa") == "fixed"
    assert states.by_the_script(shown["script"]).headline == shown["sentence"]


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = cli("lab", "--no-browser", "--port", taken.getsockname()[1])
    assert (status, "is in use" in err) == (2, True)


def test_an_export_names_a_pinned_runtime_and_carries_the_users_rule_and_classifier(cli, tmp_path):
    (tmp_path / "rules.py").write_text(states.RULE_FILE.format(gain=1))
    (tmp_path / "kinds.csv").write_text("a,y\n1,p\n-2,q\n1,r\n2,q\n-1,p\n-3,r\n")
    site, rule = tmp_path / "site", f"{tmp_path / 'rules.py'}:Mine"
    data = "--data", tmp_path / "kinds.csv", "--target", "y"
    assert cli("lab", "--export", site, "--method", rule, *data)[0] == 0
    assert json.loads((site / "site.json").read_text())["runtime"] == "https://cdn.jsdelivr.net/pyodide/v314.0.8/full/"
    first = json.loads((site / "first/usual.json").read_text())
    assert str(tmp_path) not in json.dumps(first)
    assert states.by_the_script(first["script"]).headline == first["sentence"]
    program = f"""{ONLY_NUMPY}
import shutil
shutil.unpack_archive({str(site / "package.zip")!r}, folder := {str(tmp_path / "unpacked")!r})
sys.path.insert(0, folder)
from ctrl_momentum.lab.in_browser import Site
print(Site(folder).answer('{{"id": "a", "query": "", "complete": true}}'))"""
    status, out, err = run_python("-c", program)
    assert (status, err) == (0, b"")
    live = json.loads(out)["frame"]
    assert [live[name] for name in ("sentence", "about", "script")] == [
        first[name] for name in ("sentence", "about", "script")
    ]


def test_an_export_replaces_no_file_of_the_users_and_names_what_a_runtime_lacks(cli, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    status, _, err = cli("lab", "--export", tmp_path)
    assert (status, "index.html exists" in err, (tmp_path / "index.html").read_text()) == (2, True, "mine")
    status, _, err = cli("lab", "--export", tmp_path / "site", "--runtime", tmp_path)
    assert (status, "has no pyodide.mjs" in err) == (2, True)


def test_a_copied_wheel_keeps_what_runs_and_its_licence(tmp_path):
    kept = ["numpy/testing/__init__.py", "numpy/linalg/_umath_linalg.cpython-314.so", "numpy-2.dist-info/LICENSE.txt"]
    with zipfile.ZipFile(wheel := tmp_path / "numpy.whl", "w") as archive:
        for name in *kept, "numpy/lib/tests/test_io.py", "numpy/__init__.pyi":
            archive.writestr(name, name)
    assert zipfile.ZipFile(io.BytesIO(export._slimmed(wheel))).namelist() == kept
