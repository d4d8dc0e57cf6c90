import cmath
import math

import numpy as np
import pytest
import scipy.sparse

import ctrl_momentum as cm


def turning(real, imaginary=1.0):
    return cm.Game([[real, imaginary], [-imaginary, real]])


@pytest.mark.parametrize(
    ("method", "real", "rate"),
    [
        (cm.GradientDescent(0.5), 0.1, 1.073546),
        (cm.Extragradient(0.5), 0.1, 0.834270),
        (cm.Extragradient(0.5**0.5), 0, 3**0.5 / 2),
        (cm.OptimisticGradient(0.3), 0, 0.948683),
        (cm.OptimisticGradient(0.5), 0, 0.5**0.5),
        (cm.HeavyBall(0.5, 0.5), 0.3, 1.259654),
        (cm.HeavyBall(0.5, 0), 0.3, 0.986154),
        (cm.HeavyBall(0.5, -0.3), 0.3, 0.924635),
        (cm.ProximalPoint(1.0), 0, 0.5**0.5),
    ],
    ids=str,
)
def test_predicted_observed_and_measured_rates_are_the_theorys(method, real, rate):
    comparison = cm.compare(method, turning(real))
    rates = comparison.predicted_rate, comparison.observed_rate, cm.measure(method, turning(real)).rate
    assert rates == pytest.approx([rate] * 3, abs=1e-6)
    assert comparison.table.agrees.all()


def test_the_step_limits():
    assert cm.max_step_size(cm.GradientDescent(0.5), turning(0.1)) == pytest.approx(0.198020, abs=1e-6)
    assert cm.max_step_size(cm.OptimisticGradient(0.3), turning(0)) == pytest.approx(3**-0.5)


@pytest.mark.parametrize("seed", range(5))
def test_on_random_games_a_long_sweep_equals_powers_of_the_matrix(seed):
    J = np.random.default_rng(seed).normal(size=(5, 5)) / 3 + np.eye(5)
    game, steps = cm.Game(scipy.sparse.csr_array(J)), np.linspace(1e-6, 1e-5, 3)
    expected = [np.linalg.matrix_power(np.eye(5) - s * J + s**2 * J @ J, 60_000) @ game.start for s in steps]
    # A run this long is compiled, so it also checks which way round the kernel takes the matrix.
    assert cm.simulate(cm.Extragradient(steps[-1]), game, steps=60_000, keep=0).final == pytest.approx(expected[-1])
    rates = cm.sweep(cm.Extragradient, game, step_size=[0.1, 0.3]).values
    assert rates == pytest.approx(
        [np.abs(np.linalg.eigvals(np.eye(5) - s * J + s**2 * J @ J)).max() for s in (0.1, 0.3)]
    )


def test_a_flat_direction_that_is_not_at_right_angles_keeps_its_share():
    game = cm.Game([[1.0, 0], [2, 0]])
    assert game.minimizer_from(np.ones(2)) == pytest.approx(cm.simulate(cm.GradientDescent(0.5), game, [1, 1]).final)


def test_descents_region_is_a_disc_and_the_margin_is_the_angle_to_its_edge():
    region = cm.complex_region(cm.GradientDescent(0.5), turning(1.0, 0.5))
    points = region.real + 1j * region.imaginary[:, None]
    assert region.rates == pytest.approx(np.abs(1 - points / 2))
    assert (region.rates[[0, -1]] > 1).all()
    edge = math.acos(abs(1 + 0.5j) / 4)
    assert region.phase_margin == pytest.approx(math.degrees(edge - math.atan(0.5)))
    assert region.limit == pytest.approx(cmath.rect(abs(1 + 0.5j), edge))
    unstable = cm.complex_region(cm.GradientDescent(0.5), turning(0.1))
    assert (unstable.stable, math.isnan(unstable.phase_margin)) == (False, True)


def test_a_tuned_step_is_safe_and_near_the_best():
    game = turning(0.05)
    method = cm.tune("extragradient", game)
    best = cm.sweep(cm.Extragradient, game, step_size=np.linspace(0.01, 2, 400)).values.min()
    assert cm.worst_margins(method, game).gain > 1.25
    assert cm.local_rate(method, game) == pytest.approx(best, abs=0.005)


def test_the_commands_take_a_jacobian(cli, cli_json, tmp_path):
    file = tmp_path / "game.csv"
    file.write_text("0.3;1\n-1;0.3\n")
    printed = cli_json("report", "--jacobian", file, "--step-size", 0.5, "--beta", -0.3, "--out", tmp_path / "out")
    assert (printed["predicted_rate"], printed["agrees"]) == (pytest.approx(0.924635), True)
    assert (tmp_path / "out" / "complex-plane.png").exists()
    assert cli_json("sweep", "--jacobian", file)["best"]["settings"]["beta"] < 0
    assert "--jacobian" in cli("report", "--hessian", file)[2]
    file.write_text("1,2,3\n4,5,6\n")
    assert "square" in cli("report", "--jacobian", file)[2]


def test_rounding_does_not_turn_a_flat_direction_into_a_mode():
    coupling = np.array([1 / 3, 2 / 7, 0])
    exact = np.outer(coupling, [0, 0, 1]) - np.outer([0, 0, 1], coupling) + np.outer(coupling, coupling)
    expected = cm.local_rate(cm.Extragradient(1.0), cm.Game(exact))
    for rounded in (exact.round(6), exact.astype(np.float32)):
        assert cm.local_rate(cm.Extragradient(1.0), cm.Game(rounded)) == pytest.approx(expected, rel=1e-5)
    assert expected < 0.99


def test_no_step_is_offered_where_none_is_stable():
    with pytest.raises(cm.InputError, match="no step makes GradientDescent stable"):
        cm.tune("gradient-descent", turning(0))


def test_a_run_that_slides_for_ever_is_not_flat():
    assert cm.assess(cm.GradientDescent(0.3), cm.Game([[0, 1], [0, 0]]), x0=[0, 1]).verdict == "unstable"


def test_a_skewed_game_grows_although_no_eigenvector_does():
    schedule = cm.gain_schedule(cm.GradientDescent(0.3), cm.Game([[1, 50], [0, 0.5]]), [0.3] * 5, [0, 1], steps=5)
    assert (schedule.grows, schedule.final_growth < 1, "right angles" in schedule.reason) == (True, True, True)
