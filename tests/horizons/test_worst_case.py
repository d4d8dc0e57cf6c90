import importlib
import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.horizons import program
from ctrl_momentum.results import to_json
from tests.rules import RULE_FILE, Clipped, Lookahead, one_state

PEPit = pytest.importorskip("PEPit")
DESCENT = cm.GradientDescent(1.0)


def exactly(value):
    return pytest.approx(value, rel=1e-6, abs=0)


@dataclass(frozen=True)
class GrowingMomentum(cm.Method):
    states = ("x", "previous")

    def update(self, state, gradient, k):
        x, previous = state
        y = x + k / (k + 3) * (x - previous)
        return y - gradient(y), x


@pytest.mark.parametrize("steps", [1, 2, 5, 10, 25])
def test_descent_has_drori_and_teboulles_worst_case(steps):
    worst = cm.worst_case(DESCENT, m=0, L=1, steps=steps)
    assert worst.value == exactly(1 / (4 * steps + 2))
    assert abs(worst.value - 1 / (4 * steps + 2)) <= worst.error


@pytest.mark.parametrize(
    ("method", "steps", "value"),
    [(GrowingMomentum(), 5, 0.031250), (GrowingMomentum(), 10, 0.0114943), (cm.FISTA(1.0), 5, 0.033333)],
)
def test_growing_momentum_has_its_reference_values(method, steps, value):
    assert cm.worst_case(method, m=0, L=1, steps=steps).value == pytest.approx(value, abs=5e-7)


@pytest.mark.parametrize("L", [1e-8, 3.0, 1e8])
def test_each_measure_has_its_units(L):
    def worst(**options):
        return cm.worst_case(cm.GradientDescent(1 / L), 0, L, 5, **options).value

    assert worst() == exactly(L / 22)
    assert worst(measure="gradient") == exactly(L / 6)
    assert worst(measure="gradient", initial="value") == exactly(math.sqrt(2 * L / 11))
    assert worst(measure="distance") == exactly(1)


@pytest.mark.parametrize(
    ("method", "m", "L", "steps", "options", "distance"),
    [
        (DESCENT, 0.9, 1, 20, {}, 0.1**20),
        (cm.GradientDescent(4.0), 0, 1, 15, {}, 3.0**15),
        (cm.GradientDescent(0.25), 2, 2, 3, {}, 0.5**3),
        (DESCENT, 1, 1, 3, {}, 0),
        (DESCENT, 1, 1, 3, {"relative_noise": 0.1}, 0.1**3),
        (cm.GradientDescent(1.9), 0.1, 1, 6, {"function_class": "sector"}, 0.9**6),
        (cm.GradientDescent(0.1), 0.2, 1, 4, {"function_class": "monotone"}, (1 - 0.04 + 0.01) ** 2),
        (cm.ProximalPoint(100.0), 1, math.inf, 6, {}, 101.0**-6),
        (cm.ProximalGradient(1.5), 0.2, 1, 4, {}, 0.7**4),
        (DESCENT, 0.5, 1, 3, {"schedule": [0.2, 0.0, 1.0]}, 0.9 * 0.5),
    ],
)
def test_contractions_keep_their_digits_however_small_or_large(method, m, L, steps, options, distance):
    assert cm.worst_case(method, m, L, steps, measure="distance", **options).value == exactly(distance)


def test_relative_noise_has_its_reference_value():
    worst = cm.worst_case(DESCENT, 0.1, 1, 1, measure="distance", relative_noise=0.1)
    assert worst.value == pytest.approx(0.910045, abs=5e-7)


@pytest.mark.parametrize("length", [1e-3, 3.0, 1e6])
def test_proximal_point_has_gulers_worst_case(length):
    assert cm.worst_case(cm.ProximalPoint(length), 0, math.inf, 4).value == exactly(1 / (16 * length))


def test_a_rule_may_use_numpys_numbers_and_change_arrays_in_place():
    def update(x, gradient, k):
        x -= np.float32(0.5) * sum([gradient(x), np.int64(1) * gradient(x.copy()), np.zeros_like(x)])
        return x

    assert cm.worst_case(one_state(update), steps=3).value == exactly(1 / 14)


