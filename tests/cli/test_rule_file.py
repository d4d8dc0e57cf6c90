from importlib.machinery import PathFinder

import pytest

import ctrl_momentum as cm
from tests.rules import RULE_FILE


def report(cli, file):
    return cli("report", "--eigenvalues", "1", "--lr", "0.25", "--method", f"{file}:Scaled")


def test_a_rule_imports_the_modules_beside_it(cli_json, users_folder):
    file = (
        users_folder(rules=RULE_FILE.format(top="from gains import GAIN", gain="GAIN"), gains="GAIN = 2") / "rules.py"
    )
    assert report(cli_json, file)["predicted_rate"] == pytest.approx(1 - 0.25 * 2)


def test_a_file_beside_the_rule_does_not_hide_a_library_that_is_imported_later(cli_json, users_folder):
    file = users_folder(rules=RULE_FILE.format(top="", gain="1"), control="") / "rules.py"
    report(cli_json, file)
    assert PathFinder.find_spec("control").origin != str(file.with_name("control.py"))


@pytest.mark.parametrize(
    ("top", "gain", "sibling", "message"),
    [
        ("1 / 0", "1", "", "rules.py, line 3: ZeroDivisionError: division by zero"),
        ("def (", "1", "", "rules.py, line 3: SyntaxError: invalid syntax"),
        ("import absent_gains", "1", "", "rules.py, line 3: ModuleNotFoundError: No module named 'absent_gains'"),
        ("raise SystemExit('usage')", "1", "", "rules.py, line 3: SystemExit: usage"),
        ("import gains", "1", "\nGAIN = {}['high']", "gains.py, line 2: KeyError: 'high'"),
        ("import gains", "1", "\nGAIN = = 2", "gains.py, line 2: SyntaxError: invalid syntax"),
        ("import json; json.loads('')", "1", "", "rules.py, line 3: JSONDecodeError: Expecting value"),
        ("", "GAIN", "", "rules.py, line 11: NameError: name 'GAIN' is not defined"),
        ("import pickle", "pickle.loads(b'')", "", "rules.py, line 11: EOFError: Ran out of input"),
    ],
)
def test_an_error_in_the_users_file_exits_with_its_cause_and_line(cli, users_folder, top, gain, sibling, message):
    file = users_folder(rules=RULE_FILE.format(top=top, gain=gain), gains=sibling) / "rules.py"
    status, out, err = report(cli, file)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_input_that_ends_too_soon_is_not_taken_for_ctrl_c(cli, monkeypatch):
    def read_hessian(*_):
        raise EOFError("No data left in file")

    monkeypatch.setattr(cm, "read_hessian", read_hessian)
    status, _, err = cli("report", "--hessian", "h.npy")
    assert (status, err.count("\n"), "No data left in file" in err) == (2, 1, True)
