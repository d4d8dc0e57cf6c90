import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import approx_fprime, rosen, rosen_der
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import LogisticRegression

import ctrl_momentum as cm

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(30, 3)), RNG.normal(size=30)
H = X.T @ X
PROBLEMS = [
    cm.Quadratic([1, 2, 3]),
    cm.Quadratic(H),
    cm.Quadratic(scipy.sparse.csr_matrix(H)),
    cm.Quadratic(aslinearoperator(H)),
    cm.LeastSquares(X, Y, l2=0.3),
    cm.LeastSquares(X[:1], Y[:1], l2=0.3),
    cm.LogisticRegression(X, np.where(Y > 0, "yes", "no"), l2=0.1),
    cm.Rosenbrock(),
    cm.DoubleWell(),
    cm.CycleTrap(),
    cm.Objective(rosen_der, rosen, minimizer=[1, 1, 1]),
]


@pytest.mark.parametrize("problem", PROBLEMS, ids=repr)
def test_value_gradient_hessian_and_minimizer_are_consistent(problem):
    for x in np.random.default_rng(1).normal(1, 1, (6, problem.dimension)):
        assert problem.gradient(x) == pytest.approx(approx_fprime(x, problem.value, 1e-7), rel=1e-4, abs=1e-4)
        differences = np.atleast_2d(approx_fprime(x, problem.gradient, 1e-7))
        assert problem.hessian(x) == pytest.approx(differences, rel=1e-4, abs=1e-4)
        assert problem.value(x) > problem.value(problem.minimizer)
    assert problem.gradient(problem.minimizer) == pytest.approx(0, abs=1e-12)


def test_logistic_regression_has_scikit_learns_minimizer(cancer):
    fit = LogisticRegression(fit_intercept=False, tol=1e-12, solver="newton-cholesky")
    # The weights stand in for the penalty's strength, whose name differs between releases of scikit-learn.
    fit.fit(cancer.X, cancer.y, sample_weight=np.full(569, 1 / (0.01 * 569)))
    assert cancer.minimizer == pytest.approx(fit.coef_[0], abs=1e-7)


def test_separable_classes_have_no_minimizer():
    with pytest.raises(cm.NoMinimizerError, match="l2"):
        cm.LogisticRegression(X, X[:, 0] > 0).spectrum()


def test_collinear_columns_are_flat_even_after_rounding_and_small_columns_are_not():
    collinear = cm.LeastSquares(np.c_[X, (X[:, 0] + X[:, 1] / 3).round(6)], Y).spectrum()
    assert (collinear.flat, collinear.negative) == (1, 0)
    assert collinear.condition_number < 20
    graded = cm.LeastSquares(X * [1e6, 1, 1e-5], Y).spectrum()
    assert graded.flat == 0
    assert graded.least == pytest.approx(1e-10 / 30 / np.linalg.inv(H)[2, 2], rel=1e-4)


@pytest.mark.parametrize("features", [50, 4000])
def test_more_features_than_rows_leave_flat_directions(features):
    wide = np.random.default_rng(2).normal(size=(10, features))
    spectrum = cm.LeastSquares(wide, np.ones(10)).spectrum()
    assert spectrum.flat == features - 10
    assert spectrum.curvatures == pytest.approx(np.linalg.svd(wide, compute_uv=False)[::-1] ** 2 / 10)


def test_a_saddle_has_negative_curvature_and_no_condition_number():
    spectrum = cm.Quadratic([[1, 2, 0], [2, 1, 0], [0, 0, 0]]).spectrum()
    assert (spectrum.least, spectrum.negative, spectrum.flat) == (pytest.approx(-1), 1, 1)
    assert np.isnan(spectrum.condition_number)


@pytest.mark.parametrize("shift", [0.5, -1.0, 0.0])
def test_extreme_eigenvalues_of_a_large_matrix_lie_within_their_uncertainty(shift):
    n = 5000
    spectrum = cm.Quadratic(scipy.sparse.diags([-1, 2 + shift, -1], [-1, 0, 1], shape=(n, n), dtype=float)).spectrum()
    edge = 2 * np.cos(np.pi / (n + 1))
    assert abs(spectrum.least - (2 + shift - edge)) <= spectrum.uncertainty[0] < 1e-3
    assert abs(spectrum.greatest - (2 + shift + edge)) <= spectrum.uncertainty[1] < 1e-3


def test_a_flat_direction_of_a_large_matrix_is_not_a_huge_condition_number():
    blocks = [c * np.array([[0.5, 0.5], [0.5, 0.5]]) for c in np.r_[0.5, np.linspace(1, 2, 999)]]
    spectrum = cm.Quadratic(scipy.sparse.block_diag([scipy.sparse.coo_array(block) for block in blocks])).spectrum()
    assert spectrum.flat
    assert spectrum.condition_number == pytest.approx(4, rel=1e-4)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cm.Quadratic([[1, 2, 3], [2, 1, 0]]), r"shape \(2, 3\); give a square"),
        (lambda: cm.Quadratic([[1, 2], [0, 1]]), r"entry \[0, 1\] is 2 but \[1, 0\] is 0"),
        (lambda: cm.Quadratic(scipy.sparse.csr_array([[1.0, 2], [0, 1]])), "not symmetric"),
        (lambda: cm.Quadratic(aslinearoperator(np.triu(H))), "not symmetric"),
        (lambda: cm.Quadratic([1, np.inf]), r"hessian\[1\] is inf"),
        (lambda: cm.Quadratic([]), "empty"),
        (lambda: cm.LeastSquares(X, Y[:5]), "one target for each row"),
        (lambda: cm.LeastSquares(X, Y, l2=-1), "l2 is -1"),
        (lambda: cm.LogisticRegression(X, Y), "30 distinct values"),
        (lambda: cm.Objective([1, 2]), "give a function"),
        (lambda: cm.simulate(cm.Adam(), cm.Objective(lambda x: 1.0), [1, 2]), r"gradient has shape \(1,\)"),
        (lambda: cm.simulate(cm.Adam(), H), "Quadratic"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(cm.InputError, match=message):
        build()
