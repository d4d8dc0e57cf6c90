import os
import socket

import pytest

from ctrl_momentum.cli import scheduler
from tests.rules import RULE_FILE

COMMAND = ["sweep", "--eigenvalues", "1", "--lr", "0.125,0.25"]


@pytest.fixture(scope="module")
def address(local_cluster):
    """A scheduler whose worker started before the user's files existed, and cannot import them."""
    with local_cluster(1) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    ("top", "gain", "sibling"),
    [
        ("", "{}", ""),
        ("import gains", "gains.GAIN", "GAIN = {}"),
        ("def gain(): from gains import value; return value()", "gain()", "def value(): return {}"),
        ("from gains import gain", "gain()", "import functools\n@functools.cache\ndef gain(): return {}"),
        ("import gains", "gains.gain()", "import gains\nGAIN = {}\ndef gain(): return gains.GAIN"),
    ],
)
def test_a_rule_from_a_file_runs_on_a_cluster_as_it_now_stands(cli_json, users_folder, address, top, gain, sibling):
    for value in (2, 3):
        folder = users_folder(rules=RULE_FILE.format(top=top, gain=gain.format(value)), gains=sibling.format(value))
        rates = cli_json(*COMMAND, "--method", f"{folder}/rules.py:Scaled", "--scheduler", address)["values"]
        assert rates == pytest.approx([1 - 0.125 * value, 1 - 0.25 * value])


def test_a_module_that_cannot_travel_is_named(cli, users_folder, address):
    rules = RULE_FILE.format(top="import gains", gain="gains.GAIN")
    folder = users_folder(rules=rules, gains="import threading\nGAIN, LOCK = 2, threading.Lock()")
    status, _, err = cli(*COMMAND, "--method", f"{folder}/rules.py:Scaled", "--scheduler", address)
    assert (status, err.count("\n"), "cannot be pickled, such as a lock" in err) == (2, 1, True)


def test_an_error_on_a_worker_points_at_the_users_line(cli, users_folder, address):
    folder = users_folder(rules=RULE_FILE.format(top="import os", gain=f"(1 / (os.getpid() == {os.getpid()}))"))
    status, _, err = cli(*COMMAND, "--method", f"{folder}/rules.py:Scaled", "--scheduler", address)
    assert (status, err.count("\n"), "rules.py, line 11: ZeroDivisionError" in err) == (2, 1, True)


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    "text", ["", "tcp://", "127.0.0.1", "tcp://127.0.0.1:port", "127.0.0.1:99999", "http://127.0.0.1:{}", "[::1:{}"]
)
def test_a_malformed_address_exits_with_one_line(cli, closed_port, text):
    status, out, err = cli(*COMMAND, "--scheduler", text.format(closed_port))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert f"--scheduler is {text.format(closed_port)!r}" in err


@pytest.mark.parametrize("protocol", ["tcp", "tls"])
@pytest.mark.parametrize("listening", [False, True])
def test_an_address_where_nothing_answers_exits_with_one_line(cli, monkeypatch, protocol, listening):
    monkeypatch.setattr(scheduler, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"{protocol}://127.0.0.1:{silent.getsockname()[1]}"
        status, out, err = cli(*COMMAND, "--scheduler", address)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert f"no Dask scheduler answers at {address}" in err
