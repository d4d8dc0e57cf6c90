import math

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.comparison.rows import judged
from ctrl_momentum.experiments.bench import Reading
from tests import oracles
from tests.rules import LINEAR, Extragradient, Fista, Lookahead, Untraceable

FIGURES = [
    *("rate", "pole_modulus", "pole_angle", "gain_margin", "phase_margin"),
    *("crossover", "max_delay", "overshoot", "settling_steps"),
]
BOWL = cm.Quadratic([0.1, 0.5, 1])


def assert_all_agree(table):
    assert table.agrees.fillna(False).all(), table.to_string()


def test_it_agrees_on_real_data(diabetes, cancer):
    for problem in (diabetes, cancer):
        table = cm.compare(cm.HeavyBall(0.5, 0.9), problem).table
        assert (table.index.tolist(), set(table.source)) == (FIGURES, {"python-control"})
        assert_all_agree(table)
        assert table.measured["gain_margin"] == pytest.approx(2 * 1.9 / (0.5 * problem.spectrum().greatest))


def test_on_the_cycle_trap_it_disagrees_and_says_why():
    method = cm.HeavyBall.optimal(1, 25)
    table = cm.compare(method, cm.CycleTrap(), x0=[3.3]).table
    assert table.agrees.tolist() == [False] + [True] * 8
    assert (table.predicted["rate"], table.measured["rate"]) == pytest.approx((2 / 3, 1))
    assert "keeps circling" in table.note["rate"]


@pytest.mark.parametrize(
    "method", [*LINEAR, Extragradient(0.5), Lookahead(1.5, 5), Fista(0.5), cm.CyclicHeavyBall(0.5, 0.5)], ids=str
)
def test_every_linear_rule_agrees(method):
    for delay in (0, 1):
        assert_all_agree(cm.compare(method, BOWL, delay=delay).table)


def test_a_wrong_hessian_is_caught_and_blamed():
    class Mistaken(cm.Problem):
        dimension = 1

        def gradient(self, x):
            return 1.2 * x

        def hessian(self, x):
            return np.eye(1)

    table = cm.compare(cm.GradientDescent(0.5), Mistaken(), x0=[1.0]).table
    assert table.loc["gain_margin", ["predicted", "measured"]].tolist() == pytest.approx([4, 4 / 1.2])
    assert not table.agrees["gain_margin"]
    assert "curvature of 1.2, not 1" in table.note["gain_margin"]


def test_the_terminal_the_json_and_the_page_show_the_table(cli, cli_json, tmp_path):
    command = ["report", "--eigenvalues", "0.1,1", "--step-size", "0.3", "--beta", "0.8"]
    table = cm.compare(cm.HeavyBall(0.3, 0.8), cm.Quadratic([0.1, 1])).table
    rows = cli_json(*command)["side_by_side"]["rows"]
    assert [row["figure"] for row in rows] == FIGURES
    for column in ("predicted", "measured", "agrees", "source"):
        assert [row[column] for row in rows] == pytest.approx(table[column].tolist())
    printed = cli(*command, "--out", tmp_path)[1]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    phase = f"{oracles.family_margins(0.3, 0.8, 0, 0)[1]:.6g}"
    assert f"Phase margin (°) {phase} {phase} yes python-control" in " ".join(printed.split())
    assert f"<td>{phase}</td><td>{phase}</td><td>yes</td><td>python-control</td>" in page


def test_with_mini_batches_the_local_rows_are_labelled(diabetes):
    for ask in (cm.compare, cm.assess):
        table = ask(cm.HeavyBall(0.1, 0.9), diabetes, batch_size=8).table
        assert table.note.str.contains("full batch").tolist() == [False] * 2 + [True] * 8
        assert table.note["floor"].startswith("in mean square")


