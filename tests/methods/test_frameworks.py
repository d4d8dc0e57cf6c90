import itertools

import numpy as np
import pytest

import ctrl_momentum as cm

RNG = np.random.default_rng(0)
PROBLEM = cm.LogisticRegression(RNG.normal(size=(40, 5)), RNG.integers(2, size=40), l2=0.01)
# Far out on every axis: where a gradient vanishes, Adam sits at its stability limit and amplifies round-off.
X0 = np.array([3.0, -4, 3.5, -3, 4])
SCHEDULES = {
    "constant": None,
    "warm-up": {"lr": cm.warmup(cm.cosine_decay(0.3, 150), steps=10)},
    "momentum": {"lr": cm.step_decay(0.3, 70), "momentum": [0, 0, 0.5, 0.6, 0, 0.7, 0.9]},
}
SGD_OPTIONS = [
    {"momentum": m, "dampening": d, "nesterov": n, "weight_decay": w}
    for m, d, n, w in itertools.product([0, 0.9], [0, 0.3], [False, True], [0, 0.05])
    if not n or (m and not d)
]


def torch_run(build, schedule=None, sizes=(5,)):
    import torch

    parameters = [part.clone().requires_grad_() for part in torch.tensor(X0).split(sizes)]
    optimizer = build(parameters)
    method, path = cm.from_torch(optimizer), [X0]
    for k in range(200):
        for name, curve in (schedule or {}).items():
            optimizer.param_groups[0][name] = curve(k) if callable(curve) else curve[min(k, len(curve) - 1)]
        optimizer.zero_grad()
        w = torch.cat(parameters)
        scores = torch.tensor(PROBLEM.X) @ w
        loss = torch.nn.functional.binary_cross_entropy_with_logits(scores, torch.tensor(PROBLEM.y))
        (loss + 0.005 * w @ w).backward()
        optimizer.step()
        path.append(torch.cat(parameters).detach().numpy())
    return method, np.array(path)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("options", SGD_OPTIONS, ids=str)
def test_sgd_equals_torch(options, schedule, torch):
    method, path = torch_run(lambda p: torch.optim.SGD(p, lr=0.3, **options), SCHEDULES[schedule])
    assert np.abs(cm.simulate(method, PROBLEM, X0, schedule=SCHEDULES[schedule]).x - path).max() < 1e-12


@pytest.mark.parametrize("schedule", [None, {"lr": cm.warmup(0.005, steps=20)}])
@pytest.mark.parametrize("decay", [0, 0.05])
@pytest.mark.parametrize("kind", ["Adam", "AdamW", "RMSprop"])
def test_adaptive_rules_equal_torch(kind, decay, schedule, torch):
    build = getattr(torch.optim, kind)
    options = {"momentum": 0.5} if kind == "RMSprop" else {"betas": (0.8, 0.99)}
    method, path = torch_run(lambda p: build(p, lr=0.003, weight_decay=decay, **options), schedule)
    assert np.abs(cm.simulate(method, PROBLEM, X0, schedule=schedule).x - path).max() < 1e-12


@pytest.mark.parametrize(
    ("kind", "second"),
    [("SGD", {"momentum": 0.9, "dampening": 0.2}), ("AdamW", {"weight_decay": 0})],
)
def test_parameter_groups_equal_torch(kind, second, torch):
    build = getattr(torch.optim, kind)
    method, path = torch_run(lambda p: build([{"params": p[:1]}, {"params": p[1:], **second}], lr=0.01), sizes=(2, 3))
    assert np.abs(cm.simulate(method, PROBLEM, X0).x - path).max() < 1e-12
    with pytest.raises(cm.NotLinearError, match="methods"):
        cm.feedback_loop(method)


@pytest.mark.parametrize("scheduled", [False, True])
@pytest.mark.parametrize(("momentum", "nesterov", "decay"), [(0, False, 0), (0.9, False, 0.05), (0.9, True, 0)])
def test_sgd_equals_optax(momentum, nesterov, decay, scheduled, optax):
    method, schedule = cm.OptaxSGD(0.3, momentum, nesterov, decay), cm.cosine_decay(0.3, 150)
    call = cm.framework_call(method, "optax")
    optimizer = eval(
        call.replace("=0.3", "=curve") if scheduled else call, {"optax": optax, "curve": lambda k: schedule(int(k))}
    )
    path, state = [X0], optimizer.init(X0)
    for _ in range(200):
        updates, state = optimizer.update(PROBLEM.gradient(path[-1]), state, path[-1])
        path.append(np.asarray(optax.apply_updates(path[-1], updates)))
    assert np.abs(cm.simulate(method, PROBLEM, X0, schedule=schedule if scheduled else None).x - path).max() < 1e-12


