"""A headline, a table and a figure that say the same, and nothing that is not known."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import ctrl_momentum as cm
from ctrl_momentum.comparison.single_run import rates_agree
from ctrl_momentum.reports.figures import panels
from ctrl_momentum.reports.table import table_rows


@pytest.fixture(scope="module")
def marks():
    """Two unscaled exam marks and a pass or a fail: far sharper at zero than at the minimiser."""
    rng = np.random.default_rng(0)
    X = rng.uniform(30, 100, (100, 2))
    return cm.LogisticRegression(np.c_[X, np.ones(100)], X.sum(axis=1) + 8 * rng.logistic(size=100) > 125)


def test_the_headline_quotes_the_tables_limit(marks, diabetes):
    for method, problem, batch_size in (
        (cm.GradientDescent(0.05), marks, None),
        (cm.HeavyBall(0.1, 0.9), diabetes, 4),
        (cm.HeavyBall(2.0, 0.9), diabetes, 4),
    ):
        found = cm.assess(method, problem, batch_size=batch_size)
        in_table = next(value for label, value in table_rows(found) if label.startswith("Largest stable step"))
        assert re.search(r"must be below ([\d.e-]+)\.", found.headline)[1] == in_table


def test_a_loss_that_swings_above_its_start_is_not_stable(marks):
    method = cm.GradientDescent(0.85 * cm.max_step_size(cm.GradientDescent(1), marks))
    losses = cm.simulate(method, marks, steps=20_000).values
    assert losses[-100:].max() > losses[0]
    assert cm.assess(method, marks).stable is False


def test_rates_near_one_agree_only_if_their_distances_from_one_do(marks):
    found = cm.compare(cm.GradientDescent(0.0005), marks)
    assert (0 < 1 - found.predicted_rate < 1e-6, found.observed_rate > 1) == (True, False)
    assert not rates_agree(found.predicted_rate, found.predicted_rate - 1e-7)
    assert (found.agrees, "shows the predicted rate" in found.reason) == (False, False)


def test_with_mini_batches_the_map_shows_their_limit_and_the_rest_is_labelled(diabetes):
    found = cm.assess(cm.HeavyBall(0.1, 0.9), diabetes, batch_size=4)
    for label, _ in table_rows(found):
        assert ("full batch" in label) == bool(re.search("margin|Certified", label))
    assert all(("full batch" in row.scope) == (row.figure not in ("rate", "floor")) for row in found.side_by_side.rows)
    for panel in panels(found):
        ax = plt.figure().add_subplot()
        panel.paint(ax)
        is_labelled = any("(full batch)" in axes.get_title() for axes in ax.figure.axes)
        assert is_labelled == ("Full batch" in panel.caption) == (panel.name not in ("ensemble", "path"))
        if panel.name == "region":
            (unstable,) = (shape for shape in ax.collections if shape.get_label() == "unstable with batches of 4")
            inside = unstable.get_paths()[0].contains_points([(f * found.max_step_size, 0.9) for f in (0.99, 1.01)])
            assert inside.tolist() == [False, True]
        plt.close(ax.figure)


def laplacian(size, shift=0.0):
    return scipy.sparse.diags_array([-1.0, 2 + shift, -1.0], offsets=[-1, 0, 1], shape=(size, size))


def test_a_least_curvature_that_did_not_converge_gives_no_rate():
    scales = scipy.sparse.diags_array(np.geomspace(1, 1e5, 1500))
    problem, method = cm.Quadratic(aslinearoperator(scales @ laplacian(1500, 1) @ scales)), cm.HeavyBall(2e-11, 0.9)
    found = cm.assess(method, problem, steps=100)
    assert (found.verdict, found.stable, np.isnan(found.predicted_rate)) == ("unknown", None, True)
    assert "did not converge" in found.headline
    assert dict(table_rows(found))["Curvature"].startswith("not known")
    assert not cm.compare(method, problem, steps=100).agrees
    assert cm.assess(cm.HeavyBall(1e-9, 0.9), problem).verdict == "unstable"
    for ask in (lambda: cm.local_rate(method, problem), lambda: cm.sweep(method, problem, beta=[0, 0.5])):
        with pytest.raises(cm.InputError, match="did not converge"):
            ask()


def test_a_mode_between_the_ends_of_a_large_spectrum_is_not_claimed():
    low, high = np.linspace(0.01, 0.1, 1600), np.linspace(0.91, 1, 1600)
    blocks = [scipy.sparse.coo_array([[a + b, a - b], [a - b, a + b]]) / 2 for a, b in zip(low, high, strict=True)]
    hessian = scipy.sparse.block_diag(blocks)
    found = cm.assess(cm.CyclicHeavyBall.optimal(0.01, 1, gap=0.8), cm.Quadratic(hessian))
    assert (found.verdict, found.stable, found.outcome) == ("unknown", True, "converged")


def test_a_minimum_with_no_curvature_is_still_a_minimum():
    found = cm.assess(cm.GradientDescent(0.1), cm.Objective(lambda x: x**3, minimizer=[0.0]))
    assert found.verdict == "not modelled"


def test_a_classifier_that_rare_batches_only_throw_about_is_not_unstable():
    rng = np.random.default_rng(0)
    X = np.c_[np.exp(rng.normal(size=400)), np.ones(400)]
    problem = cm.LogisticRegression(X, rng.random(400) < 0.15)
    method = cm.GradientDescent(1.1 * cm.max_step_size(cm.GradientDescent(1e-3), problem, batch_size=2))
    losses = cm.simulate(method, problem, steps=2000, batch_size=2, seed=1).values
    assert np.median(losses[1000:]) < losses[0]
    assert cm.assess(method, problem, batch_size=2).verdict == "at the edge"


def test_mini_batches_on_many_unknowns_are_run_and_not_modelled():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((300, 1500), density=0.02, rng=0, format="csr")
    problem = cm.LeastSquares(X, X @ rng.normal(size=1500), l2=1e-3)
    found = cm.diagnose(cm.HeavyBall(0.01, 0.9), problem, batch_size=2, steps=300)
    assert (found.verdict, found.stable) == ("unknown", None)
    assert "Largest stable step, full batch" in dict(table_rows(found))
    losses = cm.simulate(found.recommended, problem, steps=3000, batch_size=2, seed=5, keep=0).values
    assert losses[-1] < losses[0] / 2
    assert cm.assess(cm.HeavyBall(0.2, 0.9), problem, batch_size=2).verdict == "unstable"


@pytest.mark.parametrize("step", [3.802, 4, 4.467, 5])
def test_a_clipped_run_in_a_cycle_is_unstable_and_shows_no_converging_rate(step):
    # The step limit of heavy ball at this momentum is 3.6.
    assessment = cm.assess(cm.ClippedMomentum(step, 0.8, 0.1), cm.Quadratic([1, 0.04]), x0=[0.5, 1], steps=150)
    assert assessment.stable is False
    assert not assessment.observed_rate < 0.99


def test_a_headline_under_noise_names_the_floor():
    assessment = cm.assess(cm.GradientDescent(0.5), cm.Quadratic([1.0]), noise=0.01)
    assert f"floor of about {(0.5 * 0.01**2 / 1.5) ** 0.5:.3g}" in assessment.headline


@pytest.mark.parametrize("method", [cm.Adam(0.05), cm.Adam(0.001), cm.Adam(0.5, 0.5)], ids=str)
def test_adams_headline_says_that_its_figures_are_of_the_frozen_model(method):
    found = cm.assess(method, cm.Quadratic([1, 0.04]), [0.5, 1], 150)
    assert ("precondition" in found.headline, "diverges" in found.headline) == (True, False)
    assert "preconditioner frozen" in found.scope


@pytest.mark.parametrize("method", [cm.FISTA(1e-4), cm.ClippedMomentum(1e-3, 0.5)], ids=str)
def test_no_rule_that_closes_in_on_rosenbrock_is_said_to_grow(method):
    found = cm.assess(method, cm.Rosenbrock(), [-1.2, 1], 150)
    assert found.run.errors[-1] < found.run.errors[-30]
    assert not found.observed_rate > 1


@pytest.mark.parametrize(("steps", "is_at_floor"), [(26, False), (60, True)])
def test_the_outcome_and_the_table_agree_on_whether_the_floor_is_reached(steps, is_at_floor):
    # The transient 0.81^k falls under the floor, 0.01/1.9, at step 25; and under a tenth of it at step 36.
    found = cm.assess(cm.GradientDescent(0.1), cm.Quadratic([1.0]), [1.0], steps, noise=0.1**0.5)
    assert (found.outcome == "reached its floor") == is_at_floor
    assert (found.side_by_side.rows[1].agrees is not None) == is_at_floor


def test_a_relative_schedule_is_judged_as_the_same_absolute_one():
    method, problem = cm.HeavyBall(0.5, 0.5), cm.Quadratic([0.1, 1])
    found = cm.assess(method, problem, schedule=cm.relative(cm.warmup(2.0, 20)))
    # At the peak the step is 1, and heavy ball's limit is 2·(1 + β).
    assert (found.gain_margin, found.agrees) == (pytest.approx(3), True)
    assert found.comparison.table.measured["gain_margin"] == pytest.approx(3)


@pytest.mark.parametrize(("step", "is_limited"), [(3.0, True), (0.03, False)])
def test_adam_is_noise_limited_if_its_real_run_is(step, is_limited):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    problem = cm.LeastSquares(X, X.sum(axis=1) + 2 * rng.normal(size=200))
    found = cm.assess(cm.Adam(step), problem, batch_size=16)
    excess = found.run.values - problem.value(problem.minimizer)
    assert (excess[-700:].mean() > 0.05 * excess[0], found.verdict == "noise-limited") == (is_limited, is_limited)
    assert is_limited or "without noise" in found.headline


def test_a_run_that_diverges_is_not_told_to_go_on(diabetes):
    found = cm.compare(cm.ProjectedMomentum(3.9, 0.9), cm.Composite(diabetes, cm.L1(10.0)))
    assert (found.run.diverged, found.agrees, "more steps" in found.reason) == (True, False, False)
