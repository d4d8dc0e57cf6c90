import itertools

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

import ctrl_momentum as cm

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(12, 2)), np.arange(12) % 3


def test_softmax_is_torchs_cross_entropy(torch):
    def loss(w):
        scores = torch.tensor(X) @ w.view(3, 2).T
        return torch.nn.functional.cross_entropy(scores, torch.tensor(LABELS)) + 0.1 * w @ w / 2

    problem, w = cm.SoftmaxRegression(X, LABELS, 0.1), np.linspace(-1, 2, 6)
    hessian = torch.autograd.functional.hessian(loss, torch.tensor(w)).numpy()
    assert problem.value(w) == pytest.approx(loss(torch.tensor(w)).item())
    assert problem.gradient(w) == pytest.approx(torch.func.grad(loss)(torch.tensor(w)).numpy())
    assert problem.hessian(w) == pytest.approx(hessian)
    assert problem.hessian_product(w)(w) == pytest.approx(hessian @ w)


def test_softmaxs_mini_batch_model_is_the_brute_force_one():
    problem, step = cm.SoftmaxRegression(X, LABELS, 0.05), 0.3
    point, nudges = problem.minimizer, 1e-5 * np.eye(6)
    rows = [np.array([i]) for i in range(12)]
    pulls = [problem.batch_gradient(point, row) for row in rows]
    slopes = [
        (problem.batch_gradient(point + nudges, row) - problem.batch_gradient(point - nudges, row)) / 2e-5
        for row in rows
    ]
    second = np.mean([np.kron(*[np.eye(6) - step * slope] * 2) for slope in slopes], axis=0)
    steady = np.linalg.solve(np.eye(36) - second, step**2 * np.mean([np.kron(pull, pull) for pull in pulls], axis=0))
    model = cm.noise_model(cm.GradientDescent(step), problem, batch_size=1)
    assert model.rate == pytest.approx(np.abs(np.linalg.eigvals(second)).max() ** 0.5, rel=1e-6)
    assert model.floor == pytest.approx(np.trace(steady.reshape(6, 6)), rel=1e-6)
    assert cm.compare(cm.GradientDescent(0.1), problem, x0=point + 0.05, batch_size=16).agrees


@pytest.mark.parametrize("kind", [cm.LeastSquares, cm.MeanSquaredError, cm.LogisticRegression, cm.SoftmaxRegression])
def test_sparse_features_give_the_dense_ones_results(kind):
    features, y = np.where(X > -0.5, X, 0), LABELS > 0 if kind is cm.LogisticRegression else LABELS
    dense, sparse = (
        cm.diagnose(cm.HeavyBall(0.05, 0.5), kind(rows, y, 0.1), batch_size=4, steps=40)
        for rows in (features, scipy.sparse.csr_matrix(features))
    )
    assert sparse.run.x == pytest.approx(dense.run.x)
    assert (sparse.max_step_size, sparse.observed_floor) == pytest.approx((dense.max_step_size, dense.observed_floor))


def test_the_mean_squared_error_is_twice_least_squares_on_every_path():
    whole, half = cm.MeanSquaredError(X, LABELS, 0.2), cm.LeastSquares(X, LABELS, 0.1)
    assert whole.value(np.ones(2)) == pytest.approx(np.mean((X.sum(axis=1) - LABELS) ** 2) + 0.2)
    for options in ({"steps": 50_000, "keep": 5}, {"batch_size": 3, "seed": 0}):
        runs = [cm.simulate(cm.Nesterov(s, 0.5), problem, **options) for s, problem in ((0.1, whole), (0.2, half))]
        assert runs[0].x[:20] == pytest.approx(runs[1].x[:20])


def is_separable(X, y):
    """By the definition, as one linear programme over all the data."""
    classes = np.eye(y.max() + 1)
    pairs = [(i, other) for i, other in itertools.product(range(len(y)), range(len(classes))) if other != y[i]]
    margins = np.array([np.kron(classes[y[i]] - classes[other], X[i]) for i, other in pairs])
    return -scipy.optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-6


@pytest.mark.parametrize("seed", range(40))
def test_there_is_no_minimum_exactly_when_part_of_the_data_is_separable(seed):
    rng, classes = np.random.default_rng(seed), 2 + seed % 2
    features, y = np.c_[rng.normal(size=(40, 2)), rng.random(40) < 0.2, np.ones(40)], np.arange(40) % classes
    if seed % 4 < 2:
        features[:, 2] *= y == 0
    if seed % 5 == 0:
        features[:, 0] += 3 * y
    # Mixing the columns hides the one that separates.
    features = features @ rng.normal(size=(4, 4))
    problem = (cm.LogisticRegression if classes == 2 else cm.SoftmaxRegression)(features, y)
    found = cm.assess(cm.GradientDescent(1e-3), problem, steps=20)
    assert (found.verdict == "no minimum") == is_separable(features, y)


def test_rows_fitted_with_certainty_are_no_separation():
    x = np.r_[np.linspace(-50, 50, 41), -0.1, 0.1]
    problem = cm.LogisticRegression(x, np.r_[x[:41] > 0, True, False])
    assert np.abs(problem.gradient(problem.minimizer)).max() < 1e-12
    assert (problem.X @ problem.minimizer).max() > 30