def test_a_rule_with_no_model_has_only_the_measured_column():
    table = cm.assess(Untraceable(1, 0.5), cm.Quadratic([1.0])).table
    assert (table.predicted.isna().all(), table.agrees.isna().all()) == (True, True)
    assert table.measured[["gain_margin", "overshoot"]].tolist() == pytest.approx([3, 50])


def test_a_stand_in_is_never_measured_in_the_rules_place():
    table = cm.assess(cm.Adam(0.01), BOWL).table
    assert math.isnan(table.measured["gain_margin"])
    assert "Not measured: Adam" in table.note["gain_margin"]


def test_a_large_problem_is_labelled():
    table = cm.compare(cm.HeavyBall.optimal(0.01, 1), cm.Quadratic(np.geomspace(0.01, 1, 2000))).table
    assert_all_agree(table.iloc[1:])
    assert "governing modes of 2,000" in table.note["phase_margin"]


@pytest.mark.parametrize(
    ("predicted", "reading", "scale", "expected"),
    [
        (10, (10.009, 0), None, True),
        (10, (10.02, 0.01), None, False),
        (10, (10.5, 0.6), None, True),
        (10, (12, 3), None, None),
        (5000, (5001, 0), 0, False),
        (math.inf, (1e9, 0), None, False),
        (10, (math.nan, math.nan), None, None),
    ],
)
def test_what_counts_as_agreement(predicted, reading, scale, expected):
    assert judged(predicted, Reading(*reading), scale)[0] is expected


def test_the_figures_put_measured_points_on_the_curves():
    comparison = cm.compare(cm.HeavyBall(0.08, 0.8), cm.Quadratic([1.0]))

    def points(kind):
        (line,) = (line for line in comparison.plot(kind=kind).lines if line.get_label() == "real optimizer")
        plt.close("all")
        return line.get_data()

    steps, iterates = points("step")
    assert iterates == pytest.approx(oracles.family_step(0.08, 0.8, 0, 0, 200)[steps])
    omega, decibels = points("bode")
    assert decibels == pytest.approx(20 * np.log10(np.abs(oracles.family_response(0.08, 0.8, 0, 0, omega))))
    poles = np.dot([1, 1j], points("poles"))
    ringing = poles[np.abs(poles.imag) > 0.01]
    # Whatever β is, heavy ball's complex poles are √h from 1.
    assert np.abs(ringing - 1) == pytest.approx([0.08**0.5] * 10)


def test_a_run_that_says_too_little_is_no_disagreement():
    for method, curvatures in ((cm.HeavyBall(0.5, 0.9), [1e-9, 1]), (cm.GradientDescent(2.0), [1])):
        assert cm.compare(method, cm.Quadratic(curvatures)).table.agrees.isna()["rate"]


def test_weight_decay_along_a_flat_direction_is_observed_and_not_blamed_on_the_tuning():
    method, bowl = cm.TorchSGD(0.1, 0.5, weight_decay=0.01), cm.Quadratic([0, 1])
    comparison = cm.compare(method, bowl)
    assert comparison.observed_rate == pytest.approx(oracles.family_rate(0.001, 0.5, 0, 0))
    assert_all_agree(comparison.table)
    advice = cm.diagnose(method.replace(lr=0.01), bowl)
    assert (advice.verdict, advice.certified_rate) == ("sluggish", None)
    assert cm.assess(advice.recommended, bowl).verdict == "well damped"


def test_only_a_whole_number_may_be_out_by_its_uncertainty_of_one():
    assert judged(2.0, Reading(2.5, 0.9))[0] is None
    assert judged(2, Reading(3, 1), scale=0)[0] is True


@pytest.mark.parametrize("step", [1e3, 1e6, 1e12])
def test_a_run_that_blows_up_within_a_few_steps_shows_that_it_alternates(step):
    angle = cm.compare(cm.HeavyBall(step, 0.9), cm.Quadratic([1.0])).table.loc["pole_angle"]
    assert (angle.predicted, angle.measured, angle.agrees) == (pytest.approx(np.pi), pytest.approx(np.pi), True)
