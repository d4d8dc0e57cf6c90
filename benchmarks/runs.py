"""Sweeps of actual runs, each beside optax; and one long run beside python-control.

Momentum maps run from a small step to twice descent's stability limit and from β = 0 to 0.99, so a quarter is unstable.
"""

import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ctrl_momentum.compiled.threads import cores

os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={cores()}"

import control
import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import load_breast_cancer

import ctrl_momentum as cm
from benchmarks.timing import RACE, header, race, row, span, timed
from ctrl_momentum.runs.source import GradientSource, random_draws
from tests.rules import FourState

jax.config.update("jax_enable_x64", True)
NOISE, BATCH, PENALTY = 0.1, 16, 0.01


@dataclass(frozen=True)
class Belief(cm.Method):
    """A user's own elementwise rule: AdaBelief, without its bias correction."""

    lr: float
    beta1: float
    states = ("x", "mean", "spread")

    def update(self, state: Any, gradient: Any) -> Any:
        x, mean, spread = state
        g = gradient(x)
        mean = self.beta1 * mean + (1 - self.beta1) * g
        spread = 0.999 * spread + 0.001 * (g - mean) ** 2
        return x - self.lr * mean / (np.sqrt(spread) + 1e-8), mean, spread

    def start(self, x0: Any) -> Any:
        return x0, np.zeros_like(x0), np.zeros_like(x0)


@dataclass(frozen=True)
class NormClipped(cm.HeavyBall):
    """A user's own rule that takes a norm, and branches on it."""

    def update(self, state: Any, gradient: Any) -> Any:
        g = gradient(state[0])
        return super().update(state, lambda _: g * min(1.0, 1.0 / np.linalg.norm(g)))


# Each peer takes a cell's parameters, and gives its state at x and its step. `gradient` takes the number of the call.


def from_optax(make: Callable[..., Any], project: Callable[..., Any] = lambda x, *_: x) -> Callable[..., Any]:
    def peer(x: Any, *cell: Any) -> Any:
        optimizer = make(*cell)

        def step(x: Any, state: Any, gradient: Any) -> Any:
            updates, state = optimizer.update(gradient(x, 0), state, x)
            return project(optax.apply_updates(x, updates), *cell), state

        return optimizer.init(x), step

    return peer


def jax_belief(x: Any, lr: Any, beta1: Any) -> Any:
    def step(x: Any, state: Any, gradient: Any) -> Any:
        g = gradient(x, 0)
        mean = beta1 * state[0] + (1 - beta1) * g
        spread = 0.999 * state[1] + 0.001 * (g - mean) ** 2
        return x - lr * mean / (jnp.sqrt(spread) + 1e-8), (mean, spread)

    return (0 * x, 0 * x), step


def jax_extragradient(x: Any, size: Any) -> Any:
    return (), lambda x, state, gradient: (x - size * gradient(x - size * gradient(x, 0), 1), state)


def jax_fista(x: Any, size: Any) -> Any:
    def step(x: Any, state: Any, gradient: Any) -> Any:
        previous, k = state
        ahead = x + k / (k + 3) * (x - previous)
        return shrink(ahead - size * gradient(ahead, 0), size * PENALTY), (x, k + 1)

    return (x, 0.0), step


def shrink(x: Any, reach: Any) -> Any:
    return x - jnp.clip(x, -reach, reach)


SGD = from_optax(optax.sgd)


@dataclass
class Case:
    work: str
    kind: type[cm.Method]
    peer: Callable[..., Any]
    problem: cm.Problem
    #: JAX's gradient, of a point and the numbers of a batch's rows.
    gradient: Callable[..., Any]
    axes: dict[str, Any]
    conditions: dict[str, Any] = field(default_factory=dict)
    steps: int = 500
    calls: int = 1
    #: The share of the cells that must match. A chaotic run is not the same in any two roundings.
    matching: float = 1.0


def grid(rows: int, columns: int, top: float = 4.0, names: tuple[str, str] = ("step_size", "beta")) -> dict[str, Any]:
    return dict(zip(names, (np.linspace(top / rows / 2, top, rows), np.linspace(0, 0.99, columns)), strict=True))


