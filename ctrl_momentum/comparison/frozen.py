"""The frozen-preconditioner linear model of Adam and RMSprop."""

from functools import cached_property
from typing import cast

import numpy as np

from ctrl_momentum.checks import Array, InputError
from ctrl_momentum.linear.measures import Margins
from ctrl_momentum.linear.spectral import local_rate
from ctrl_momentum.linear.step_limit import stable_step_limit
from ctrl_momentum.linear.worst import worst_margins
from ctrl_momentum.methods.adaptive import Preconditioned
from ctrl_momentum.methods.base import Method
from ctrl_momentum.methods.schedules import peak_step, plan
from ctrl_momentum.problems.jacobians import jacobian_spectrum
from ctrl_momentum.problems.spectrum import Product, Spectrum, dense_spectrum, extreme_spectrum, symmetric_matrix
from ctrl_momentum.results import Result, result
from ctrl_momentum.runs.run import Run


@result
class FrozenModel(Result):
    """The linear `method` on the `spectrum` of P⁻¹H, where P is the diagonal `preconditioner`."""

    method: Method
    spectrum: Spectrum
    preconditioner: Array
    delay: int
    label = (
        "frozen-preconditioner model: it holds only while the preconditioner stays put, and real training "
        "often hovers at its stability limit while the loss falls"
    )
    shown = ("label", "method", "spectrum", "rate", "margins", "max_step_size")

    @cached_property
    def rate(self) -> float:
        return local_rate(self.method, self.spectrum, self.delay)

    @cached_property
    def margins(self) -> Margins:
        return worst_margins(self.method, self.spectrum, self.delay)

    @cached_property
    def max_step_size(self) -> float:
        return stable_step_limit(self.method, self.spectrum, self.delay)


def preconditioned(product: Product, preconditioner: Array, decay: float | Array) -> Product:
    """The product with P^(−1/2)·(H + decay)·P^(−1/2), which is symmetric and has the eigenvalues of P⁻¹(H + decay)."""
    root = preconditioner**-0.5
    return lambda v: root * (product(root * v) + decay * root * v)


def frozen_model(run: Run) -> FrozenModel:
    """The linear model of an Adam or RMSprop run, with its preconditioner held as it was at the end.

    Under a schedule, the parameters are those of its peak.
    """
    method, problem, size = run.method, run.problem, len(run.final)
    if not isinstance(method, Preconditioned) or run.diverged or not run.steps:
        raise InputError("frozen_model needs a run of Adam, AdamW or RMSprop with some steps that did not diverge")
    if (schedule := run.source.schedule) is not None:
        method = cast(Preconditioned, plan(method, schedule)(peak_step(method, schedule, run.steps)))
    divisor = method.preconditioner(run.state, run.steps)
    product = preconditioned(problem.hessian_product(run.final), divisor, method.coupled_decay)
    if not problem.conservative and (jacobian := problem.spectrum(run.final).jacobian) is not None:
        spectrum = jacobian_spectrum((jacobian + method.coupled_decay * np.eye(size)) / divisor[:, None])
    elif size <= 500:
        spectrum = dense_spectrum(symmetric_matrix(product, size), problem.flatness)
    else:
        spectrum = extreme_spectrum(product, size, problem.precision)
    return FrozenModel(method.frozen(), spectrum, divisor, run.source.delay)
