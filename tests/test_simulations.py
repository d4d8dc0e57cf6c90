import importlib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

FOLDER = Path(__file__).parents[1] / "simulations"
SCRIPTS = sorted(path.stem for path in FOLDER.glob("*.py") if path.stem not in ("stage", "demo"))


@pytest.fixture
def stage(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(FOLDER)
    module = importlib.import_module("stage")
    monkeypatch.setattr(module, "OUTPUT", tmp_path)
    yield module
    plt.close("all")


@pytest.mark.parametrize("name", SCRIPTS)
def test_each_script_matches_the_theory_and_saves_its_figure(name, stage, capsys):
    for package, use in {"torch": "import torch", "optax": "import optax", "PEPit": "cm.worst_case"}.items():
        if use in (FOLDER / f"{name}.py").read_text(encoding="utf-8"):
            pytest.importorskip(package)
    stage.present(importlib.import_module(name).run)
    printed = capsys.readouterr().out
    assert " ok\n" in printed
    assert "DIFFERS" not in printed
    assert (stage.OUTPUT / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_a_number_off_the_theory_is_flagged(stage, capsys):
    stage.beside("x", 1.001, 1.0)
    assert "DIFFERS" in capsys.readouterr().out


def test_the_demo_prints_one_table_and_writes_both_reports(stage, capsys):
    importlib.import_module("demo").main()
    printed = capsys.readouterr().out
    assert (printed.count("predicted"), printed.count("True  python-control")) == (1, 9)
    assert "At the edge" in (stage.OUTPUT / "lecture/report.html").read_text()
    assert "0.948683" in (stage.OUTPUT / "diabetes/report.html").read_text()
