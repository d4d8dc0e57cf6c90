"""The exact product of a run's steps, along each of many curvatures."""

import collections
import itertools
from typing import NamedTuple

import numpy as np

from ctrl_momentum.checks import Array
from ctrl_momentum.linear.matrices import quietly
from ctrl_momentum.linear.prediction import same_calls
from ctrl_momentum.methods.timeline import Timeline

# Each curvature's state is scaled back to 1 after this many steps, so that none overflows or underflows.
_STRETCH = 32


class Product(NamedTuple):
    """What the steps do to a start at rest, at the worst curvature. Both are decimal logarithms of factors."""

    #: Of the distance after each number of steps, from 0, over that at the start.
    growth: Array
    #: Of the greatest growth of one mode from any stretch of steps to a later one.
    rebound: float


def product_of_steps(timeline: Timeline, curvatures: Array, delay: int) -> Product:
    """Follow every curvature from a distance of 1. A step costs the same whatever the delay."""
    state = np.array(timeline.method.start(np.ones(1))) * np.ones_like(curvatures)
    order, signals = len(state), state
    line: collections.deque[Array] = collections.deque(maxlen=delay)
    growth, scale, least, rebound = [np.zeros(1)], np.zeros(len(curvatures)), np.zeros(len(curvatures)), 0.0
    iterates, steps = np.empty((_STRETCH, len(curvatures)), curvatures.dtype), same_calls(iter(timeline), delay)
    with quietly():
        while stretch := list(itertools.islice(steps, _STRETCH)):
            for place, rule in enumerate(stretch):
                if len(signals) != len(rule.matrix):
                    signals = np.vstack([signals[:order], np.zeros((len(rule.ports), len(curvatures)))])
                answers = []
                for call, port in enumerate(rule.ports):
                    answers.append(port.gain(curvatures) * (rule.matrix[order + call] @ signals))
                    signals[order + call] = line[0][call] if line else answers[call]
                if delay:
                    line.append(np.array(answers))
                signals[:order] = rule.matrix[:order] @ signals
                iterates[place] = signals[0]
            # A NaN is overflow.
            sizes = np.fmin(np.abs(iterates[: len(stretch)]), np.inf)
            growth.append(scale.max() + np.log10((sizes * 10 ** (scale - scale.max())).max(axis=1)))
            peaks = scale + np.log10(sizes.max(axis=0))
            least = np.where(peaks > -np.inf, np.minimum(least, peaks), least)
            rebound = max(rebound, float((peaks - least).max()))
            norms = np.abs(np.vstack([signals[:order], *line])).max(axis=0)
            factors = np.where(norms > 0, norms, 1.0)
            for array in (signals, *line):
                array /= factors
            scale += np.log10(factors)
    return Product(np.fmin(np.concatenate(growth), np.inf), rebound)
