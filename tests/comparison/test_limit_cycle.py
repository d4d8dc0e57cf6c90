import json
import math
from dataclasses import dataclass

import control
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.optimize import brentq

import ctrl_momentum as cm


def rule(update, count=1):
    @dataclass(frozen=True)
    class Rule(cm.Method):
        states = ("x", "z")[:count]

        def update(self, state, gradient):
            return update(*state, gradient)

    return Rule()


def momentum(saturate, step_size=0.3, beta=0.9):
    def update(x, z, gradient):
        z = saturate(gradient(x)) + beta * z
        return x - step_size * z, z

    return rule(update, 2)


@pytest.mark.parametrize(
    ("step_size", "delay", "predicted", "real"),
    [
        (0.3, 1, (3.7746, 19.786), (4.1332, 21)),
        (0.1, 2, (2.4112, 28.398), (2.5476, 29.3)),
        (0.05, 5, (2.9012, 47.086), (3.0741, 48)),
    ],
)
def test_clipped_momentum_with_a_delay_has_its_reference_cycles(step_size, delay, predicted, real):
    cycle = cm.limit_cycle(cm.ClippedMomentum(step_size, 0.9), delay=delay)
    assert cycle.amplitude == pytest.approx(predicted[0], abs=1e-4)
    # The reference periods are good to four figures and a half. The next test has them in closed form.
    assert cycle.period == pytest.approx(predicted[1], rel=5e-5)
    # The last run never repeats, so the fourth decimal of its amplitude depends on the steps that are looked at.
    assert cycle.observed_amplitude == pytest.approx(real[0], abs=1e-3 if delay == 5 else 1e-4)
    assert round(cycle.observed_period, 0 if delay == 5 else 1) == real[1]
    assert (cycle.agrees, cycle.source) == (True, "describing function")


@pytest.mark.parametrize("seed", range(6))
def test_a_clipped_run_cycles_where_the_describing_function_equals_the_gain_margin(seed):
    rng = np.random.default_rng(seed)
    beta, delay, (curvature, limit) = rng.uniform(0.3, 0.95), int(rng.integers(1, 8)), 10 ** rng.uniform(-3, 3, 2)
    step_size = cm.max_step_size(cm.HeavyBall(1, beta), [curvature], delay) * rng.uniform(1.1, 3)
    cycle = cm.limit_cycle(cm.ClippedMomentum(step_size, beta, limit), curvature, delay)

    def loop(omega):
        z = np.exp(1j * omega)
        return step_size * curvature * z ** (1 - delay) / ((z - 1) * (z - beta))

    omega = brentq(lambda w: loop(w).imag, 1e-3, math.pi / (2 * delay + 1))
    u = brentq(lambda u: 2 / math.pi * (math.asin(u) + u * math.sqrt(1 - u * u)) - 1 / abs(loop(omega)), 0, 1)
    assert (cycle.cycles[0].amplitude, cycle.cycles[0].period) == pytest.approx(
        (limit / u / curvature, 2 * math.pi / omega), rel=1e-8
    )
    assert control.evalfr(cycle.open, np.exp(0.3j)) == pytest.approx(loop(0.3))
    assert (cycle.amplitude, cycle.period) == pytest.approx((cycle.observed_amplitude, cycle.observed_period), rel=0.15)


@pytest.mark.parametrize(
    ("method", "curvature", "amplitude"),
    [
        (cm.ClippedMomentum(4, 0.5), 1, 4 / 3),
        (cm.ClippedMomentum(0.03, 0.2, limit=7), 100, 0.03 * 7 / 2.4),
        (cm.Signum(0.1, beta=0), 3, 0.05),
        (rule(lambda x, g: (np.clip(x - 2.5 * g(x), -2, 2),)), 1, 2),
        (rule(lambda x, g: (x - 0.1 * (g(x) + np.sign(x)),)), 1, 0.1 / 1.9),
        (rule(lambda x, g: (x - 3 * g(np.tanh(x)),)), 1, brentq(lambda a: 2 * a - 3 * math.tanh(a), 0.1, 9)),
    ],
    ids=["clip", "scaled clip", "sign descent", "projection", "l1 subgradient", "tanh of the query"],
)
def test_period_two_is_exact(method, curvature, amplitude):
    cycle = cm.limit_cycle(method, curvature)
    assert (cycle.period, cycle.observed_period, cycle.agrees) == (2, 2, True)
    assert (cycle.amplitude, cycle.observed_amplitude) == pytest.approx((amplitude, amplitude), rel=1e-10)


