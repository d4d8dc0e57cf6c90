"""Curvature that is right for the scale, the precision and the size of what was given."""

import numpy as np
import pytest
import scipy.sparse

import ctrl_momentum as cm
from tests.advice.test_surfaces import laplacian

ROUNDINGS = {
    "single": lambda rows: np.float32(rows).T @ np.float32(rows),
    "single, printed": lambda rows: np.float32(rows.T @ rows).astype(str).astype(float),
    "ten digits": lambda rows: np.char.mod("%.10g", rows.T @ rows).astype(float),
    "six digits": lambda rows: np.char.mod("%.6g", rows.T @ rows).astype(float),
    "four decimals": lambda rows: (rows.T @ rows).round(4),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_rounded_gram_matrix_keeps_its_rank(rounding):
    rng = np.random.default_rng(0)
    for _ in range(25):
        size = rng.integers(4, 40)
        rows = rng.normal(size=(rng.integers(2, size - 1), size)) * rng.uniform(0.5, 3, size)
        spectrum = cm.Quadratic(ROUNDINGS[rounding](rows)).spectrum()
        assert spectrum.flat == size - len(rows)
        assert spectrum.curvatures == pytest.approx(np.linalg.eigvalsh(rows @ rows.T), abs=2e-2)


def test_a_rounded_hessian_gets_the_exact_ones_verdict():
    rows = np.random.default_rng(1).normal(size=(3, 6))
    exact, rounded = (
        cm.diagnose(cm.HeavyBall(0.05, 0.5), cm.Quadratic(kind(rows.T @ rows))) for kind in (np.float64, np.float32)
    )
    assert (rounded.verdict, rounded.outcome, rounded.recommended) == (exact.verdict, "converged", exact.recommended)


@pytest.mark.parametrize(
    ("hessian", "least"),
    [([[1, 0.9999], [0.9999, 1]], 1e-4), ([[1, 1.0001], [1.0001, 1]], -1e-4), ([[1e6 + 1, 1e6], [1e6, 1e6 + 1]], 1)],
)
def test_numbers_that_people_type_are_exact(hessian, least):
    assert cm.Quadratic(hessian).spectrum().least == pytest.approx(least)


def test_a_saddle_well_above_the_rounding_stays_one():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]
    assert cm.Quadratic(np.float32(axes * [-1e-4, 1, 1, 2, 2, 3] @ axes.T)).spectrum().negative == 1


@pytest.mark.parametrize("shift", [0, -1e-5, 1e-3])
def test_the_crowded_end_of_a_large_matrix_is_exact(shift):
    least = cm.Quadratic(laplacian(4000, shift)).spectrum().least
    assert least == pytest.approx(shift + 4 * np.sin(np.pi / 8002) ** 2, rel=2e-3)


def test_a_large_graded_matrix_has_its_true_least_curvature():
    scales = scipy.sparse.diags_array(np.geomspace(1, 1e5, 400))
    block = scales @ laplacian(400, 1) @ scales
    least = 1 / np.linalg.eigvalsh(np.linalg.inv(block.toarray()))[-1]
    for copies in (3, 9):
        spectrum = cm.Quadratic(scipy.sparse.block_diag([k * block for k in range(1, copies + 1)])).spectrum()
        assert (spectrum.least, spectrum.flat) == (pytest.approx(least, rel=1e-5), 0)


@pytest.mark.parametrize(("centre", "width"), [(0, 1), (1e6, 1), (1e8, 1), (0, 1e-6), (3, 1e-8), (1e4, 1e7)])
@pytest.mark.parametrize("size", [1, 600])
def test_differences_suit_the_functions_scale(centre, width, size):
    """The pseudo-Huber loss has curvature 1 at its centre, whatever its width."""
    problem = cm.Objective(lambda x: (x - centre) / np.hypot(1, (x - centre) / width), minimizer=np.full(size, centre))
    assert cm.max_step_size(cm.GradientDescent(0.5), problem) == pytest.approx(2, rel=1e-5)


def test_each_coordinate_has_its_own_scale():
    widths, centres = np.array([1e-7, 1, 1e5]), np.array([0, 1e7, 1])
    problem = cm.Objective(lambda x: [1, 2, 3] * widths * np.tanh((x - centres) / widths), minimizer=centres)
    assert problem.spectrum().curvatures == pytest.approx([1, 2, 3], rel=1e-6)


def test_a_gradient_in_single_precision_gives_the_same_diagnosis(cancer):
    X, y = np.float32(cancer.X), np.float32(cancer.y)

    def gradient(w):
        w = np.float32(w)
        return (0.5 + 0.5 * np.tanh(X @ w / 2) - y) @ X / len(y) + 0.01 * w

    method = cm.HeavyBall(0.1, 0.9)
    rough, exact = cm.diagnose(method, cm.Objective(gradient), x0=np.zeros(30)), cm.diagnose(method, cancer)
    assert (rough.curvature_min, rough.curvature_max) == pytest.approx(
        (exact.curvature_min, exact.curvature_max), rel=2e-3
    )
    assert (rough.verdict, rough.outcome, rough.recommended is None) == (exact.verdict, "converged", False)


def test_a_gradient_with_noise_of_its_own_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(cm.InputError, match="noise="):
        cm.diagnose(cm.HeavyBall(0.1, 0.5), cm.Objective(lambda x: x - 1 + 0.01 * rng.normal(size=3)), x0=np.zeros(3))
