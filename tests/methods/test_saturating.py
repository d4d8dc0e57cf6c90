import numpy as np
import pytest

import ctrl_momentum as cm

BOWL = cm.Quadratic([0.3, 1.0, 4.0])
START = [2.0, -1.3, 0.71]


def test_lion_takes_the_steps_of_optax():
    optax, jax = pytest.importorskip("optax"), pytest.importorskip("jax")
    with jax.enable_x64():
        optimizer, x = optax.lion(0.03, b1=0.8, b2=0.95, weight_decay=0.1), jax.numpy.array(START)
        state, path = optimizer.init(x), [START]
        for _ in range(120):
            moves, state = optimizer.update(BOWL.matrix * x, state, x)
            x = optax.apply_updates(x, moves)
            path.append(np.array(x))
    assert cm.simulate(cm.Lion(0.03, 0.8, 0.95, 0.1), BOWL, START, 120).x == pytest.approx(np.array(path), abs=1e-12)


def test_clipped_momentum_is_torch_sgd_with_its_gradient_clipped_by_value():
    torch = pytest.importorskip("torch")
    x = torch.tensor(START, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.SGD([x], lr=0.2, momentum=0.8)
    for _ in range(60):
        x.grad = torch.tensor(BOWL.matrix) * x.detach()
        torch.nn.utils.clip_grad_value_([x], 0.5)
        optimizer.step()
    assert cm.simulate(cm.ClippedMomentum(0.2, 0.8, 0.5), BOWL, START, 60).final == pytest.approx(x.tolist(), abs=1e-12)


def test_signum_is_lion_with_equal_weights():
    signum, lion = (cm.simulate(method, BOWL, START).x for method in (cm.Signum(0.03, 0.8), cm.Lion(0.03, 0.8, 0.8)))
    assert np.array_equal(signum, lion)


@pytest.mark.parametrize(
    ("method", "name"),
    [(cm.ClippedMomentum(0.2), "limit"), (cm.Signum(0.03), "step_size"), (cm.Lion(0.03), "weight_decay")],
    ids=str,
)
def test_a_batched_sweep_equals_single_runs(method, name):
    values = [0.01, 0.2, 0.5]
    alone = [cm.simulate(method.replace(**{name: value}), BOWL, START, 50).errors[-1] for value in values]
    assert method.rowwise
    assert cm.sweep(method, BOWL, "final_error", x0=START, steps=50, **{name: values}).values == pytest.approx(alone)


def test_a_limit_that_is_not_positive_is_refused():
    with pytest.raises(cm.InputError, match="limit is 0"):
        cm.ClippedMomentum(0.1, limit=0)
