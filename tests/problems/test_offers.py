"""What a problem offers to other layers, and what those keep about it."""

import gc
import pickle
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.sweeps import costs
from ctrl_momentum.sweeps.fingerprint import fingerprint

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(20, 2)), RNG.normal(size=20)
SHIFT = 0.25


def shifted(kind):
    class Shifted(kind):
        def gradient(self, x):
            return super().gradient(x) + SHIFT

    return Shifted


class Doubled(cm.LogisticRegression):
    @staticmethod
    def residuals(scores, y):
        return 2 * cm.LogisticRegression.residuals(scores, y)


def patched():
    problem = cm.Quadratic([1.0, 2.0])
    problem.gradient = lambda x: 3 * x
    return problem


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setattr(costs, "_WORTH_COMPILING", 0)


@pytest.mark.parametrize(
    "problem",
    [
        shifted(cm.Quadratic)([1.0, 2.0]),
        shifted(cm.LeastSquares)(X, Y),
        shifted(cm.Rosenbrock)(),
        Doubled(X, Y > 0, l2=0.1),
        patched(),
    ],
    ids=["quadratic", "least squares", "landscape", "residuals", "instance"],
)
def test_a_sweep_runs_a_gradient_that_the_user_has_changed(problem):
    x0 = np.array([0.5, 0.5])
    errors = cm.sweep(cm.GradientDescent, problem, "final_error", step_size=[0.01], x0=x0, steps=1).values
    assert errors == pytest.approx([np.linalg.norm(x0 - 0.01 * problem.gradient(x0) - problem.minimizer_from(x0))])


def use(problem):
    cm.sweep(cm.GradientDescent, problem, "final_error", step_size=[0.1], steps=2)
    return cm.noise_model(cm.GradientDescent(0.1), problem, batch_size=2).rate


def test_using_a_problem_changes_neither_its_fingerprint_nor_what_its_pickle_imports():
    problem = cm.LeastSquares(X, Y)
    before = fingerprint(problem)
    use(problem)
    assert fingerprint(problem) == before
    assert b"ctrl_momentum.compiled" not in pickle.dumps(problem)


@pytest.mark.parametrize("kind", [cm.LogisticRegression, cm.SoftmaxRegression])
def test_no_cache_keeps_a_problem_or_its_data_alive(kind):
    problem = kind(X, Y > 0, l2=0.1)
    use(problem)
    references = weakref.ref(problem), weakref.ref(problem.X)
    del problem
    # The first collection ends the problem, which releases its entries to the second.
    gc.collect()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_problem_with_no_hash_has_a_noise_model():
    @dataclass
    class Ridge(cm.LeastSquares):
        penalty: float

        def __post_init__(self):
            super().__init__(X, Y, self.penalty)

    assert use(Ridge(0.1)) == pytest.approx(use(cm.LeastSquares(X, Y, 0.1)))
