"""`ctrl-momentum lab`: its server, and its export."""

import http.client
import json
import os
import socket
from urllib.parse import urlsplit

import pytest

import ctrl_momentum as cm
from tests.lab import states
from tests.lab.conftest import DATA_NAME
from tests.lab.driving import running_lab
from tests.processes import run_python
from tests.test_optional_packages import ONLY_NUMPY

pytestmark = pytest.mark.xdist_group("lab")
RULE = """
from dataclasses import dataclass
import ctrl_momentum as cm

@dataclass(frozen=True)
class Mine(cm.Method):
    lr: float

    def update(self, state, gradient):
        return (state[0] - {gain} * self.lr * gradient(state[0]),)
"""


def request(url, path="/frame", body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    try:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def frame(url, query="", **more):
    return json.loads(request(url, body=json.dumps({"query": query, **more}))[1])


def test_the_server_answers_only_to_its_own_name_and_page(served):
    own, body = urlsplit(served).netloc, '{"query": ""}'
    assert request(served, body=body, Origin=f"http://{own}")[0] == 200
    assert request(served, body=body, Origin="http://other.invalid")[0] == 403
    assert request(served, body=body, Origin="null")[0] == 403
    assert request(served, body=body, Host="other.invalid")[0] == 403
    assert request(served, "/", Host="other.invalid")[0] == 403


def test_the_server_opens_no_path_and_runs_no_code_for_a_browser(served, tmp_path):
    assert {request(served, path)[0] for path in ("/../server.py", "/log", "/worker.js")} == {404}
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    answer = frame(served, f"method=own&rule={code}", code=code, event={"type": "rule", "edited": True, "code": code})
    assert ("method=heavy-ball" in answer["query"], list(tmp_path.iterdir())) == (True, [])


@pytest.mark.parametrize(
    "body", ["", "[]", '{"query": 1}', '{"query": "", "event": {"type": "set", "name": "beta", "value": NaN}}']
)
def test_a_malformed_request_is_refused(served, body):
    assert request(served, body=body)[0] == 400


def test_a_file_is_shown_by_its_name_curvatures_and_notes_and_its_script_runs_from_anywhere(served, data_file):
    shown, problem = frame(served), cm.read_data(data_file, "y")
    assert problem.notes
    assert all(text in shown["about"] for text in (DATA_NAME, problem.spectrum().span, *problem.notes))
    assert next(control["text"] for control in shown["controls"] if control["name"] == "kappa") == "fixed"
    assert states.by_the_script(shown["script"]).headline == shown["sentence"]


def test_a_rule_from_a_file_follows_its_edits_and_shows_its_errors(tmp_path):
    file = tmp_path / "rules.py"

    def save(gain, time):
        file.write_text(RULE.format(gain=gain))
        os.utime(file, (time, time))

    save(1, time=1)
    with running_lab("--method", "rules.py:Mine", "--lr", 0.5, cwd=tmp_path) as url:
        first = frame(url)
        assert (first["readings"][0], states.by_the_script(first["script"]).predicted_rate) == ("0.98", 0.98)
        save(2, time=2)
        assert frame(url, first["query"])["readings"][0] == "0.96"
        save("gain", time=3)
        assert "line 10: NameError" in frame(url, first["query"])["fault"]


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = cli("lab", "--no-browser", "--port", taken.getsockname()[1])
    assert (status, "is in use" in err) == (2, True)


def test_an_export_names_a_pinned_runtime_and_carries_the_users_rule_and_classifier(cli, tmp_path):
    (tmp_path / "rules.py").write_text(RULE.format(gain=1))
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
print(Site(folder).answer('{{"query": "", "complete": true}}'))"""
    status, out, err = run_python("-c", program)
    assert (status, err) == (0, b"")
    live = json.loads(out)
    assert [live[name] for name in ("sentence", "about", "script")] == [
        first[name] for name in ("sentence", "about", "script")
    ]


def test_an_export_replaces_no_file_of_the_users_and_names_what_a_runtime_lacks(cli, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    status, _, err = cli("lab", "--export", tmp_path)
    assert (status, "index.html exists" in err, (tmp_path / "index.html").read_text()) == (2, True, "mine")
    status, _, err = cli("lab", "--export", tmp_path / "site", "--runtime", tmp_path)
    assert (status, "has no pyodide.mjs" in err) == (2, True)
