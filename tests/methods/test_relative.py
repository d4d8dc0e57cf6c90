"""A relative schedule is the absolute one that it multiplies out to, wherever a schedule is taken."""

import numpy as np
import pytest

import ctrl_momentum as cm

METHOD, BOWL = cm.HeavyBall(0.5, 0.6), cm.Quadratic([0.1, 1.0])
# The peak is not 1, so that a factor which is left out, or applied twice, shows.
RELATIVE, ABSOLUTE = cm.relative(cm.one_cycle(2.0, 250)), cm.one_cycle(1.0, 250)
FIGURES = {
    "simulate": lambda schedule: cm.simulate(METHOD, BOWL, schedule=schedule).x,
    "compare": lambda schedule: cm.compare(METHOD, BOWL, schedule=schedule).predicted,
    "assess": lambda schedule: cm.assess(METHOD, BOWL, schedule=schedule).margins.gain,
    "diagnose": lambda schedule: cm.diagnose(METHOD, BOWL, schedule=schedule).margins.gain,
    "gain_schedule": lambda schedule: cm.gain_schedule(METHOD, BOWL, schedule).growth,
    "frozen_model": lambda schedule: cm.frozen_model(cm.simulate(cm.Adam(0.5), BOWL, steps=20, schedule=schedule)).rate,
    "sweep": lambda schedule: cm.sweep(METHOD, BOWL, "gain_margin", beta=[0.1, 0.5], schedule=schedule).values,
}


@pytest.mark.parametrize("name", FIGURES)
def test_it_gives_the_figures_of_the_absolute_schedule(name):
    np.testing.assert_allclose(FIGURES[name](RELATIVE), FIGURES[name](ABSOLUTE), rtol=1e-9)


def test_a_predicted_map_is_for_each_swept_step_times_the_peak():
    margins = cm.sweep(cm.HeavyBall, BOWL, "gain_margin", step_size=[0.1, 0.4], beta=0.6, schedule=RELATIVE)
    assert margins.values == pytest.approx(2 * 1.6 / (2.0 * np.array([0.1, 0.4])))
    assert margins.best().method == cm.HeavyBall(0.1, 0.6)


def test_a_swept_parameter_that_a_schedule_overrules_is_refused_with_the_cure():
    with pytest.raises(cm.InputError, match=r"relative\(schedule\)"):
        cm.sweep(cm.HeavyBall, BOWL, step_size=[0.1, 0.4], beta=0.6, schedule=ABSOLUTE)


def test_a_warm_up_to_a_relative_schedule_is_relative():
    schedule = cm.warmup(cm.relative(cm.step_decay(1.0, 1, 0.5)), 2)
    run = cm.simulate(cm.GradientDescent(0.5), cm.Quadratic([1.0]), steps=4, schedule=schedule)
    assert run.x.ravel() == pytest.approx(np.cumprod([1, 1, 0.75, 0.5, 0.75]))


def test_a_negative_factor_on_the_step_and_a_dict_are_refused():
    with pytest.raises(cm.InputError, match="step_size at step 1 is -1"):
        cm.simulate(METHOD, BOWL, schedule=cm.relative([1, -1]))
    with pytest.raises(cm.InputError, match="one function or sequence"):
        cm.relative({"beta": [1]})
