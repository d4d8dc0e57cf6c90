import math
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from sklearn.linear_model import Lasso, LogisticRegression

import ctrl_momentum as cm

RULES = [
    cm.ProximalGradient(0.2),
    cm.FISTA(0.2),
    cm.ProjectedMomentum(0.2, 0.7),
    cm.ProjectedMomentum(0.2, 0.7, anti_windup=False),
    cm.DouglasRachford(0.7),
]


def scikit_lasso(X, y, weight):
    return Lasso(weight, fit_intercept=False, tol=1e-14, max_iter=100_000).fit(X, y).coef_


@pytest.fixture(scope="module")
def solved(diabetes):
    X, y = diabetes.X, diabetes.y
    return {
        "lasso": (cm.Composite(diabetes, cm.L1(1.0)), scikit_lasso(X, y, 1.0)),
        "box": (cm.Composite(diabetes, cm.Box(-5, 15)), lsq_linear(X, y, (-5, 15), method="bvls", tol=1e-15).x),
    }


@pytest.mark.parametrize("name", ["lasso", "box"])
@pytest.mark.parametrize("method", RULES, ids=str)
def test_each_rule_finds_the_libraries_solution_at_the_predicted_rate(solved, name, method):
    problem, solution = solved[name]
    comparison = cm.compare(method, problem)
    assert problem.minimizer == pytest.approx(solution, abs=1e-9)
    assert comparison.run.final == pytest.approx(solution, abs=1e-7)
    assert comparison.agrees, comparison.reason
    assert cm.local_rate(method, problem) == pytest.approx(comparison.predicted_rate)
    if method.period:
        assert 1 - comparison.observed_rate == pytest.approx(1 - comparison.predicted_rate, rel=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_on_random_data_the_minimiser_is_the_libraries(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(5, 40), rng.integers(1, 60)
    X = rng.normal(size=(rows, columns)) * 10 ** rng.uniform(-1, 1, columns)
    y = X[:, :3].sum(axis=1) + rng.normal(size=rows)
    weight = 10 ** rng.uniform(-2, 0.5)
    assert cm.Composite(cm.LeastSquares(X, y), cm.L1(weight)).minimizer == pytest.approx(
        scikit_lasso(X, y, weight), abs=1e-6
    )
    box, expected = cm.Composite(cm.LeastSquares(X, y), cm.Box(0, 0.5)), lsq_linear(X, y, (0, 0.5), "bvls", 1e-14).x
    assert box.value(box.minimizer) == pytest.approx(box.value(expected.clip(0, 0.5)), abs=1e-12)


def test_a_sparse_logistic_fit_is_scikit_learns(cancer):
    problem = cm.Composite(cm.LogisticRegression(cancer.X, cancer.y), cm.L1(0.02))
    with warnings.catch_warnings(action="ignore"):
        # Which of these two arguments names the penalty depends on the release.
        options = {"penalty": "l1"} if "penalty" in LogisticRegression().get_params() else {}
        fit = LogisticRegression(
            C=1 / (0.02 * len(cancer.y)), l1_ratio=1, solver="liblinear", fit_intercept=False, tol=1e-10, **options
        ).fit(cancer.X, cancer.y)
    assert problem.minimizer == pytest.approx(fit.coef_[0], abs=1e-4)


def test_the_curvatures_are_those_of_the_free_columns(solved, diabetes):
    problem, solution = solved["lasso"]
    free = diabetes.X[:, solution != 0]
    expected = np.linalg.eigvalsh(free.T @ free / len(free))
    assert problem.spectrum().curvatures == pytest.approx(expected)
    table = cm.compare(cm.ProjectedMomentum(0.1, 0.5), problem, delay=1).table
    assert table.agrees.fillna(False).all()
    assert cm.max_step_size(cm.ProximalGradient(0.1), problem) == pytest.approx(2 / expected[-1])


def test_douglas_rachford_has_the_rate_of_its_whole_matrix_and_no_loops(solved, diabetes):
    problem, solution = solved["lasso"]
    method, identity = cm.DouglasRachford(0.7), np.eye(10)
    resolvent = np.linalg.inv(identity + 0.7 * diabetes.X.T @ diabetes.X / len(diabetes.y))
    step = identity + np.diag(solution != 0) @ (2 * resolvent - identity) - resolvent
    rate = np.abs(np.linalg.eigvals(step)).max()
    assert [cm.local_rate(method, problem), cm.measure(method, problem).rate] == pytest.approx([rate] * 2, rel=1e-5)
    assert cm.assess(method, problem).predicted_rate == pytest.approx(rate)
    for ask in (cm.worst_margins, cm.max_step_size, lambda *given: cm.sweep(*given, step_size=[0.5, 1])):
        with pytest.raises(cm.NotLinearError, match="couples the held coordinates"):
            ask(method, problem)


def test_a_users_own_prox_on_a_curved_constraint():
    # The nearest point of the unit disc to (2, 0). Along the circle, projecting from 1 + s shrinks a move by that.
    pulled = cm.Objective(lambda x: x - [2, 0], minimizer=[2, 0])
    disc = cm.Composite(pulled, lambda v, t: v / max(np.linalg.norm(v), 1))
    comparison = cm.compare(cm.ProximalGradient(0.3), disc, x0=[0, 1])
    assert disc.minimizer == pytest.approx([1, 0], abs=1e-12)
    assert [comparison.predicted_rate, comparison.observed_rate] == pytest.approx([0.7 / 1.3] * 2, rel=1e-4)


def test_a_users_own_soft_threshold_is_the_lasso(solved, diabetes):
    own = cm.Composite(diabetes, lambda v, t: np.sign(v) * np.maximum(np.abs(v) - t, 0))
    problem, solution = solved["lasso"]
    assert own.minimizer == pytest.approx(solution, abs=1e-9)
    assert own.spectrum().curvatures == pytest.approx(problem.spectrum().curvatures)


@pytest.mark.parametrize(("cured", "updates"), [(False, 11), (True, 1)])
def test_windup_holds_the_iterate_on_its_bound(cured, updates):
    box = cm.Composite(cm.Quadratic([1.0]), cm.Box(-1, 1))
    method = cm.ProjectedMomentum(0.01, 0.9, anti_windup=cured)
    run = cm.simulate(method, box, x0=[0.0], steps=260, drift=lambda k: 3.0 * (k < 200))
    assert np.argmax(run.x[201:] < 1) + 1 == updates
    with pytest.raises(cm.InputError, match="drift moves the smooth part"):
        _ = run.errors


def test_without_its_cure_it_is_a_clamp_after_pytorchs_step(torch):
    weights = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    optimizer, path = torch.optim.SGD([weights], lr=0.01, momentum=0.9), [0.0]
    for k in range(260):
        weights.grad = weights.detach() - 3.0 * (k < 200)
        optimizer.step()
        path.append(weights.detach().clamp_(-1, 1).item())
    box = cm.Composite(cm.Quadratic([1.0]), cm.Box(-1, 1))
    run = cm.simulate(cm.ProjectedMomentum(0.01, 0.9, False), box, [0.0], 260, drift=lambda k: 3.0 * (k < 200))
    assert run.x.ravel() == pytest.approx(path)


def test_a_rule_that_would_ignore_the_term_is_refused_everywhere(solved):
    method, problem = cm.HeavyBall(0.1, 0.5), solved["lasso"][0]
    for ask in (cm.simulate, cm.compare, cm.assess, cm.diagnose, cm.measure, cm.local_rate, cm.max_step_size):
        with pytest.raises(cm.InputError, match="would ignore L1"):
            ask(method, problem)
    for metric in ("rate", "final_error"):
        with pytest.raises(cm.InputError, match="would ignore L1"):
            cm.sweep(method, problem, metric, beta=[0.1, 0.2])


def test_a_wrong_length_of_proximal_step_is_named(solved):
    @dataclass(frozen=True)
    class Clamped(cm.Method):
        states = ("x", "z")

        def update(self, state, gradient, prox):
            x, z = state
            z = 0.5 * z + gradient(x)
            return prox(x - 0.1 * z, 0.1), z

    with pytest.raises(cm.NotLinearError, match=r"0\.5 times as much"):
        cm.compare(Clamped(), solved["lasso"][0])
    assert cm.compare(Clamped(), solved["box"][0]).agrees


def test_sweeps_equal_single_runs_and_stop_at_the_solution(solved):
    problem, steps = solved["lasso"][0], [0.05, 0.2]
    errors = cm.sweep(cm.ProjectedMomentum, problem, "final_error", step_size=steps, beta=0.5, steps=30).values
    expected = [cm.simulate(cm.ProjectedMomentum(step, 0.5), problem, steps=30).errors[-1] for step in steps]
    assert errors == pytest.approx(expected)
    counts = cm.sweep(cm.ProximalGradient, problem, "steps_to_tolerance", step_size=steps, steps=3000).values
    norms = cm.simulate(cm.ProximalGradient(0.2), problem, steps=3000).gradient_norms
    assert counts[1] == np.argmax(norms <= 1e-6) > 0


def test_advice_takes_a_proximal_step_and_works(solved):
    problem, solution = solved["box"]
    for conditions in ({}, {"delay": 1}):
        advice = cm.diagnose(cm.ProximalGradient(0.01), problem, **conditions)
        assert advice.frameworks == {}
        assert cm.simulate(advice.recommended, problem, steps=2000, **conditions).final == pytest.approx(solution)


def test_noise_and_batches_are_run_and_not_modelled(solved):
    problem, method = solved["lasso"][0], cm.ProximalGradient(0.01)
    assert cm.simulate(method, problem, steps=3000, batch_size=200, seed=0).errors[-1] < 5
    assert cm.assess(method, problem, batch_size=32).verdict == "unknown"
    with pytest.raises(cm.InputError, match="no linear model"):
        cm.compare(method, problem, noise=0.1)


def test_where_everything_is_held_the_rate_is_zero(diabetes):
    problem = cm.Composite(diabetes, cm.L1(100.0))
    assessment = cm.assess(cm.ProximalGradient(0.2), problem, x0=np.ones(10))
    assert (assessment.predicted_rate, assessment.stable, assessment.run.final.any()) == (0, True, False)
    assert "holds every coordinate" in assessment.headline


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cm.L1(-1), "negative"),
        (lambda: cm.L1(math.nan), "weight"),
        (lambda: cm.Box(1, 0), "holds no point"),
        (lambda: cm.Box([0, 0], [1, 1, 1]), "must match"),
        (lambda: cm.Box("a"), "give numbers"),
        (lambda: cm.Composite(cm.Quadratic([1, 2]), cm.L1([1, 2, 3])), "3 unknowns"),
        (lambda: cm.Composite(cm.Quadratic([1]), 0.1), "give L1"),
        (lambda: cm.Composite(cm.Quadratic([1]), cm.L1), "is a class"),
        (lambda: cm.Composite(cm.Composite(cm.Quadratic([1]), cm.L1(1)), cm.Box(0, 1)), "already"),
        (lambda: cm.Composite(cm.Quadratic([1, 2]), lambda v, t: v[:1]).minimizer, "shape"),
    ],
)
def test_bad_input_is_refused_by_name(make, cause):
    with pytest.raises(cm.InputError, match=cause):
        make()


