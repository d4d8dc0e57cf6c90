import io
import json
import sys

import pytest

from ctrl_momentum.cli import main
from tests.processes import ROOT, run_python

# The column of text is left out, with a note that names it.
TABLE = "x,Δt,y\n1,a,2\n2,b,5\n4,c,7\n"


@pytest.fixture(params=["cp1252", "ascii"])
def narrow_cli(request, monkeypatch, tmp_path):
    """Run a command on a console of few characters: its status, and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "d.csv").write_text(TABLE, encoding="utf-8")

    def run(command):
        console = io.TextIOWrapper(io.BytesIO(), request.param, write_through=True)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", console)
            patch.setattr(sys, "stderr", console)
            with pytest.raises(SystemExit) as stop:
                main(command.split())
        return stop.value.code, console.buffer.getvalue().decode(request.param)

    return run


@pytest.mark.parametrize("command", ["report", "diagnose --lr 0.01", "sweep --lr 0.01,0.02", "certify", "design"])
def test_a_name_that_the_console_lacks_is_escaped(narrow_cli, command):
    status, printed = narrow_cli(f"{command} --data d.csv --target y")
    assert (status, "\\u0394t" in printed) == (0, True)


def test_json_keeps_the_name_itself(narrow_cli):
    status, printed = narrow_cli("report --data d.csv --target y --json")
    assert (status, "Δt" in " ".join(json.loads(printed)["notes"])) == (0, True)


def test_an_error_names_the_column(narrow_cli):
    status, printed = narrow_cli("report --data d.csv --target Δs")
    assert (status, "\\u0394s" in printed) == (2, True)


@pytest.mark.parametrize("command", ["report", "diagnose", "sweep", "certify", "design", "lab"])
def test_help_is_readable(narrow_cli, command):
    status, printed = narrow_cli(f"{command} --help")
    assert status == 0
    assert "|w|²/2" in printed or "|w|^2/2" in printed


def test_our_notation_is_spelled_out():
    code = "from ctrl_momentum.cli.encoding import *; spell_missing_characters(); print({!a})"
    _, out, _ = run_python("-c", code.format("x₂ ≤ β·λ − √κ"), PYTHONIOENCODING="ascii")
    assert out.strip() == b"x2 <= beta*lambda - sqrtkappa"


def test_a_simulation_runs_on_an_ascii_console(tmp_path):
    script = ROOT / "simulations/frameworks.py"
    status, out, _ = run_python(script, PYTHONIOENCODING="ascii", CTRL_MOMENTUM_OUTPUT=tmp_path)
    assert (status, b"x2 in TorchSGD" in out) == (0, True)
