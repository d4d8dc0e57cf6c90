import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import ctrl_momentum as cm

RULES = Path(__file__).parents[1] / "rules.py"


def test_the_diabetes_report_has_the_reference_figures(cli_json, diabetes_csv):
    found = cli_json(
        "report",
        "--data",
        diabetes_csv,
        *["--target", "target", "--standardize", "--step-size", "0.5", "--beta", "0.9"],
    )
    figures = [found[name] for name in ("curvature_min", "curvature_max", "max_step_size", "predicted_rate")]
    assert figures == pytest.approx([0.00856073, 4.024211, 0.944285, 0.948683], rel=1e-6)
    assert found["observed_rate"] == pytest.approx(0.948683, abs=1e-5)
    assert found["gain_margin"] == pytest.approx(0.944285 / 0.5, rel=1e-6)
    assert (found["format"], found["stable"], found["verdict"]) == (1, True, "ringing")


@pytest.mark.parametrize(("options", "limit"), [("--delay 2", 0.0127352), ("--batch-size 8", 0.130331)])
def test_delay_and_batches_lower_the_limit(cli_json, diabetes_csv, options, limit):
    found = cli_json(
        "report", "--data", diabetes_csv, *f"--target target --standardize --lr 0.2 --beta 0.9 {options}".split()
    )
    assert (found["max_step_size"], found["stable"]) == (pytest.approx(limit, rel=4e-6), False)


def test_noise_gives_a_floor(cli_json):
    found = cli_json(*["report", "--eigenvalues", "1", "--step-size", "0.1", "--beta", "0.9", "--noise", "1"])
    assert (found["predicted_floor"], found["verdict"]) == (pytest.approx(0.513514, rel=1e-6), "noise-limited")


def test_every_form_of_hessian_gives_its_eigenvalues(cli_json, tmp_path):
    hessian = np.array([[2.0, 1], [1, 2]])
    np.save(tmp_path / "h.npy", hessian)
    np.savetxt(tmp_path / "h.csv", hessian, delimiter=",")
    scipy.io.mmwrite(tmp_path / "h.mtx", scipy.sparse.coo_array(hessian))
    for name in ("h.npy", "h.csv", "h.mtx"):
        found = cli_json("report", "--hessian", tmp_path / name)
        assert (found["curvature_min"], found["curvature_max"], found["agrees"]) == pytest.approx((1, 3, True))


def test_the_page_is_self_contained_and_can_be_written_again(cli, tmp_path):
    for method in ("nesterov", "cyclic"):
        assert cli("report", "--eigenvalues", "0.01,1", "--method", method, "--out", tmp_path)[0] == 0
        page = (tmp_path / "report.html").read_text()
        sources = re.findall(r'(?:src|href)="(.{11})', page)
        assert sources == ["data:image/"] * len(list(tmp_path.glob("*.png")))
        assert len(sources) == (9 if method == "nesterov" else 6)
        assert json.loads((tmp_path / "report.json").read_text())["stable"]


