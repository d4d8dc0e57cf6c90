import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_breast_cancer

import ctrl_momentum as cm
from tests.noise.test_second_moments import LIMITS


def steps_to(method, problem, tol=1e-8, steps=60_000):
    return cm.sweep(method, problem, "steps_to_tolerance", tol=tol, steps=steps, delay=[0]).values[0]


@pytest.mark.parametrize(("beta", "delay", "batch_size", "limit"), LIMITS)
def test_the_diabetes_limits_and_a_recommendation_within_them(diabetes, beta, delay, batch_size, limit):
    found = cm.diagnose(cm.HeavyBall(0.001, beta), diabetes, delay, batch_size)
    assert found.max_step_size == pytest.approx(limit, rel=4e-6)
    assert 1.25 * found.recommended.step_size <= cm.max_step_size(found.recommended, diabetes, delay, batch_size)
    if batch_size is None:
        inside, outside = (
            cm.simulate(cm.HeavyBall(f * limit, beta), diabetes, steps=200_000, delay=delay, keep=0)
            for f in (0.98, 1.02)
        )
        assert (inside.errors[-1] < 1e-8, outside.diverged) == (True, True)


def test_the_recommendation_takes_a_tenth_of_the_usual_settings_steps(diabetes):
    usual = cm.HeavyBall(0.01, 0.9)
    found = cm.diagnose(usual, diabetes)
    assert found.verdict == "sluggish"
    assert steps_to(found.recommended, diabetes) < steps_to(usual, diabetes) / 10 < np.inf
    assert set(found.frameworks) == {"torch", "keras", "optax"}


@pytest.mark.parametrize("step", [5, 12, 14, 18])
def test_on_logistic_regression_both_limits_and_the_real_outcome_are_told(cancer, step):
    found = cm.diagnose(cm.HeavyBall(step, 0.9), cancer)
    assert (found.max_step_at_start, found.max_step_at_minimizer) == pytest.approx((1.14, 17.27), abs=5e-3)
    assert found.max_step_size == found.max_step_at_start
    assert "1.141 at the start and 17.27 at the minimiser" in " ".join(found.explanation)
    # From about 12 the run is chaotic, and when it is caught depends on round-off. The verdict follows the run.
    converged = cm.simulate(found.method, cancer, steps=found.run.steps).errors[-1] < 1e-6
    assert (found.outcome == "converged") == converged
    assert found.stable == {5: True, 18: False}.get(step, found.outcome != "never settled")
    for spectrum in (cancer.spectrum(), cancer.spectrum(np.zeros(30))):
        assert cm.worst_margins(found.recommended, spectrum).gain >= 1.25
    assert steps_to(found.recommended, cancer, steps=1000) < 400


def test_most_runs_converge_at_12_and_fail_at_14(cancer):
    nudges = 1 + 1e-13 * np.arange(32)
    share = [
        np.isfinite(
            cm.sweep(cm.HeavyBall, cancer, "steps_to_tolerance", step_size=s * nudges, beta=0.9, steps=5000).values
        ).mean()
        for s in (12, 14)
    ]
    assert share[0] > 0.75
    assert share[1] < 0.35


def test_a_recommendation_survives_curvature_that_is_greatest_on_the_way():
    problem = cm.Objective(lambda x: x + 20 * np.clip(x - 1, 0, 1) - 20 * np.clip(-x - 1, 0, 1), minimizer=[0.0])
    found = cm.diagnose(cm.GradientDescent(1.5), problem, x0=[5.0])
    assert not found.stable
    assert cm.simulate(found.recommended, problem, [5.0], 2000).errors[-1] < 1e-8


def test_feature_scaling_is_named_with_the_gain_that_it_brings():
    X, y = load_breast_cancer(return_X_y=True)
    found = cm.diagnose(cm.HeavyBall(1e-6, 0.9), cm.LeastSquares(X, y))
    assert found.scaling.standardised == pytest.approx(np.linalg.cond(np.corrcoef(X.T)))
    assert found.scaling.condition_number == pytest.approx(np.linalg.cond(X) ** 2, rel=1e-6)
    assert found.scaling.speed_up == pytest.approx(np.linalg.cond(X) / np.linalg.cond(np.corrcoef(X.T)) ** 0.5)
    assert "Feature scaling is the real trouble" in " ".join(found.explanation)
    assert found.trial.shrinkage < 0.01


def test_standardised_features_are_not_blamed(diabetes):
    assert cm.diagnose(cm.HeavyBall(0.01, 0.9), diabetes).scaling is None


