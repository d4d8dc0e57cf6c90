import control
import numpy as np
import pytest

import ctrl_momentum as cm

SETTINGS = [
    ("control.squeeze_time_response", False),
    ("control.squeeze_time_response", True),
    ("control.squeeze_frequency_response", False),
    ("control.squeeze_frequency_response", True),
    ("forced_response.return_x", True),
    ("statesp.remove_useless_states", True),
    ("control.default_dt", None),
    ("control.default_dt", True),
    ("control.default_dt", 0.1),
    ("iosys.state_name_delim", "."),
]


@pytest.fixture(autouse=True)
def restored_settings():
    before = dict(control.config.defaults)
    yield
    control.config.defaults.clear()
    control.config.defaults.update(before)


def results():
    """Something from each call that the package makes to python-control."""
    values = []
    # The first has a state that nothing reads, and the last a whole closed loop of them.
    for method in cm.HeavyBall(0.5, 0.0), cm.Nesterov(0.1, 0.9), cm.GradientDescent(1.0):
        for loop in cm.feedback_loop(method), cm.feedback_loop(method, 0.3, delay=2), cm.feedback_loop(method, 0.0):
            values += [loop.poles, loop.zeros, loop.step_response(12).x, loop.open.A, loop.noise_transfer.B]
        loops = cm.cascade(method)
        values += [*loops.step_signals(5).values(), *loops.run(cm.Quadratic([0.5, 1]), steps=5).values()]
        values += [part for system in (loops.system, loops.velocity_loop) for part in (system.A, system.dt)]
        values.append(cm.from_controller(cm.feedback_loop(method).open).denominator)
    values.append(cm.state_space(cm.HeavyBall(0.5, 0.0), 2.0).A)
    return values


def assert_unchanged_by(change):
    expected = results()
    change()
    for actual, value in zip(results(), expected, strict=True):
        np.testing.assert_array_equal(actual, value, strict=True)


@pytest.mark.parametrize(("name", "value"), SETTINGS)
def test_a_global_setting_changes_no_result(name, value):
    assert_unchanged_by(lambda: control.config.defaults.update({name: value}))


def test_matlab_defaults_change_no_result():
    assert_unchanged_by(control.use_matlab_defaults)


@pytest.mark.filterwarnings("ignore:NumPy matrix")
@pytest.mark.parametrize("version", ["0.8.4", "0.9.1", "0.10.0"])
def test_legacy_defaults_change_no_result(version):
    assert_unchanged_by(lambda: control.use_legacy_defaults(version))
