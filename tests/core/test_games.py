"""Fields whose Jacobian is not symmetric."""

import numpy as np
import pytest

import ctrl_momentum as cm
from tests.rules import Extragradient

SPIRAL = np.array([[0.1, 1], [-1, 0.1]])


def field(jacobian, **given):
    return cm.Objective(lambda x: jacobian @ x, minimizer=np.zeros(len(jacobian)), **given)


class Declared(cm.Problem):
    dimension, quadratic = 2, True

    def gradient(self, x):
        return SPIRAL @ (x - 1)

    def hessian(self, x):
        return SPIRAL


@pytest.mark.parametrize(
    "game",
    [field(SPIRAL), field(SPIRAL, hessian=lambda x: SPIRAL), Declared(), field(np.kron(np.eye(260), SPIRAL))],
    ids=["differenced", "given", "subclass", "large"],
)
def test_a_jacobian_is_never_symmetrised(game):
    descent = cm.GradientDescent(0.5)
    assert cm.local_rate(descent, game) == pytest.approx(abs(1 - 0.5 * (0.1 + 1j)))
    assert cm.max_step_size(descent, game) == pytest.approx(0.2 / 1.01)
    judged = cm.assess(descent, game)
    assert (judged.verdict, judged.agrees, judged.certificate) == ("unstable", True, None)
    assert judged.gain_margin == pytest.approx(0.4 / 1.01)


def test_a_game_too_large_for_all_its_eigenvalues_is_refused():
    with pytest.raises(cm.InputError, match="not symmetric"):
        cm.local_rate(cm.GradientDescent(0.5), cm.Objective(lambda x: x + np.roll(x, 1) / 2, minimizer=np.zeros(3000)))


def test_a_jacobian_with_real_eigenvalues_keeps_them():
    # Its symmetric part has the eigenvalue −1.3, which would be a saddle.
    judged = cm.diagnose(cm.GradientDescent(0.5), field(np.array([[1, 4], [0, 0.5]])))
    assert (judged.stable, judged.predicted_rate, judged.certificate) == (True, pytest.approx(0.75), None)


@pytest.mark.parametrize(
    ("method", "curvature", "rate"),
    [
        (Extragradient(0.5), 0.1 + 1j, 0.834270),
        (Extragradient(0.5**0.5), 1j, 3**0.5 / 2),
        (cm.HeavyBall(0.5, 0.5), 0.3 + 1j, 1.259654),
        (cm.HeavyBall(0.5, -0.3), 0.3 - 1j, 0.924635),
    ],
)
def test_rates_at_complex_curvatures(method, curvature, rate):
    assert cm.feedback_loop(method, curvature).rate == pytest.approx(rate, abs=1e-6)
    assert cm.sweep(method, [curvature], step_size=[method.step_size]).values == pytest.approx([rate], abs=1e-6)


def test_on_a_pure_rotation_descent_has_no_stable_step_and_extragradient_those_below_1():
    rotation = field(np.array([[0, 1.0], [-1, 0]]))
    assert cm.max_step_size(cm.GradientDescent(0.3), rotation) == 0
    assert cm.max_step_size(Extragradient(0.3), rotation) == pytest.approx(1)
    assert cm.worst_margins(Extragradient(0.25), rotation).stable_factors == pytest.approx((0, 4))


def test_the_phase_of_a_curvature_comes_off_the_phase_margin():
    turned = cm.feedback_loop(cm.HeavyBall(0.1, 0.9), np.exp(1j * np.radians(10)))
    assert turned.margins.phase == pytest.approx(18.194872 - 10, abs=1e-6)


def test_a_run_that_slides_for_ever_is_not_stable():
    judged = cm.assess(cm.GradientDescent(0.2), field(np.array([[0, 1, 0], [0, 0, 0], [0, 0, 1.0]])))
    assert (judged.stable, judged.predicted_rate, judged.flat_directions) == (False, 1, 1)


def test_a_games_report_draws_its_poles_and_step(tmp_path):
    cm.write_report(cm.assess(cm.HeavyBall(0.2, -0.1), field(SPIRAL)), tmp_path)
    assert {"poles.png", "pole-map.png", "step.png"} <= {path.name for path in tmp_path.iterdir()}


def test_the_rest_point_of_a_nonlinear_game_is_found():
    game = cm.Objective(lambda v: np.array([np.sinh(v[1] - 2) + 0.1 * (v[0] - 1), np.arctan(1 - v[0])]))
    compared = cm.compare(Extragradient(0.3), game, x0=[3, 3])
    assert compared.point == pytest.approx([1, 2])
    assert compared.agrees
