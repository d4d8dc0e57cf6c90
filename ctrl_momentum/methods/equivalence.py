"""When two rules are one optimizer in different coordinates."""

import numpy as np

from ctrl_momentum.checks import InputError
from ctrl_momentum.methods.base import Method, single
from ctrl_momentum.methods.momentum import GeneralMomentum
from ctrl_momentum.methods.transfer import transfer
from ctrl_momentum.methods.visible import visible_rule

_TOLERANCE = 1e-11


def equivalent(a: Method, b: Method) -> bool:
    """Whether two linear rules have the same transfer function from gradient to query point.

    From matching states they then query the same points on every problem. Their iterates may differ:
    PyTorch's Nesterov stores the look-ahead point.

    Examples
    --------
    >>> cm.equivalent(cm.Nesterov(0.1, 0.9), cm.TorchSGD(0.1, momentum=0.9, nesterov=True))
    True
    """
    first, second = (transfer(visible_rule(single(method), "equivalent()")) for method in (a, b))
    left = np.convolve(first.to_query, second.denominator)
    right = np.convolve(second.to_query, first.denominator)
    return bool(np.abs(left - right).max() <= _TOLERANCE * np.abs(left).max())


def momentum_form(method: Method) -> GeneralMomentum:
    """The (s, β, γ) method that is equivalent to `method`.

    Examples
    --------
    >>> print(cm.momentum_form(cm.QuasiHyperbolic(step_size=1.0, beta=0.9, nu=0.7)))
    GeneralMomentum(step_size=0.1, beta=0.9, gamma=2.7)
    """
    if isinstance(single(method), GeneralMomentum):
        return GeneralMomentum(**method.parameters)
    rule = visible_rule(method, "the (s, β, γ) form")
    A, B, C = rule.A, rule.B, rule.C
    # After one unit gradient the family's query point moves by s(1 + γ), then by amounts in the ratio β.
    moved = (A - np.eye(rule.order)) @ B
    first, second, third = (-(C @ move).item() for move in (B, moved, A @ moved))
    beta = third / second if abs(second) > _TOLERANCE * abs(first) else 0.0
    lead = beta * first - second
    if first > lead:
        gamma = 0.0 if abs(lead) <= 1e-14 * abs(first) else lead / (first - lead)
        form = GeneralMomentum(*(float(f"{value:.14g}") for value in (first - lead, beta, gamma)))
        if equivalent(method, form):
            return form
    raise InputError(
        f"{method} has no (s, β, γ) form, which needs an exact integrator (no weight decay) and at most one "
        "other pole; feedback_loop() analyses it as it is"
    )