def test_where_cycles_coexist_the_start_chooses_among_the_predicted_ones():
    near, far = (cm.limit_cycle(cm.ClippedMomentum(5, 0.6), x0=x0) for x0 in (0.1, 1))
    assert (near.amplitude, near.period) == pytest.approx((5 / 3.2, 2))
    assert (far.amplitude, far.period) == pytest.approx((5 / 1.36, 4))
    for cycle in (near, far):
        assert (cycle.observed_amplitude, cycle.observed_period) == pytest.approx((cycle.amplitude, cycle.period))
        assert "coexist" in cycle.reason
        assert "the start chooses" in cycle.reason
    assert near.to_dict()["cycles"] == far.to_dict()["cycles"]


def test_a_stable_loop_may_still_cycle_from_afar():
    near, far = (cm.limit_cycle(cm.ClippedMomentum(3, 0.9), x0=x0) for x0 in (1, 100.3))
    assert (near.outcome, near.amplitude, near.agrees) == ("rests", 0, True)
    assert "allows rest, or" in near.reason
    assert (far.outcome, far.observed_period) == ("cycles", 8)
    assert far.amplitude == pytest.approx(far.observed_amplitude)


def test_a_relay_falls_on_an_exact_orbit_where_the_describing_function_is_off():
    cycle = cm.limit_cycle(cm.Signum(0.01), delay=2, x0=0.1003)
    # Each half of a period is a straight run of equal steps.
    assert cycle.amplitude == pytest.approx(cycle.period * 0.01 / 4)
    assert (cycle.observed_amplitude, cycle.observed_period) == pytest.approx((cycle.amplitude, cycle.period))
    assert "describing function alone is" in cycle.reason


@pytest.mark.parametrize(
    "saturate",
    [
        lambda g: g.clip(-1, 1),
        lambda g: np.clip(g, a_min=-1, a_max=1),
        lambda g: np.clip(g, -1, 1, out=g),
        lambda g: np.minimum(np.maximum(g, -1), 1),
        lambda g: np.maximum(-1, np.minimum(1, g)),
        lambda g: 0.5 * np.clip(2 * g, -2, 2),
        lambda g: (np.clip(g, -1, 1) + np.clip(g, -1, 1)) / 2,
    ],
)
def test_every_spelling_of_a_clip_gives_one_cycle(saturate):
    cycle = cm.limit_cycle(momentum(saturate), delay=1)
    assert (cycle.amplitude, cycle.observed_amplitude) == pytest.approx((3.7746, 4.1332), abs=1e-4)


def test_a_clip_in_place_changes_every_name_for_the_signal():
    def in_place(g):
        np.clip(g, -1, 1, out=g)
        return g

    assert cm.limit_cycle(momentum(in_place), delay=1).amplitude == pytest.approx(3.7746, abs=1e-4)


def clipped_move(x, v, gradient):
    v = np.clip(0.89 * v - 0.045 * gradient(x), -1, 1)
    return x + v, v


@pytest.mark.parametrize(
    ("method", "delay"),
    [
        (momentum(np.tanh), 1),
        (momentum(lambda g: np.clip(g, -1, 3)), 1),
        (momentum(lambda g: np.clip(g, -1, 3), 4, 0.5), 0),
        (momentum(lambda g: np.minimum(g, 1)), 1),
        (momentum(lambda g: 0.1 * g + np.clip(g, -1, 1)), 1),
        (rule(clipped_move, 2), 8),
        (rule(lambda x, g: (x - np.clip(0.9 * g(x - 0.1 * g(x)), -1, 1),)), 3),
        (cm.Lion(0.01, weight_decay=0.5), 2),
        (cm.Lion(1e-7), 4),
    ],
    ids=["tanh", "uneven", "uneven, prompt", "one-sided", "leaky", "move", "two calls", "decay", "tiny"],
)
def test_the_prediction_is_within_15_percent_of_a_run_that_is_measured_apart(method, delay):
    cycle = cm.limit_cycle(method, delay=delay)
    x = cm.simulate(method, cm.Quadratic([1]), [cycle.x0], 4000, delay).x[2000:, 0]
    rises = np.flatnonzero((x[:-1] < x.mean()) & (x[1:] >= x.mean()))
    assert cycle.agrees
    assert (cycle.amplitude, cycle.period) == pytest.approx((np.ptp(x) / 2, np.diff(rises).mean()), rel=0.15)


def test_a_stable_loop_has_no_cycle():
    cycle = cm.limit_cycle(cm.ClippedMomentum(0.1))
    assert (cycle.cycles, cycle.amplitude, cycle.observed_amplitude, cycle.agrees) == ([], 0, 0, True)
    assert math.isnan(cycle.period)
    assert "no cycle" in cycle.reason


