import math
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import ctrl_momentum as cm

METHOD, BOWL = cm.Nesterov(0.1, 0.8), cm.Quadratic([1, 2])


def test_a_delayed_run_uses_the_first_gradient_until_the_line_is_full():
    run = cm.simulate(cm.GradientDescent(0.1), cm.Quadratic([1]), x0=[1], steps=5, delay=2)
    assert run.x[:, 0] == pytest.approx([1, 0.9, 0.8, 0.7, 0.61, 0.53])


@pytest.mark.parametrize("keep", [7, 10, 0, None])
def test_keeping_fewer_iterates_changes_none_of_them(keep):
    full, thin = cm.simulate(METHOD, BOWL, steps=100), cm.simulate(METHOD, BOWL, steps=100, keep=keep)
    assert list(thin.kept_steps) == [*range(0, 100, keep or 100), 100]
    assert (thin.x == full.x[thin.kept_steps]).all()
    assert (thin.query == full.query[thin.kept_steps[:-1]]).all()


def test_a_run_goes_on_from_its_state():
    first = cm.simulate(METHOD, BOWL, steps=20)
    assert (
        cm.simulate(METHOD, BOWL, state0=first.state, steps=20).x == cm.simulate(METHOD, BOWL, steps=40).x[20:]
    ).all()


def test_no_steps_gives_the_start():
    run = cm.simulate(METHOD, BOWL, x0=[1, 2], steps=0)
    assert (run.x.tolist(), run.query.shape, run.diverged) == ([[1, 2]], (0, 2), False)


@pytest.mark.parametrize("scale", [1e-100, 1.0, 1e100])
def test_divergence_is_judged_relative_to_the_scale(scale):
    blown = cm.simulate(cm.GradientDescent(3), cm.Quadratic([1]), x0=[scale], steps=5000)
    assert (blown.diverged, blown.steps) == (True, math.ceil(math.log2(2e10)))
    assert not cm.simulate(cm.GradientDescent(0.5), cm.LeastSquares([[1]], [scale]), steps=500).diverged


def test_the_transient_of_a_barely_stable_run_is_not_divergence():
    run = cm.simulate(cm.HeavyBall.optimal(1e-8, 1), cm.Quadratic([1]), steps=20_000)
    assert np.abs(run.x).max() > 1000
    assert not run.diverged


@pytest.mark.parametrize("problem", [cm.Rosenbrock(), cm.Objective(lambda x: [math.sinh(x[0]), math.sinh(x[1])])])
def test_overflow_is_a_result(problem):
    run = cm.simulate(cm.HeavyBall(5, 0.9), problem, x0=[3, 3])
    assert run.diverged
    assert np.isfinite(run.x).all()
    assert len(run.query) == len(run.x) - 1


@pytest.mark.parametrize(("replace", "share"), [(True, 1 / 3), (False, (5 - 3) / (3 * 4))])
def test_a_batch_gradient_has_the_right_mean_and_variance(replace, share):
    y = np.array([0.0, 1, 2, 3, 9])
    # With step 1, each iterate is the mean target of one batch.
    x = cm.simulate(
        cm.GradientDescent(1), cm.LeastSquares(np.ones(5), y), steps=20_000, batch_size=3, seed=0, replace=replace
    ).x
    assert (x.mean(), x.var()) == pytest.approx((y.mean(), share * y.var()), rel=0.04)


def test_a_seed_fixes_the_run(diabetes):
    def final(seed):
        return cm.simulate(cm.HeavyBall(0.005, 0.9), diabetes, batch_size=1, noise=1, seed=seed).final

    assert (final(1) == final(1)).all()
    assert (final(1) != final(2)).all()


def test_a_large_sparse_run_needs_only_a_few_vectors():
    n = 200_000
    problem = cm.Quadratic(scipy.sparse.diags([-1.0, 3.0, -1.0], [-1, 0, 1], shape=(n, n)))
    tracemalloc.start()
    cm.simulate(METHOD, problem, steps=100, keep=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * 8 * n


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x0": [1, 2, 3]}, r"x0 has shape \(3,\).*2 numbers"),
        ({"x0": [1, np.nan]}, r"x0\[1\] is nan"),
        ({"steps": -1}, "steps is -1"),
        ({"steps": 10**9}, "keep="),
        ({"noise": -1}, "noise is -1"),
        ({"batch_size": 4}, "no rows to sample"),
        ({"state0": [[1, 2]]}, "one vector for each"),
        ({"schedule": lambda k: 0.1 - k}, "step_size at step 1"),
        ({"schedule": {"lr": [1]}}, "choose from step_size, beta"),
        ({"drift": [1, 2, 3]}, "drift has shape"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(cm.InputError, match=message):
        cm.simulate(METHOD, BOWL, **options)


def test_gradient_norms_are_taken_where_the_minimiser_has_drifted_to():
    run = cm.simulate(cm.GradientDescent(0.25), cm.Quadratic([2.0]), x0=[0.0], drift=0.01, steps=3)
    assert run.gradient_norms == pytest.approx([0.0, 0.02, 0.03, 0.035])