def huber_member(rng, m, L):
    """m·|x|²/2 plus Huber's loss of some shifted mixtures of x, less its tangent at 0. Returns value and gradient."""
    mix = rng.normal(size=(rng.integers(1, 4), rng.integers(1, 4)))
    mix /= np.linalg.norm(mix, 2)
    knee, shift = 10 ** rng.uniform(-2, 0, len(mix)), rng.normal(size=len(mix)) * rng.choice([0, 0.5])

    def huber(u):
        slope = np.clip(u, -knee, knee)
        return slope @ (u - slope / 2), slope

    def value(x):
        return m * x @ x / 2 + (L - m) * (huber(mix @ x + shift)[0] - huber(shift)[0] - huber(shift)[1] @ mix @ x)

    def gradient(x):
        return m * x + (L - m) * mix.T @ (huber(mix @ x + shift)[1] - huber(shift)[1])

    x0 = rng.normal(size=mix.shape[1])
    return value, gradient, x0 / np.linalg.norm(x0)


@pytest.mark.parametrize(
    ("method", "m"),
    [
        (cm.HeavyBall(0.4, 0.7), 0),
        (cm.Nesterov(0.5, 0.5), 0.2),
        (cm.Extragradient(0.3), 0),
        (Lookahead(0.7, 3), 0.05),
        (cm.TorchSGD(0.4, 0.5, dampening=0.3), 0),
    ],
    ids=str,
)
def test_no_real_run_beats_the_value_and_some_come_near(method, m):
    rng, finals = np.random.default_rng(0), []
    for _ in range(300):
        value, gradient, x0 = huber_member(rng, m, 2)
        finals.append(value(cm.simulate(method, cm.Objective(gradient, minimizer=0 * x0), x0, steps=6).x[-1]))
    worst = cm.worst_case(method, m, 2, 6).value
    assert 0.5 * worst < max(finals) <= worst * (1 + 1e-6)


def test_no_real_run_with_an_l1_term_beats_the_value():
    rng, finals = np.random.default_rng(0), []
    for _ in range(300):
        value, gradient, x0 = huber_member(rng, 0, 1)
        weight = 10 ** rng.uniform(-2, 0)
        tilt, state = weight * rng.uniform(-1, 1, len(x0)), (x0, x0)
        calls = {
            "gradient": lambda y, gradient=gradient, tilt=tilt: gradient(y) + tilt,
            "prox": lambda v, t, weight=weight: v - np.clip(v, -t * weight, t * weight),
        }
        for k in range(5):
            state = cm.FISTA(1.0).update(state, k=k, **calls)
        finals.append(value(state[0]) + tilt @ state[0] + weight * np.abs(state[0]).sum())
    worst = cm.worst_case(cm.FISTA(1.0), steps=5).value
    assert 0.5 * worst < max(finals) <= worst


@pytest.mark.parametrize("method", [cm.Extragradient(0.5), cm.OptimisticGradient(0.4)], ids=str)
def test_no_linear_game_beats_the_bound_on_monotone_fields(method):
    rng, finals = np.random.default_rng(0), []
    for _ in range(300):
        pull, turn = 0.1 + 0.9 * rng.random() ** 4, rng.random() ** 0.2
        field = pull * np.eye(2) + turn * math.sqrt(1 - pull**2) * np.array([[0, 1], [-1, 0]])
        finals.append(cm.simulate(method, cm.Objective(field.dot, minimizer=[0, 0]), [1, 0], steps=5).errors[-1])
    worst = cm.worst_case(method, 0.1, 1, 5, function_class="monotone", measure="distance")
    assert 0.9 * worst.value < max(finals) <= worst.value
    assert (worst.tight, "may not be attained" in worst.explanation) == (False, True)


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        (DESCENT, {"L": math.inf}, "L infinite"),
        (DESCENT, {"measure": "distance", "initial": "value"}, "does not bound the distance"),
        (cm.DouglasRachford(1.0), {}, "first-call"),
    ],
)
def test_an_unbounded_case_is_infinite_and_says_why(method, options, cause):
    worst = cm.worst_case(method, steps=3, **options)
    assert (worst.value, worst.status, worst.to_dict()["value"]) == (math.inf, "unbounded", None)
    assert cause in worst.explanation


def test_a_method_that_blows_up_only_off_quadratics_is_not_called_unbounded():
    worst = cm.worst_case(cm.HeavyBall.optimal(1, 100), 1, 100, 25)
    assert worst.status == "solved"
    assert worst.value > 1e6