@pytest.mark.parametrize(
    "method",
    [cm.ClippedMomentum(0.1, 1.05), rule(lambda x, g: (x - np.clip(1.5 * g(x - 1.5 * g(x)), -1, 1),))],
    ids=["geometrically", "at the clip's speed"],
)
def test_divergence_is_predicted_and_seen(method):
    cycle = cm.limit_cycle(method)
    assert (cycle.outcome, cycle.amplitude, cycle.may_rest, cycle.agrees) == ("diverges", math.inf, False, True)
    assert "the run diverges" in cycle.reason


def test_a_run_that_lands_on_the_minimiser_disagrees_with_the_relay_s_cycle():
    cycle = cm.limit_cycle(cm.Signum(0.25, beta=0), x0=1)
    assert (cycle.outcome, cycle.agrees) == ("rests", False)
    assert cycle.amplitude == pytest.approx(0.125)
    assert "disagree" in cycle.reason


def test_a_run_that_mixes_swings_disagrees():
    cycle = cm.limit_cycle(cm.Signum(1e-3, beta=0.999))
    assert (cycle.outcome, cycle.agrees) == ("cycles", False)
    assert "disagree" in cycle.reason
    assert "mixes swings" in cycle.reason


def test_slow_decay_is_not_taken_for_a_cycle():
    cycle = cm.limit_cycle(cm.ClippedMomentum(0.1, 0.9999), steps=2000)
    assert (cycle.outcome, cycle.agrees) == ("unsettled", False)


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        (cm.HeavyBall(1, 0.5), {}, "no clip, sign or tanh"),
        (momentum(lambda g: np.sign(np.tanh(g))), {}, "2 nonlinearities"),
        (momentum(lambda g: np.maximum(g, -1) + np.minimum(np.maximum(g, -1), 1)), {}, "2 nonlinearities"),
        (momentum(lambda g: np.clip(g, 1, -1)), {}, "clips from 1 to -1"),
        (momentum(lambda g: np.clip(g, [-1, -2], 1)), {}, "not one number"),
        (momentum(lambda g: np.sign(g) * np.random.default_rng().random()), {}, "from one call to the next"),
        (momentum(lambda g: np.sign(g) * np.array([1, 2])), {}, "with an array"),
        (cm.FISTA(1.0), {}, "reads k"),
        (cm.Signum(1.0), {"curvature": -1}, "must be positive"),
        (cm.Signum(1.0), {"delay": 101}, "limit is 100"),
        (cm.Signum(1.0), {"x0": [1, 2]}, "x0 has shape"),
    ],
)
def test_what_the_model_does_not_hold_is_refused(method, options, words):
    with pytest.raises(cm.InputError, match=words):
        cm.limit_cycle(method, **options)


@pytest.mark.parametrize("method", [cm.ClippedMomentum(0.1), cm.ClippedMomentum(0.1, 1.05), cm.Lion(0.1)], ids=str)
def test_each_outcome_goes_to_json_and_draws_the_loop_beside_the_run(method):
    cycle = cm.limit_cycle(method)
    assert json.loads(json.dumps(cycle.to_dict(), allow_nan=False))["outcome"] == cycle.outcome
    figure = cycle.plot().figure
    figure.canvas.draw()
    assert [ax.get_xlabel() for ax in figure.axes] == ["real part", "step"]
    plt.close(figure)


def test_a_start_very_near_rest_grows_into_the_cycle():
    cycle = cm.limit_cycle(cm.ClippedMomentum(0.3, 0.9), delay=1, x0=1e-10)
    assert cycle.observed_amplitude == pytest.approx(4.1332, rel=0.02)


def test_a_run_past_the_limit_is_refused():
    with pytest.raises(cm.InputError, match="the limit is 1,000,000"):
        cm.limit_cycle(cm.ClippedMomentum(0.3, 0.9), steps=10**6 + 1)


@pytest.mark.parametrize(("step_size", "beta", "delay"), [(0.1, 0.9, 1), (0.25, 0.75, 1), (0.1, 1.0, 0)])
def test_a_rest_point_with_poles_on_the_circle_does_not_attract(step_size, beta, delay):
    # The poles' product is β + s with one step of delay, and β without.
    assert not cm.limit_cycle(cm.ClippedMomentum(step_size, beta), delay=delay, steps=500).may_rest
    assert cm.limit_cycle(cm.ClippedMomentum(step_size, beta - 1e-6), delay=delay, steps=500).may_rest