def peer_errors(case: Case) -> Callable[[], Any]:
    """Under `jit`, `vmap` and `scan`, with our own draws made beforehand. Of four ways to write that, the fastest."""
    start, target = case.problem.start, case.problem.minimizer
    source = GradientSource(case.problem, seed=0, **case.conditions)
    widths = source.batch_size, len(start)
    batches, noises = (
        draw and jnp.asarray(draw((case.steps, case.calls, width)))
        for draw, width in zip(random_draws(source), widths, strict=True)
    )

    def final_error(unroll: int, *cell: Any) -> Any:
        state, step = case.peer(start, *cell)

        def advance(carry: Any, drawn: Any) -> Any:
            def gradient(x: Any, call: int) -> Any:
                exact = case.gradient(x, slice(None) if batches is None else drawn[0][call])
                return exact if noises is None else exact + drawn[1][call]

            return step(*carry, gradient), None

        (x, _), _ = jax.lax.scan(advance, (start, state), (batches, noises), case.steps, unroll=unroll)
        return jnp.linalg.norm(x - target)

    flat = [values.ravel() for values in np.meshgrid(*case.axes.values(), indexing="ij")]
    split = [np.resize(values, (cores(), -(-len(values) // cores()))) for values in flat]

    def way(compiled: Any, cells: list[Any]) -> Callable[[], Any]:
        return lambda: np.asarray(compiled(*cells)).ravel()[: len(flat[0])]

    batched = [jax.vmap(functools.partial(final_error, unroll)) for unroll in (1, 4)]
    ways = [way(compile_(each), cells) for each in batched for compile_, cells in ((jax.jit, flat), (jax.pmap, split))]
    return min(ways, key=lambda way: min(timed(way)[0] for _ in range(3)))


def run_race(case: Case) -> None:
    def ours() -> Any:
        return cm.sweep(case.kind, case.problem, "final_error", steps=case.steps, **case.axes, **case.conditions)

    def agree(sweep: Any, theirs: Any) -> bool:
        mine = sweep.values.ravel()
        same = np.isclose(mine, theirs, rtol=1e-6, atol=1e-11) | (~(mine < 1e9) & ~(theirs < 1e9))
        return bool(same.mean() >= case.matching)

    shape = " × ".join(f"{len(values):,}" for values in case.axes.values())
    race(f"{case.work}, {shape}", "optax", ours, peer_errors(case), agree, rounds=5)


def diagonal(n: int) -> tuple[Any, Any]:
    problem = cm.Quadratic(np.geomspace(0.01, 1, n))
    return problem, lambda x, _: problem.matrix * x


def dense(n: int) -> tuple[Any, Any]:
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(n, n)))[0]
    problem = cm.Quadratic(basis * np.geomspace(0.01, 1, n) @ basis.T)
    return problem, lambda x, _: jnp.asarray(problem.matrix) @ x


def regression(X: Any, y: Any) -> tuple[Any, Any]:
    """Logistic where `y` is true or false, and otherwise least squares."""
    kind, link = (cm.LogisticRegression, jax.nn.sigmoid) if y.dtype == bool else (cm.LeastSquares, lambda t: t)
    features, targets = jnp.asarray(X), jnp.asarray(y, dtype=float)

    def gradient(w: Any, rows: Any) -> Any:
        return (link(features[rows] @ w) - targets[rows]) @ features[rows] / len(targets[rows]) + PENALTY * w

    return kind(X, y, l2=PENALTY), gradient


def softmax(X: Any, y: Any) -> tuple[Any, Any]:
    """On the quartiles of `y`."""
    labels = np.digitize(y, np.quantile(y, [0.25, 0.5, 0.75]))
    features, targets = jnp.asarray(X), jnp.eye(4)[labels]

    def gradient(w: Any, rows: Any) -> Any:
        residuals = jax.nn.softmax(features[rows] @ w.reshape(4, -1).T) - targets[rows]
        return (residuals.T @ features[rows]).ravel() / len(residuals) + PENALTY * w

    return cm.SoftmaxRegression(X, labels, l2=PENALTY), gradient


def rosenbrock(x: Any, _: Any) -> Any:
    across = 200 * (x[1] - x[0] ** 2)
    return jnp.stack([2 * (x[0] - 1 - x[0] * across), across])


def everyday(n: int, rows: int, columns: int, steps: int) -> Iterator[Case]:
    """What people really sweep, on `n` unknowns."""
    noisy = functools.partial(Case, conditions={"noise": NOISE}, steps=steps)
    quadratic, momentum = diagonal(n), grid(rows, columns)
    adaptive, steps_alone = grid(rows, columns, 0.1, ("lr", "beta1")), np.linspace(0.01, 1.2, rows * columns)
    yield noisy(f"gradient noise, diagonal n = {n}", cm.HeavyBall, SGD, *quadratic, momentum)

    rng = np.random.default_rng(n)
    X = rng.normal(size=(1000, n))
    y = X @ rng.normal(size=n) + rng.normal(size=len(X))
    batched = functools.partial(Case, conditions={"batch_size": BATCH}, steps=steps)
    yield batched("batches of 16, least squares", cm.HeavyBall, SGD, *regression(X, y), grid(rows, columns, 0.02))
    logistic = *regression(X, y > 0), grid(rows, columns, 0.3)
    yield batched("batches of 16, logistic", cm.HeavyBall, SGD, *logistic, matching=0.9)

    yield batched(
        "batches of 16, softmax", cm.HeavyBall, SGD, *softmax(X, y), grid(rows // 2, columns // 2, 0.3), matching=0.9
    )

    yield noisy("noise, Adam", cm.Adam, from_optax(optax.adam), *quadratic, adaptive)
    lion = from_optax(lambda lr, beta1: optax.lion(lr, beta1, weight_decay=0))
    yield noisy("noise, Lion", cm.Lion, lion, *quadratic, adaptive)
    clipped = from_optax(lambda *cell: optax.chain(optax.clip(1.0), optax.sgd(*cell)))
    yield noisy("noise, clipping", cm.ClippedMomentum, clipped, *quadratic, grid(rows, columns, 0.2), matching=0.9)
    by_norm = from_optax(lambda *cell: optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(*cell)))
    yield noisy(
        "noise, a user's clipping by norm", NormClipped, by_norm, *quadratic, grid(rows, columns, 0.2), matching=0.9
    )
    yield noisy("noise, a user's elementwise rule", Belief, jax_belief, *quadratic, adaptive, matching=0.9)

    cosine = from_optax(lambda size, beta: optax.sgd(optax.cosine_decay_schedule(size, steps), beta))
    decaying = {"noise": NOISE, "schedule": cm.relative(cm.cosine_decay(1.0, steps))}
    yield noisy(
        "noise, a cosine schedule", cm.HeavyBall, cosine, *quadratic, grid(rows, columns, 2), conditions=decaying
    )
    yield noisy(
        "noise, two calls a step", cm.Extragradient, jax_extragradient, *quadratic, {"step_size": steps_alone}, calls=2
    )
    lasso = cm.Composite(quadratic[0], cm.L1(PENALTY))
    yield noisy("noise, FISTA with a prox", cm.FISTA, jax_fista, lasso, quadratic[1], {"step_size": steps_alone})


def noise_free() -> Iterator[Case]:
    X, y = load_breast_cancer(return_X_y=True)
    cancer = regression((X - X.mean(axis=0)) / X.std(axis=0), y > 0)
    for work, problem, axes, matching in [
        ("diagonal n = 40", diagonal(40), grid(100, 150), 1.0),
        ("the same, every cell stable", diagonal(40), grid(100, 150, 1.9), 1.0),
        ("diagonal n = 2,000", diagonal(2000), grid(32, 32), 1.0),
        ("diagonal n = 32", diagonal(32), grid(7, 5), 1.0),
        ("Rosenbrock", (cm.Rosenbrock(), rosenbrock), grid(128, 128, 0.004), 0.9),
        ("Rosenbrock", (cm.Rosenbrock(), rosenbrock), grid(300, 210, 0.002), 0.9),
        ("logistic 569 × 30", cancer, grid(32, 32, 1.2), 0.9),
        ("dense n = 3", dense(3), grid(128, 128), 1.0),
        ("dense n = 32", dense(32), grid(128, 128), 1.0),
        ("dense n = 200", dense(200), grid(32, 32), 1.0),
        ("dense n = 2,000", dense(2000), grid(7, 5), 1.0),
    ]:
        yield Case(work, cm.HeavyBall, SGD, *problem, axes, matching=matching)


def long_run() -> None:
    hessian, method = np.array([[1, 0.1], [0.1, 0.01 + 1e-3]]), cm.HeavyBall(0.01, 0.9)
    system, times = cm.state_space(method, hessian), np.arange(100_001)
    race(
        "`simulate`, 1e5 steps, 2-D quadratic",
        "`forced_response`",
        lambda: cm.simulate(method, cm.Quadratic(hessian), [1, 1], 100_000).x,
        lambda: control.forced_response(system, times, 0, np.r_[1, 1, hessian.sum(axis=1)]).outputs[:2].T,
        np.allclose,
    )


def scaling() -> None:
    header("Work", "Time", "Ten times the cells", "Ten times the steps")
    problem = cm.Quadratic(np.geomspace(1e-4, 1, 32))
    for work, method, names, options in [
        ("final_error, 100 × 100", cm.HeavyBall, ("step_size", "beta"), {}),
        ("the same, delay 5", cm.HeavyBall, ("step_size", "beta"), {"delay": 5}),
        ("the same, four states", FourState, ("step_size", "beta"), {}),
        ("the same, Adam with noise", cm.Adam, ("lr", "beta1"), {"noise": NOISE}),
        ("steps_to_tolerance", cm.HeavyBall, ("step_size", "beta"), {"metric": "steps_to_tolerance"}),
    ]:
        settings = {"metric": "final_error", **options}
        calls = [
            functools.partial(cm.sweep, method, problem, steps=steps, **settings, **grid(rows, 100, 0.02, names))
            for rows, steps in ((100, 500), (1000, 500), (100, 5000))
        ]
        base, *larger = (min(timed(call)[0] for _ in range(3)) for call in calls)
        row(work, span(base), *(f"{time / base:.1f}×" for time in larger))


def main() -> None:
    header(*RACE)
    for case in (*everyday(32, 64, 64, 500), *everyday(19, 45, 110, 800), *noise_free()):
        run_race(case)
    long_run()
    print()
    scaling()