def test_collinear_columns_do_not_make_a_huge_condition_number(diabetes):
    doubled = cm.LeastSquares(np.c_[diabetes.X, diabetes.X[:, 0] - diabetes.X[:, 1]], diabetes.y)
    found = cm.diagnose(cm.HeavyBall(0.1, 0.9), doubled)
    assert (found.flat_directions, found.stable) == (1, True)
    assert found.trial.steps < 300


def test_a_saddle_gets_no_recommendation():
    found = cm.diagnose(cm.HeavyBall(0.1, 0.5), cm.Quadratic([-1, 2]))
    assert (found.stable, found.max_step_size, found.recommended) == (False, 0, None)


def test_separable_classes_are_told_so_and_still_get_settings():
    found = cm.diagnose(cm.HeavyBall(0.1, 0.5), cm.LogisticRegression([[1, 0], [2, 1], [-1, 1]], [1, 1, 0]))
    assert (found.verdict, "l2" in found.explanation[0]) == ("no minimum", True)
    assert found.trial.loss < 0.01


def test_the_recommendation_keeps_the_users_weight_decay(diabetes):
    method = cm.TorchSGD(0.01, 0.9, weight_decay=0.1)
    final = cm.simulate(cm.diagnose(method, diabetes).recommended, diabetes, steps=500).final
    assert final == pytest.approx(cm.LeastSquares(diabetes.X, diabetes.y, l2=0.1).minimizer)


def test_a_large_sparse_hessian_reports_its_uncertainty():
    hessian = scipy.sparse.diags([-1.0, 2.5, -1.0], [-1, 0, 1], shape=(30_000, 30_000))
    found = cm.diagnose(cm.HeavyBall(1.0, 0.5), cm.Quadratic(hessian))
    assert abs(found.curvature_max - 4.5) <= found.curvature_uncertainty[1] + 1e-7
    assert (found.stable, found.max_step_size) == (False, pytest.approx(3 / 4.5, rel=1e-3))
    assert found.trial.shrinkage < 1e-8


def test_the_command_prints_lines_to_paste(cli, cli_json, diabetes_csv, tmp_path):
    command = [
        "diagnose",
        "--data",
        diabetes_csv,
        *["--target", "target", "--standardize", "--lr", "1", "--momentum", "0.9"],
    ]
    assert "\ntorch.optim.SGD(model.parameters(), lr=0.3" in cli(*command, "--out", tmp_path / "out")[1]
    assert "optax.sgd(" in (tmp_path / "out/report.html").read_text()
    found = cli_json(*command)
    assert (found["stable"], found["phase_margin"], found["recommended"]["name"]) == (False, None, "HeavyBall")


def test_with_no_noise_floor_the_mini_batch_limit_still_binds(diabetes):
    exact = cm.LeastSquares(diabetes.X, diabetes.X.sum(axis=1))
    recommended = cm.diagnose(cm.HeavyBall(0.1, 0.9), exact, batch_size=2).recommended
    assert 2 <= cm.max_step_size(recommended, exact, batch_size=2) / recommended.step_size < 2.05


def test_features_of_wildly_different_size_are_slow_and_not_unstable(tmp_path):
    rng = np.random.default_rng(0)
    problem = cm.LeastSquares(rng.normal(size=(50, 3)) * [1e7, 1, 1e-4], rng.normal(size=50))
    found = cm.diagnose(cm.HeavyBall(1e-15, 0.9), problem)
    assert (found.stable, found.verdict, found.flat_directions) == (True, "sluggish", 0)
    assert found.scaling.speed_up > 1e10
    assert cm.write_report(found, tmp_path).exists()


@pytest.mark.parametrize(("greatest", "share"), [(1, 0.02 ** (1 / 3)), (1000, 1)])
def test_at_a_long_delay_the_tuning_has_no_momentum_and_backs_off_only_if_that_is_faster(greatest, share):
    # Descent with a delay d is stable while h·L < 2·sin(π / (4d + 2)).
    safe = 2 * np.sin(np.pi / 202) / greatest / 1.25
    tuned = cm.tune("heavy-ball", cm.Quadratic([1, greatest]), delay=50)
    assert (tuned.beta, tuned.step_size) == (0, pytest.approx(share * safe, rel=5e-3))


def test_a_games_step_keeps_its_margin_where_the_fastest_is_at_the_edge():
    # Descent is stable below 2·Re λ/|λ|², which is 2/1.01 here; and the mode at 0.001 wants all of that.
    game = cm.Game([[0.001, 0, 0], [0, 1, 0.1], [0, -0.1, 1]])
    assert 1.25 <= 2 / 1.01 / cm.tune("gradient-descent", game).step_size < 1.25 * 1.1
