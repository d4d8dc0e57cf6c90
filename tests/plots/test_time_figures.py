import numpy as np
import pytest

import ctrl_momentum as cm
from tests.plots.pairs import BOWL


def test_an_unstable_step_response_stops_where_it_runs_away():
    # The error is 1.5ᵏ, which passes 4 between steps 3 and 4.
    steps, iterates = cm.feedback_loop(cm.GradientDescent(2.5)).step_response(5000).plot().lines[0].get_data()
    assert 3 < steps[-1] < 4
    assert iterates == pytest.approx([*1 - (-1.5) ** np.arange(4), -3])


def test_swings_too_many_to_see_are_drawn_as_their_envelope():
    steps, iterates = cm.feedback_loop(cm.GradientDescent(2.0001)).step_response(5000).plot().lines[0].get_data()
    known = np.isfinite(steps)
    assert len(steps) < 200
    assert np.abs(iterates[known] - 1) == pytest.approx(1.0001 ** steps[known], rel=1e-3)


def parts(run, **options):
    return {line.get_label().partition(",")[0]: line.get_ydata() for line in run.plot(kind="pid", **options).lines}


def test_descent_is_all_integral_action():
    drawn = parts(cm.simulate(cm.GradientDescent(0.2), BOWL, [1, 3]), coordinate=1)
    assert drawn["I"] == pytest.approx(3 * 0.8 ** np.arange(len(drawn["I"])) - 3)
    assert not drawn["P"].any()
    assert not drawn["D"].any()


@pytest.mark.parametrize(("beta", "gamma"), np.random.default_rng(0).uniform(0, 0.9, (4, 2)))
def test_the_pid_parts_add_up_to_the_real_run_on_any_function(beta, gamma):
    run = cm.simulate(cm.GeneralMomentum(3e-4, beta, gamma), cm.Rosenbrock(), steps=80)
    drawn = parts(run)
    moved = run.query[: len(drawn["P"]), 0] - run.query[0, 0]
    assert drawn["P"] + drawn["I"] + drawn["D"] == pytest.approx(moved)


@pytest.mark.parametrize("conditions", [{"noise": 0.1}, {"delay": 1}, {"schedule": [0.1, 0.2]}])
def test_a_run_that_the_parts_do_not_explain_is_refused(conditions):
    with pytest.raises(cm.InputError, match="do not add up"):
        cm.simulate(cm.HeavyBall(0.1, 0.5), BOWL, steps=20, **conditions).plot(kind="pid")
