"""How a loop turns the covariance of its gradients' noise into that of its query points.

Along eigenvectors i and j the gain is Σ_k g_i(k)·g_j(k)/rate^(2k + 2), where g is a mode's response from the noise to
the query point. With several calls there is one such gain from each call to each.
"""

import numpy as np

from ctrl_momentum.checks import Array, NotLinearError
from ctrl_momentum.linear import matrices
from ctrl_momentum.linear.loop import FeedbackLoop
from ctrl_momentum.linear.rest_point import weight_decay

# Each pair of modes takes an equation in the squared number of states. So many numbers in all take about a second.
_MOST_NUMBERS = 4e6


def require_gains(loop: FeedbackLoop, modes: int) -> None:
    """Refuse a rule whose steady state under mini-batches cannot be found."""
    if loop.is_single and loop.method.period:
        return
    kinds = [kind for rule in loop.phases for kind in rule.kinds]
    obstacles = {
        "changes with k": not loop.method.period,
        "takes implicit steps": "resolvent" in kinds,
        "has weight decay, so its calls need not come to rest at one point": weight_decay(loop.method),
        "has too many calls, states or steps of delay for this many unknowns": (
            modes**2 * (matrices.closed_size(loop.phases, loop.delay) ** 4 + len(kinds) ** 2) > _MOST_NUMBERS
        ),
    }
    for obstacle in (words for words, applies in obstacles.items() if applies):
        raise NotLinearError(
            f"the steady state under mini-batches is not modelled, as {type(loop.method).__name__} {obstacle}; "
            "simulate() still runs it"
        )


def query_gains(loop: FeedbackLoop, curvatures: Array, rate: float) -> Array:
    """As [to call, from call, mode, mode], over the calls of one period."""
    if loop.is_single:
        return _single_gains(loop, curvatures, rate)[None, None]
    return _lifted_gains(loop, curvatures, rate, to_iterates=False)


def iterate_gains(loop: FeedbackLoop, curvatures: Array) -> Array:
    """As [from call, mode]: the iterate's variance along each eigenvector, as a mean over the period."""
    if loop.is_single:
        return np.array([[loop.at(curvature).noise_variance for curvature in curvatures]])
    return np.einsum("kqii->qi", _lifted_gains(loop, curvatures, 1.0, to_iterates=True)) / len(loop.phases)


def _single_gains(loop: FeedbackLoop, curvatures: Array, rate: float) -> Array:
    """The sum over k is mode j's transfer function, evaluated at mode i's matrix."""
    a, n, _ = loop.coefficients
    _, B, C = matrices.with_delay(loop.rule, loop.delay)
    M = matrices.closed_matrix(loop.rule, curvatures, loop.delay) / rate**2
    powers = np.array([np.linalg.matrix_power(M, k) for k in range(len(a))])
    fed = np.linalg.matrix_power(M, loop.delay) @ np.tensordot(n[1:], powers[:-1], 1)
    own, slope, forced = np.tensordot(a, powers, 1), M @ fed, -fed @ B
    scale = curvatures[:, None, None]
    rows = [C @ np.linalg.solve(own[i] + scale * slope[i], forced[i]) for i in range(len(M))]
    return np.reshape(rows, (len(M), len(M))) / rate**2


def _lifted_gains(loop: FeedbackLoop, curvatures: Array, rate: float, to_iterates: bool) -> Array:
    """By the Lyapunov equation of each pair of modes over one period."""
    modes, size = len(curvatures), matrices.closed_size(loop.phases, loop.delay)
    calls = sum(len(rule.ports) for rule in loop.phases)
    # Every signal is a row on the state at the start of the period, and then the noise of each call.
    state, noises = np.split(np.tile(np.eye(size + calls), (modes, 1, 1)), [size], axis=1)
    outputs = []
    for rule in loop.phases:
        step = matrices.closed_step(rule, curvatures, loop.delay)
        own, noises = np.split(noises, [len(rule.ports)], axis=1)
        signals = np.concatenate([state, 0 * state[:, :1], own], axis=1)
        outputs.append(state[:, :1] if to_iterates else step.arguments @ signals)
        state = step.state @ signals / rate
    A, B = np.split(state, [size], axis=2)
    C, D = np.split(np.concatenate(outputs, axis=1), [size], axis=2)
    pairs = np.einsum("iab,jcd->ijacbd", A, A).reshape(modes, modes, size**2, size**2)
    forcing = np.einsum("iaq,jcq->ijacq", B, B).reshape(modes, modes, size**2, calls)
    covariances = np.linalg.solve(np.eye(size**2) - pairs, forcing)
    seen = np.einsum("ipa,jpc->ijpac", C, C).reshape(modes, modes, -1, size**2) @ covariances
    return seen.transpose(2, 3, 0, 1) + np.einsum("ipq,jpq->pqij", D, D)
