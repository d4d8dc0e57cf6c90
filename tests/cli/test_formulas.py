from bs4 import BeautifulSoup

from tests.processes import run_python

REPORT = ("report", "--method", "heavy-ball", "--eigenvalues", "0.01,1")


def test_the_page_sets_the_formulas_with_no_script(cli, tmp_path):
    cli(*REPORT, "--out", tmp_path)
    page = BeautifulSoup((tmp_path / "report.html").read_text(encoding="utf-8"), "html.parser")
    cell = page.find("dt", string="characteristic polynomial").find_next("dd")
    assert cell.math.get_text() == "z2−(1+β−sλ)z+β"
    assert not page.find_all(["script", "link"])


def test_the_formulas_are_those_of_the_reports_delay(cli):
    _, out, _ = cli("report", "--method", "gradient-descent", "--eigenvalues", "1", "--delay", 1, "--formulas")
    assert "0 < sλ < 1\n" in out


def test_json_has_the_formulas_only_on_request(cli_json):
    assert "formulas" not in cli_json(*REPORT)
    assert cli_json(*REPORT, "--formulas")["formulas"]["controller"]["sympy"] == "step_size*z/((-beta + z)*(z - 1))"


def test_a_rule_that_is_not_linear_says_why_it_has_none(cli):
    status, out, _ = cli("report", "--method", "lion", "--eigenvalues", "1", "--steps", 50, "--formulas")
    assert (status, "There are no formulas: Lion is not a linear rule" in out) == (0, True)


def test_a_plain_report_does_not_import_sympy():
    status, _, imports = run_python("-X", "importtime", "-m", "ctrl_momentum", *REPORT)
    assert (status, b"sympy" in imports) == (0, False)