def test_the_command_line_spares_the_intercept(cli, cli_json, diabetes_csv, diabetes, tmp_path):
    data = "--data", diabetes_csv, "--target", "target", "--standardize", "--intercept"
    free = np.c_[diabetes.X[:, Lasso(1.0, tol=1e-12).fit(diabetes.X, diabetes.y).coef_ != 0], np.ones(442)]
    printed = cli_json("report", *data, "--l1", 1, "--method", "proximal-gradient", "--step-size", 0.2)
    assert printed["predicted_rate"] == pytest.approx(1 - 0.2 * np.linalg.eigvalsh(free.T @ free / 442)[0])
    assert printed["agrees"]
    assert cli_json("diagnose", *data, "--bounds", "0,inf")["recommended"]["name"] == "ProjectedMomentum"
    assert cli("report", *data, "--bounds", "-5,15", "--out", tmp_path)[0] == 0
    for options, cause in (
        (("--l1", 1, "--method", "adam"), "would ignore"),
        (("--bounds", "1"), "the low and the high"),
        (("--bounds", "0,1", "--l1", 1), "one of --l1 and --bounds"),
    ):
        status, _, message = cli("report", *data, *options)
        assert (status, cause in message) == (2, True)


@pytest.mark.parametrize("seed", range(10))
def test_a_gradient_that_exists_only_inside_the_box(seed):
    rng = np.random.default_rng(seed)
    costs, start, box = rng.uniform(0.2, 20, 3), rng.uniform(0.1, 1, 3), cm.Box(0.1, 1)
    poisson, entropy = (
        cm.Composite(cm.Objective(f), box) for f in (lambda x: costs - 1 / x, lambda x: np.log(x) + costs)
    )
    assert poisson.minimizer_from(start) == pytest.approx((1 / costs).clip(0.1, 1))
    assert entropy.minimizer_from(start) == pytest.approx(np.exp(-costs).clip(0.1, 1))