@pytest.mark.parametrize("name", ["report.html", "bode.png"])
def test_a_file_of_the_users_is_not_replaced(cli, tmp_path, name):
    (tmp_path / name).write_text("mine")
    status, _, err = cli("report", "--eigenvalues", "1", "--out", tmp_path)
    assert (status, name in err) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_column_names_stay_text(cli, tmp_path):
    (tmp_path / "d.csv").write_text("x,<script>$\\bad$[red]\x1b[2J,y\n1,a,2\n2,b,5\n4,c,7\n")
    _, out, _ = cli(
        "report", "--data", tmp_path / "d.csv", "--target", "y", "--method", "cyclic", "--out", tmp_path / "r"
    )
    assert "[red]" in out
    assert "\x1b" not in out
    page = (tmp_path / "r/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


@pytest.mark.parametrize("name", cm.METHODS)
def test_every_method_is_reachable_and_its_default_tuning_is_safe(cli_json, name):
    found = cli_json("report", "--eigenvalues", "0.02,0.3,2", "--method", name, "--steps", 300)
    assert found["stable"]
    if found["agrees"] is not None and name != "cyclic":
        # JSON has null for the infinite margin of an implicit step.
        is_implicit = name in ("proximal-point", "douglas-rachford")
        assert found["gain_margin"] is None if is_implicit else found["gain_margin"] >= 1.25


def test_a_rule_from_a_file_gets_the_whole_report(cli_json, tmp_path):
    found = cli_json("report", "--eigenvalues", "0.5,2", "--method", f"{RULES}:FourState", "--out", tmp_path)
    assert (found["agrees"], found["gain_margin"]) == (True, pytest.approx(1.25))
    assert (tmp_path / "pole-map.png").exists()
    clipped = cli_json("report", "--eigenvalues", "0.5,2", "--method", f"{RULES}:Clipped", "--lr", 0.1)
    assert (clipped["verdict"], clipped["gain_margin"]) == ("not modelled", None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--eigenvalues 1 --step-size 4 --beta 0.9", "Unstable: the mode at curvature 1 grows.*below 3.8"),
        ("--eigenvalues 1 --step-size 0.1 --beta 1", "never dies away.*momentum must be below 1"),
        ("--eigenvalues 1 --method nesterov --step-size 0.1 --beta 1.2", "at least 1.667 times"),
        ("--eigenvalues=-1,2", "saddle"),
        ("--eigenvalues 0,1,2", "1 direction is flat"),
        ("--eigenvalues 0", "every direction is flat"),
        ("--eigenvalues 0.01,1 --step-size 3.305785 --beta 0.669421", "At the edge.*1 % larger"),
        ("--eigenvalues 0.001,1 --step-size 0.5 --beta 0", "Sluggish"),
        ("--eigenvalues 1 --step-size 0.1 --beta 0.9", "Ringing.*period of 19.5 steps"),
        ("--eigenvalues 1 --step-size 0.25 --beta 0.25", "Well damped"),
        ("--eigenvalues 1,2 --method adam", "frozen-preconditioner"),
    ],
)
def test_each_situation_gets_its_verdict_in_words(cli, options, words):
    status, out, _ = cli("report", *options.split())
    assert status == 0
    assert re.search(words, out)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "give one of"),
        ("--eigenvalues 1,nan", "nan"),
        ("--eigenvalues one", "'one'"),
        ("--eigenvalues 1 --step-size 0", "must be positive"),
        ("--eigenvalues 1 --step-size 0,5", "decimal mark"),
        ("--eigenvalues 1 --x0 1,2", "x0 has shape"),
        ("--eigenvalues 1 --method magic", "choose from"),
        ("--eigenvalues 1 --method gradient-descent --beta 0.9", "no parameter beta"),
        ("--eigenvalues 1 --delay soon", "--delay"),
        ("--eigenvalues 1 --batch-size 4", "no rows"),
        ("--eigenvalues 1 --l2 0.1", "only to --data"),
        ("--eigenvalues 1 --nonsense", "nonsense"),
        ("--hessian absent.csv", "absent.csv: no such file"),
        ("--data {csv}", "--target"),
        ("--data {csv} --target price", "no column 'price'; choose from 'age'"),
        ("--data {csv} --target target --loss logistic", "needs two"),
    ],
)
def test_bad_input_exits_with_one_line_that_names_the_cause(cli, diabetes_csv, options, cause):
    status, out, err = cli("report", *options.format(csv=diabetes_csv).split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ctrl_momentum", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "report" in finished.stdout
    assert not re.search(r"\| +(numpy|control|matplotlib|pandas|llvmlite)$", finished.stderr, re.M)


def test_a_switch_may_be_a_list_only_in_a_sweep(cli, cli_json):
    options = [
        "--eigenvalues",
        "1",
        "--method",
        "torch-sgd",
        "--lr",
        "0.1",
        "--momentum",
        "0.5",
        "--set",
        "nesterov=true,false",
    ]
    # The poles are the roots of z² − 1.35·z + 0.45, and of z² − 1.4·z + 0.5.
    assert cli_json("sweep", *options)["values"] == pytest.approx([0.75, 0.5**0.5])
    assert "give true or false" in cli("report", *options)[2]