def test_a_solve_that_stops_early_gives_no_number(monkeypatch):
    monkeypatch.setattr(program, "_USUAL_TOLERANCE", 1e-3)
    assert cm.worst_case(DESCENT).value == pytest.approx(1 / 42, rel=1e-8)
    monkeypatch.setattr(program, "_CAREFUL_TOLERANCE", 1e-3)
    worst = cm.worst_case(DESCENT)
    assert (math.isnan(worst.value), worst.status, worst.tight) == (True, "inaccurate", False)


class OffsetStart(cm.HeavyBall):
    def start(self, x0):
        return x0, x0 * 0 + 1


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (Clipped(0.1), {}, "not a linear rule: its update uses norm"),
        (cm.Adam(), {}, "no linear"),
        (one_state(lambda x, gradient, k: x - (np.sign(gradient(x)) if k == 7 else gradient(x))), {}, "sign"),
        (one_state(lambda x, gradient, k: x - np.random.default_rng().random() * gradient(x)), {}, "two runs"),
        (OffsetStart(0.1, 0.5), {}, "multiple of x0"),
        (cm.TorchSGD(0.1, weight_decay=0.01), {}, "weight decay"),
        (cm.HeavyBall, {}, "is a class"),
        (DESCENT, {"steps": 10**9}, "the limit is 100"),
        (cm.FISTA(1.0), {"steps": 51}, "give 50 steps or fewer"),
        (DESCENT, {"m": 2}, "swap them"),
        (DESCENT, {"m": -1}, "at least 0"),
        (DESCENT, {"function_class": "monotone"}, "give measure='distance'"),
        (DESCENT, {"measure": "loss"}, "choose from value, distance, gradient"),
        (cm.ProximalPoint(1.0), {"relative_noise": 0.1}, "does not call"),
        (cm.GradientDescent(1e9), {}, "smaller step size"),
    ],
)
def test_what_cannot_be_posed_is_refused(method, options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.worst_case(method, **options)


def test_without_pepit_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "PEPit", None)
    with pytest.raises(cm.MissingExtraError, match=r"\.\[pepit\]"):
        cm.worst_case(DESCENT)


def test_threads_do_not_disturb_each_other_and_nothing_is_printed(capfd):
    horizons, interval = [*range(1, 9)] * 3, sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            values = list(pool.map(lambda steps: cm.worst_case(DESCENT, steps=steps).value, horizons))
    finally:
        sys.setswitchinterval(interval)
    assert values == exactly([1 / (4 * steps + 2) for steps in horizons])
    assert capfd.readouterr() == ("", "")


def test_a_users_half_built_problem_survives_a_call():
    problem = PEPit.PEP()
    function = problem.declare_function(importlib.import_module("PEPit.functions").SmoothConvexFunction, L=1)
    best, x = function.stationary_point(), problem.set_initial_point()
    cm.worst_case(DESCENT)
    problem.set_initial_condition((x - best) ** 2 <= 1)
    problem.set_performance_metric(function(x - function.gradient(x)) - function(best))
    assert problem.solve(solver="CLARABEL", verbose=0) == exactly(1 / 6)


def test_the_result_prints_goes_to_json_and_draws_each_horizon():
    worst = cm.worst_case(DESCENT, steps=12, schedule=lambda k: 1.0)
    assert "f(x) − f* is at most 0.02." in repr(worst)
    assert json.loads(to_json(worst))["value"] == exactly(0.02)
    steps, values = worst.plot().lines[0].get_data()
    plt.close("all")
    assert (steps[0], steps[-1]) == (1, 12)
    assert values == exactly(1 / (4 * steps + 2))


def test_the_command_takes_a_users_rule_and_asks_for_what_it_cannot_tune(cli, cli_json, users_folder, tmp_path):
    rule = f"{users_folder(rule=RULE_FILE.format(top='', gain=2)) / 'rule.py'}:Scaled"
    answer = cli_json("worst-case", "--method", rule, "--step-size", 0.5, "--steps", 3, "--out", tmp_path)
    assert answer["value"] == exactly(1 / 14)
    assert (tmp_path / "worst-case.png").read_bytes().startswith(b"\x89PNG")
    status, _, error = cli("worst-case", "--step-size", 1)
    assert (status, "give beta" in error) == (2, True)