def test_of_many_minimisers_a_run_is_measured_against_the_one_it_reaches():
    rng = np.random.default_rng(0)
    problem = cm.Composite(cm.LeastSquares(rng.normal(size=(10, 30)), rng.normal(size=10)), cm.Box(0, None))
    assert cm.simulate(cm.ProximalGradient(0.1), problem, steps=5000).errors[-1] < 1e-9
    assert "another stationary point" not in cm.compare(cm.ProximalGradient(0.1), problem).reason
    with pytest.raises(cm.InputError, match="many minimisers"):
        cm.sweep(cm.ProximalGradient, problem, "final_error", step_size=[0.01, 0.1])


def test_the_elastic_net_has_the_lassos_loop_with_its_ridge(diabetes):
    problem = cm.Composite(diabetes, lambda v, t: np.sign(v) * np.maximum(np.abs(v) - t, 0) / (1 + t))
    free = diabetes.X[:, problem.minimizer != 0]
    rate = (1 - 0.2 * np.linalg.eigvalsh(free.T @ free / len(free))[0]) / 1.2
    comparison = cm.compare(cm.ProximalGradient(0.2), problem)
    assert [comparison.predicted_rate, comparison.observed_rate] == pytest.approx([rate] * 2, rel=1e-4)


def test_a_local_map_says_when_its_best_step_is_too_long_for_the_start(cli_json, diabetes_csv):
    printed = cli_json("sweep", "--data", diabetes_csv, "--target", "target", "--standardize", "--l1", 1)
    assert "At the start, the best method's step must be below" in printed["notes"][-1]


def test_a_design_never_tunes_the_penalty_away():
    @dataclass(frozen=True)
    class Untied(cm.Method):
        step_size: float = 0.01
        length: float = 0.01

        def update(self, state, gradient, prox):
            return (prox(state[0] - self.step_size * gradient(state[0]), self.length),)

    with pytest.raises(cm.InputError, match="solves another problem"):
        cm.design(1, 10, "quadratic", family=Untied)