@pytest.mark.parametrize(
    ("method", "schedule", "expected"),
    [
        (cm.TorchSGD(0.1, 0.9), [0.1, 0.01], [0.9, 0.882]),
        (cm.KerasSGD(0.1, 0.9), [0.1, 0.01], [0.9, 0.801]),
        (cm.TorchSGD(0.1, 0.9, dampening=0.9), None, [0.9, 0.801]),
        (cm.TorchSGD(0.1, 0.9, nesterov=True), None, [0.81, 0.5751]),
    ],
)
def test_the_first_two_steps_in_each_convention(method, schedule, expected):
    assert cm.simulate(method, cm.Quadratic([1]), [1], 2, schedule=schedule).x[1:, 0] == pytest.approx(expected)


@pytest.mark.parametrize(("options", "limit"), [((), 2), ((0.9,), 3.8), ((0.9, 0, True), 1.357143)])
def test_torchs_largest_stable_rate(options, limit):
    assert cm.max_step_size(cm.TorchSGD(0.1, *options), 1.0) == pytest.approx(limit, abs=5e-7)


@pytest.mark.parametrize("method", [cm.HeavyBall(0.2, 0.8), cm.Nesterov(0.2, 0.8), cm.QuasiHyperbolic(1, 0.8, 0.8)])
def test_the_pasteable_torch_line_runs_the_same_optimizer(method, torch):
    line = cm.framework_call(method, "torch").replace("model.parameters()", "p")
    _, path = torch_run(lambda p: eval(line, {"torch": torch, "p": p}))
    assert np.abs(cm.simulate(method, PROBLEM, X0).query - path[:-1]).max() < 1e-12
    assert cm.equivalent(cm.KerasSGD(**cm.framework_arguments(method, "keras")), method)


@pytest.mark.parametrize(
    ("method", "cause"), [(cm.TripleMomentum.optimal(1, 9), "γ"), (cm.TorchSGD(0.1, 0.9, weight_decay=0.1), "l2")]
)
def test_a_tuning_that_a_framework_cannot_run_is_refused(method, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.framework_arguments(method, "keras")


@pytest.mark.parametrize(
    ("method", "penalty"),
    [(cm.TorchSGD(0.3, 0.9, 0.2, weight_decay=0.2), 0.2), (cm.KerasSGD(0.3, 0.9, weight_decay=0.2), 0.02)],
)
def test_weight_decay_moves_the_fixed_point_as_an_l2_term_would(method, penalty):
    point = cm.fixed_point(method, PROBLEM)
    assert PROBLEM.gradient(point) == pytest.approx(-penalty * point)
    assert cm.simulate(method, PROBLEM, X0, steps=1500).final == pytest.approx(point)


@pytest.mark.parametrize(
    ("momentum", "nesterov", "decay", "expected"),
    [
        (0, False, 0, [0.06920876, -0.00016544]),
        (0.875, False, 0, [0.15427429, -0.48212515]),
        (0.875, True, 0, [0.03781731, -0.00244062]),
        (0.875, False, 0.25, [-0.19330622, 0.05875151]),
        (0.875, True, 0.25, [-0.11780916, 0.02137689]),
        (0, False, 0.25, [0.23523181, -0.02960508]),
    ],
)
def test_sgd_equals_keras(momentum, nesterov, decay, expected):
    """The values are from keras.optimizers.SGD 3.16.0, which rounds to single precision along the way."""
    schedule = [0.125] * 5 + [0.03125] if decay else None
    run = cm.simulate(
        cm.KerasSGD(0.125, momentum, nesterov, decay), cm.Quadratic([1, 3]), [1, -2], 20, schedule=schedule
    )
    assert run.final == pytest.approx(expected, abs=1e-7)


def test_a_warm_up_hands_over_to_the_start_of_its_target():
    schedule = cm.warmup(cm.step_decay(1.0, every=2, factor=0.5), steps=2)
    assert [schedule(k) for k in range(6)] == [0, 0.5, 1, 1, 0.5, 0.5]


def test_a_dampened_run_goes_on_from_its_state_without_a_second_first_step():
    method = cm.TorchSGD(0.1, 0.9, dampening=0.5)
    resumed = cm.simulate(method, PROBLEM, state0=cm.simulate(method, PROBLEM, X0, 5).state, steps=5)
    assert (resumed.final == cm.simulate(method, PROBLEM, X0, 10).final).all()


def test_adam_converts_to_optax_and_keras(optax):
    method = cm.AdamW(0.01, beta1=0.8, beta2=0.95, weight_decay=0.1)
    optimizer, x = eval(cm.framework_call(method, "optax"), {"optax": optax}), X0
    state = optimizer.init(x)
    for _ in range(20):
        updates, state = optimizer.update(PROBLEM.gradient(np.asarray(x)), state, x)
        x = optax.apply_updates(x, updates)
    assert np.asarray(x) == pytest.approx(cm.simulate(method, PROBLEM, X0, 20).final, abs=1e-12)
    assert "beta_1=0.8, beta_2=0.95" in cm.framework_call(method, "keras")


def test_adam_converts_to_torch_and_back(torch):
    method = cm.AdamW(0.01, beta1=0.8, beta2=0.95, weight_decay=0.1)
    assert cm.from_torch(torch.optim.AdamW([torch.zeros(1)], **cm.framework_arguments(method, "torch"))) == method
