"""Rules as users write them, with whatever Python and NumPy allow."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import ctrl_momentum as cm


@dataclass(frozen=True)
class Shaped(cm.Method):
    """Heavy ball on what `shape(g, rule, k)` makes of the gradient."""

    step_size: float
    beta: float
    shape: Any
    states = ("x", "z")

    def update(self, state, gradient, k):
        x, z = state
        z = self.shape(gradient(x), self, k) + self.beta * z
        return x - self.step_size * z, z

    def start(self, x0):
        return x0, np.zeros_like(x0)


def in_place(g, rule, k):
    same, size = g, np.linalg.norm(g)
    doubled = size
    doubled *= 2
    same /= 1 + size + doubled
    np.clip(g, -0.1, 0.2)
    return g


def reused_buffer(g, rule, k):
    weights = np.linspace(0.5, 1, 5)
    first = g * weights
    weights *= 0.25
    return first + g * weights


def halves_its_step_size(g, rule, k):
    beta = rule.beta
    beta *= 0.5
    k += 1
    return g * (beta + 1 / k)


def nested_branches(g, rule, k):
    size = np.abs(g).max()
    if size > 1:
        return g / size if g.sum() > 0 else 0.5 * g / size
    return g * rule.beta if size > 0.3 else g


#: What the kernel takes.
COMPILED = {
    "where": lambda g, rule, k: np.where((g > 0.1) | ~(g > -0.2), np.sign(g) * 0.1, g),
    "a mask times a number": lambda g, rule, k: g * (abs(g) < 2) + 0.1 * (g >= 0) * g,
    "a sum and a product of truths": lambda g, rule, k: g * ((g > 0) + (g > -1)) - 0.5 * g * ((g > 0) * (g < 1)),
    "powers": lambda g, rule, k: g * (1 + g**2) ** -0.5 + g**3 / (9 + g**4) + g * (2 + abs(g) ** 0.5) ** -1,
    "tanh and exp": lambda g, rule, k: np.tanh(g) * (1 + np.exp(-g * g)),
    "a weight for each coordinate": lambda g, rule, k: g * np.linspace(0.2, 1, 5) ** rule.beta,
    "weights that change with k": lambda g, rule, k: g * (1 + np.linspace(0, 1, 5) * rule.beta / (k + 1)),
    "clipping by norm": lambda g, rule, k: g * min(1.0, 0.5 / np.linalg.norm(g)),
    "a parameter in the branch": lambda g, rule, k: g / max(np.linalg.norm(g, 1), rule.beta + 0.5),
    "root mean square": lambda g, rule, k: g / (1 + np.sqrt(g @ g / len(g)) + np.mean(g * g) + np.dot(g, g)),
    "its length": lambda g, rule, k: g * 3 / len(g),
    "extremes": lambda g, rule, k: g / (1 + np.linalg.norm(g, np.inf) + (g.max() - np.min(g))),
    "a sum that keeps its axis": lambda g, rule, k: g - 0.1 * g.sum(axis=-1, keepdims=True) * np.ones_like(g),
    "a norm of what a norm gave": lambda g, rule, k: g / (1 + np.linalg.norm(g / (1 + np.linalg.norm(g)))),
    "a warm-up": lambda g, rule, k: g * min((k + 1) / 20, 1),
    "math on k": lambda g, rule, k: g / math.sqrt(k + 1),
    "a parameter to the k": lambda g, rule, k: g * (1 - rule.beta ** (k + 1)),
    "another rule every third step": lambda g, rule, k: np.sign(g) * 0.01 if k % 3 == 2 else g,
    "a norm from step 40": lambda g, rule, k: g if k < 40 else g / (1 + np.linalg.norm(g)),
    "noise seeded by k": lambda g, rule, k: g + 0.01 * np.random.default_rng(k).normal(size=g.shape),
    "a sum over all the steps so far": lambda g, rule, k: g * (1 + np.max(k)) / (2 + k),
    "math on a parameter": lambda g, rule, k: g * math.cos(rule.beta),
    "a sum of a parameter's powers": lambda g, rule, k: g / np.sum(rule.beta ** np.arange(4)),
    "a parameter and k changed in place": halves_its_step_size,
    "a look at a parameter's type": lambda g, rule, k: g * (rule.beta if np.isscalar(rule.beta) else rule.beta[0]),
    "in place": in_place,
    "a reused buffer": reused_buffer,
    "nested branches": nested_branches,
}


def halved_until_short(g, rule, k):
    while np.linalg.norm(g) > 0.5:
        g = g / 2
    return g


def guarded(g, rule, k):
    try:
        # Only a size that the checks on made-up numbers do not meet.
        return g / 2 if 2.5 < math.sqrt(g @ g) < 100 else g
    except Exception:
        return g


#: What only the driver can run.
DRIVEN = {
    "a logarithm": lambda g, rule, k: np.sign(g) * np.log1p(abs(g)),
    "a swept power": lambda g, rule, k: np.sign(g) * abs(g) ** (1 + rule.beta / 9) / 9,
    "a matrix": lambda g, rule, k: (np.eye(5) + 0.1 * np.eye(5)[::-1]) @ g,
    "an index": lambda g, rule, k: g + 0.1 * g[::-1],
    "a float": lambda g, rule, k: g / (1 + float(np.linalg.norm(g))),
    "a caught error": guarded,
    "a look at its type": lambda g, rule, k: np.clip(g, -0.2, 0.2) if isinstance(g, np.ndarray) else g,
    "whole numbers": lambda g, rule, k: g * np.full_like(np.where(g > 0, 1, 2), 1.7),
    "a bound that is NaN": lambda g, rule, k: np.minimum(g, np.sqrt(rule.beta - 0.3)),
    "a loop": halved_until_short,
    "a median from step 40": lambda g, rule, k: g if k < 40 else g - 0.1 * np.median(g),
}
