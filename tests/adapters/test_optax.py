import numpy as np
import pytest

import ctrl_momentum as cm

jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")

X0, BOWL, STEPS = np.array([1.0, -2, 3, 0.5, -1, 2]), cm.Quadratic([0.5, 1, 1.5, 2, 0.7, 1.2]), 12
BUILDS = {
    "schedule": (lambda: optax.adamw(optax.linear_schedule(0.1, 0.01, 8), weight_decay=0.1), True),
    "lookahead": (lambda: optax.lookahead(optax.adam(0.1), 3, 0.5), True),
    "schedule-free": (lambda: optax.contrib.schedule_free_sgd(0.1), True),
    "clipped": (lambda: optax.chain(optax.clip_by_global_norm(500.0), optax.sgd(0.1)), False),
    "lars": (lambda: optax.lars(1.0), False),
}


def own_run(transformation, params=X0):
    """The last iterate of optax's own loop, in double precision."""
    from jax.flatten_util import ravel_pytree

    with jax.enable_x64(True):
        state, update = transformation.init(params), jax.jit(transformation.update)
        for _ in range(STEPS):
            x, unravel = ravel_pytree(getattr(params, "fast", params))
            updates, state = update(unravel(BOWL.gradient(np.asarray(x))), state, params)
            params = optax.apply_updates(params, updates)
        return np.asarray(ravel_pytree(getattr(params, "fast", params))[0])


@pytest.mark.parametrize("name", BUILDS)
def test_a_transformation_makes_optaxs_own_run_in_double_precision(name):
    build, is_elementwise = BUILDS[name]
    expected = own_run(build(), optax.LookaheadParams(X0, X0) if name == "lookahead" else X0)
    with jax.enable_x64(False):
        method = cm.from_optax(build())
        assert cm.simulate(method, BOWL, X0, STEPS).final == pytest.approx(expected, abs=1e-12)
        assert jax.numpy.zeros(1).dtype == np.float32
    assert method.rowwise == is_elementwise


def test_a_tree_of_parameters_is_filled_in_order():
    tree = {"bias": X0[:2], "kernel": X0[2:].reshape(2, 2)}
    transformation = optax.adamw(0.1, weight_decay=0.5, mask={"bias": False, "kernel": True})
    method = cm.from_optax(transformation, params=tree)
    assert cm.simulate(method, BOWL, X0, STEPS).final == pytest.approx(own_run(transformation, tree), abs=1e-12)
    assert not method.rowwise


def branching(learning_rate, b1=0.9):
    return optax.adam(learning_rate, b1 if b1 > 0 else 0.0)


@pytest.mark.parametrize("factory", [optax.adam, branching])
def test_a_factorys_arguments_are_swept_and_scheduled_as_the_exact_rules_are(factory):
    method, rates = cm.from_optax(factory, learning_rate=0.1), cm.step_decay(0.2, 6)
    swept = cm.sweep(method, BOWL, "final_error", x0=X0, steps=STEPS, b1=[0.5, 0.8], schedule=rates)
    exact = cm.sweep(cm.Adam(), BOWL, "final_error", x0=X0, steps=STEPS, beta1=[0.5, 0.8], schedule=rates)
    assert swept.values == pytest.approx(exact.values, rel=1e-10)


def test_scale_multiplies_a_finished_transformations_updates():
    run = cm.simulate(cm.from_optax(optax.sgd(0.1)), BOWL, X0, 3, schedule=[1.0, 2.0, 0.5])
    assert run.x == pytest.approx(cm.simulate(cm.GradientDescent(1), BOWL, X0, 3, schedule=[0.1, 0.2, 0.05]).x)


def test_optaxs_sgd_is_exact_when_its_arguments_are_known():
    assert cm.from_optax(optax.sgd, learning_rate=0.1, momentum=0.9) == cm.OptaxSGD(0.1, 0.9)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: cm.from_optax(optax.polyak_sgd()), "gradient alone"),
        (lambda: cm.from_optax(optax.lion), "learning_rate"),
        (lambda: cm.from_optax(optax.lion(0.1), b1=0.5), "finished transformation"),
        (lambda: cm.from_optax("lion"), "give an optax transformation"),
    ],
)
def test_what_cannot_be_stepped_is_refused(call, cause):
    with pytest.raises(cm.InputError, match=cause):
        call()
