import itertools

import numpy as np
import pytest

import ctrl_momentum as cm

LIMITS = [
    (0, 0, None, 0.496992),
    (0, 1, None, 0.248496),
    (0, 2, None, 0.153579),
    (0, 5, None, 0.0707293),
    (0.9, 0, None, 0.944285),
    (0.9, 1, None, 0.0248496),
    (0.9, 2, None, 0.0127352),
    (0.9, 5, None, 0.00534284),
    (0.9, 0, 32, 0.405850),
    (0.9, 0, 8, 0.130331),
    (0.9, 0, 1, 0.0174454),
]


@pytest.mark.parametrize(("beta", "delay", "batch_size", "limit"), LIMITS)
def test_step_limits_on_the_diabetes_data(diabetes, beta, delay, batch_size, limit):
    assert cm.max_step_size(cm.HeavyBall(1, beta), diabetes, delay, batch_size) == pytest.approx(limit, rel=4e-6)


def test_polyaks_tuning_has_almost_no_margin_on_the_diabetes_data(diabetes):
    spectrum = diabetes.spectrum()
    assert (spectrum.least, spectrum.greatest) == pytest.approx((0.00856073, 4.024211), rel=1e-6)
    polyak = cm.HeavyBall.optimal(spectrum.least, spectrum.greatest)
    assert cm.worst_margins(polyak, diabetes).gain == pytest.approx(1.002, abs=5e-4)
    assert cm.simulate(polyak.replace(step_size=1.01 * polyak.step_size), diabetes, steps=2000).diverged


def kronecker_model(X, y, l2, s, beta, gamma, share):
    """The rate and floor from the full matrix on vec(Σ), in the coordinates [x; previous x]."""
    n, d = X.shape
    H, eye = X.T @ X / n, np.eye(d)
    C = np.hstack([(1 + gamma) * eye, -gamma * eye])
    E = np.vstack([eye, 0 * eye])
    A = np.block([[(1 + beta) * eye, -beta * eye], [eye, 0 * eye]]) - s * E @ (H + l2 * eye) @ C
    kicks = [s * E @ (np.outer(a, a) - H) @ C for a in X]
    operator = np.kron(A, A) + share * np.mean([np.kron(kick, kick) for kick in kicks], axis=0)
    pulls = X * (X @ np.linalg.solve(H + l2 * eye, X.T @ y / n) - y)[:, None]
    source = share * s**2 * E @ np.atleast_2d(np.cov(pulls.T, bias=True)) @ E.T
    steady = np.linalg.solve(np.eye(len(operator)) - operator, source.ravel()).reshape(2 * d, 2 * d)
    return np.sqrt(np.abs(np.linalg.eigvals(operator)).max()), np.trace(steady[:d, :d])


@pytest.mark.parametrize("seed", range(12))
def test_rate_and_floor_equal_the_kronecker_matrix(seed):
    rng = np.random.default_rng(seed)
    d, batch, replace = 1 + seed % 6, int(rng.integers(1, 9)), bool(seed % 2)
    X, y, l2 = rng.normal(size=(20, d)), rng.normal(size=20), rng.choice([0, 0.2])
    s, beta, gamma = 10 ** rng.uniform(-2, -0.6), rng.uniform(0, 0.9), rng.uniform(0, 1)
    rate, floor = kronecker_model(X, y, l2, s, beta, gamma, 1 / batch if replace else (20 - batch) / (batch * 19))
    model = cm.noise_model(cm.GeneralMomentum(s, beta, gamma), cm.LeastSquares(X, y, l2), batch, replace=replace)
    assert model.rate == pytest.approx(rate, rel=1e-7)
    assert model.stable == (rate < 1)
    assert model.floor == (pytest.approx(floor, rel=1e-7) if rate < 1 else np.inf)


def test_hundreds_of_features_give_the_closed_form_limit():
    # Rows √d·e_i make d independent scalar problems: stable for s < 2/(1 + (d − 1)/B).
    problem = cm.LeastSquares(np.sqrt(200) * np.eye(200), np.ones(200))
    assert cm.max_step_size(cm.GradientDescent(0.01), problem, batch_size=4) == pytest.approx(2 / (1 + 199 / 4))


def test_a_full_batch_without_replacement_has_no_noise(diabetes):
    model = cm.noise_model(cm.HeavyBall(0.5, 0.9), diabetes, batch_size=442, replace=False)
    assert (model.rate, model.floor, model.max_step_size) == pytest.approx((0.9**0.5, 0, 0.944285), abs=1e-6)


def test_step_limits_against_delay_follow_the_closed_form():
    found = cm.step_limits(cm.GradientDescent(1), [0.5, 2], delay=range(6))
    assert found.limits == pytest.approx(np.sin(np.pi / (4 * np.arange(6) + 2)))


def test_weight_decay_counts_towards_the_step_limit():
    assert cm.max_step_size(cm.TorchSGD(0.1, 0.9, weight_decay=1), [1, 3]) == pytest.approx(3.8 / 4)


def test_the_noise_tradeoff_of_descent_follows_its_closed_form():
    found = cm.noise_tradeoff(cm.GradientDescent(1), [1.0])
    assert found.rates == pytest.approx(np.abs(1 - found.step_sizes))
    assert found.variances == pytest.approx(found.step_sizes / (2 - found.step_sizes))


def test_the_stability_region_is_the_triangle():
    region = cm.stability_region(cm.HeavyBall(1, 0.5), [0.1, 2])
    assert ((region.rates < 1) == (region.step_sizes[:, None] < 1 + region.momenta)).all()


@pytest.mark.parametrize("rows", [3, 9])
def test_the_mean_square_curve_is_the_mean_over_every_sequence_of_samples(rows):
    rng = np.random.default_rng(0)
    problem, x0 = cm.LeastSquares(rng.normal(size=(rows, 2)), rng.normal(size=rows), l2=0.1), np.array([2.0, -1])
    squares = []
    for picks in itertools.product(range(rows), repeat=3):
        x, z = x0, 0
        for i in picks:
            y = x - 0.2 * 0.5 * z
            z = 0.5 * z + problem.X[i] * (problem.X[i] @ y - problem.y[i]) + 0.1 * y
            x = x - 0.2 * z
        squares.append(np.sum((x - problem.minimizer) ** 2))
    assert cm.noise_model(cm.Nesterov(0.2, 0.5), problem, 1).mean_square(x0, 3)[-1] == pytest.approx(np.mean(squares))


def test_under_delay_the_first_noisy_gradient_is_used_several_times():
    model = cm.noise_model(cm.GradientDescent(0.1), cm.Quadratic([1]), noise=1.0, delay=2)
    assert model.mean_square(np.zeros(1), 3) == pytest.approx([0, 0.1**2, 0.2**2, 0.3**2])


def test_the_loss_floor_is_half_the_curvature_times_the_variance():
    assert cm.noise_model(cm.GradientDescent(0.25), cm.Quadratic([4]), noise=1.0).loss_floor == pytest.approx(0.125)
