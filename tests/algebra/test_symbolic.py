import json
import math
import re
import unicodedata
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pytest
import sympy
from sympy.parsing.sympy_parser import implicit_multiplication, parse_expr, standard_transformations

import ctrl_momentum as cm
from ctrl_momentum.methods.catalog import built_in_classes
from tests import rules

z, curvature, s, beta, gamma = sympy.symbols("z curvature step_size beta gamma")
h = s * curvature
POINTS = 200


def momentum(coefficient, **members):
    """Heavy ball whose momentum is `coefficient(self)`."""

    def update(self, state, gradient):
        x, v = state
        v = coefficient(self) * v + gradient(x)
        return x - self.step_size * v, v

    fields = {"step_size": float, "beta": float} | members.pop("fields", {})
    body = {"__annotations__": fields, "states": ("x", "v"), "update": update, **members}
    return dataclass(frozen=True)(type("Rule", (cm.Method,), body))


@dataclass(frozen=True)
class Logged(cm.Method):
    """Descent, with a state that grows and that the iterate never feels."""

    step_size: float
    beta: float
    states = ("x", "log")

    def update(self, state, gradient):
        x, log = state
        return x - self.step_size * gradient(x), 3 * self.beta * log + x


NOT_LINEAR = {"SteepestDescent", "RestartedNesterov", "RMSprop", "Adam", "AdamW", "ClippedMomentum", "Signum", "Lion"}
CASES = {
    **{name: (kind, {}, 0) for name, kind in built_in_classes().items() if name not in NOT_LINEAR},
    "Compensator": (cm.Compensator, {"numerator": (1.0, -0.2, 0.1), "denominator": (1.0, -0.5, 0.2)}, 0),
    "torch nesterov": (cm.TorchSGD, {"nesterov": True, "dampening": 0.0}, 0),
    "keras nesterov": (cm.KerasSGD, {"nesterov": True}, 0),
    "FourState": (rules.FourState, {}, 0),
    "LocalSteps": (rules.LocalSteps, {}, 0),
    "Lookahead": (rules.Lookahead, {"period": 3}, 0),
    "Logged": (Logged, {}, 0),
    "friction": (momentum(lambda self: np.exp(-self.beta * np.sqrt(self.step_size))), {}, 0),
    "delayed Nesterov": (cm.Nesterov, {}, 3),
    "delayed DouglasRachford": (cm.DouglasRachford, {}, 1),
}


def random_values(names, rng):
    ranges = {"beta": (-0.5, 1.2), "momentum": (-0.5, 1.2), "weight_decay": (0, 0.3), "L": (1, 3)}
    return {name: rng.uniform(*ranges.get(name, (0.02, 1))) for name in names}


@pytest.mark.parametrize("name", CASES)
def test_the_formulas_equal_the_numerical_model_at_random_points(name):
    kind, held, delay = CASES[name]
    formulas, rng = cm.symbolic(kind, delay=delay, **held), np.random.default_rng(0)
    names = [name for name in formulas.symbols if name not in ("z", "curvature")]
    assert not {"matrix", "controller", "characteristic", "stability", "noise_variance"} & set(formulas.refusals)
    present = [part for part in ("closed_matrix", *formulas.headings) if part not in formulas.refusals]
    expressions = {part: getattr(formulas, part) for part in present if part != "critical_damping"}
    expressions["characteristic"] = sympy.Poly(formulas.characteristic, z).all_coeffs()
    expressions |= {part: list(value.values()) for part, value in expressions.items() if isinstance(value, dict)}
    evaluate = sympy.lambdify(list(formulas.symbols.values()), list(expressions.values()))
    verdicts = []
    for point in range(POINTS):
        values, at = random_values(names, rng), 1.5 * np.exp(1j * rng.uniform(0, np.pi))
        lam = rng.choice([-1, 1, 1, 1, 1]) * 10 ** rng.uniform(-2, 1)
        method = kind(**values, **held)
        loop = cm.feedback_loop(method, lam, delay).formulas
        formula = dict(zip(expressions, evaluate(at, lam, *values.values()), strict=True))
        A = loop.closed.A
        assert formula["characteristic"] == pytest.approx(np.poly(A), rel=1e-8, abs=1e-9)
        assert formula["stability"] == loop.stable
        verdicts.append(loop.stable)
        if kind is not Logged:
            assert formula["closed_matrix"] == pytest.approx(A, rel=1e-9, abs=1e-12)
            assert np.poly(formula["matrix"]) == pytest.approx(np.poly(A), rel=1e-8, abs=1e-9)
        opened = cm.feedback_loop(method, lam).open if delay else loop.open
        assert lam * formula["controller"] == pytest.approx(opened(at), rel=1e-8, abs=1e-12)
        if loop.stable:
            assert formula["noise_variance"] == pytest.approx(loop.noise_variance, rel=1e-7)
        if "pid" in formula:
            kp, ki, kd, pole = formula["pid"]
            as_pid = kp + ki * at / (at - 1) + kd * (1 - pole) * (at - 1) / (at - pole)
            assert lam * as_pid == pytest.approx(at * opened(at), rel=1e-6)
        if "oscillator" in formula and point % 10 == 0 and not delay:
            ball = cm.continuous(method, lam)
            assert formula["oscillator"] == pytest.approx([ball.mass, ball.damping, ball.stiffness], rel=1e-9)
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize("name", CASES)
def test_two_poles_meet_at_critical_damping(name):
    kind, held, delay = CASES[name]
    formulas = cm.symbolic(kind, delay=delay, **held)
    if "critical_damping" in formulas.refusals:
        with pytest.raises(cm.InputError, match=r"has one|no positive curvature|too large"):
            _ = formulas.critical_damping
        return
    usual = {"beta": 0.8, "momentum": 0.8, "beta1": 0.8, "weight_decay": 0.001, "L": 2}
    values = {name: usual.get(name, 0.3) for name in formulas.symbols if name not in ("z", "curvature")}
    equation = (formulas.critical_damping.lhs - formulas.critical_damping.rhs).subs(values)
    roots = np.roots([float(part) for part in sympy.Poly(equation, curvature).all_coeffs()])
    lam = min(root.real for root in roots if root.imag == 0 and root.real > 0)
    poles = np.linalg.eigvals(cm.feedback_loop(kind(**values, **held), lam, delay).closed.A)
    always_at_zero = min(sympy.Poly(formulas.characteristic, z).monoms())[0]
    poles = poles[np.argsort(np.abs(poles))[always_at_zero:]]
    assert np.abs(poles[:, None] - poles)[np.triu_indices(len(poles), 1)].min() < 1e-5


def test_the_conditions_print_as_the_textbook_has_them():
    ball, nesterov = cm.symbolic(cm.HeavyBall), cm.symbolic(cm.Nesterov)
    assert ball.text("stability") == "|β| < 1, 0 < sλ < 2(1 + β)"
    assert nesterov.text("stability") == "sλ > 0, |β(1 − sλ)| < 1, sλ(1 + 2β) < 2(1 + β)"
    assert set(map(str, ball.jury)) == {
        "curvature*step_size > 0",
        "Abs(beta) < 1",
        "curvature*step_size < 2*(beta + 1)",
    }
    assert ball.latex("critical_damping").replace(" ", "") == r"s\lambda=\left(1-\sqrt{\beta}\right)^{2}"


@pytest.mark.parametrize(
    ("kind", "held", "condition"),
    [
        (cm.GradientDescent, {}, "0 < sλ < 2"),
        (cm.GradientDescent, {"delay": 1}, "0 < sλ < 1"),
        (cm.FISTA, {}, "0 < sλ < 4/3"),
        (cm.Extragradient, {}, "0 < sλ < 1"),
        (cm.ProximalPoint, {}, "sλ > 0 or sλ < −2"),
        (cm.HeavyBall, {"beta": 0.9, "step_size": 1 / sympy.Symbol("L")}, "0 < λ/L < 3.8"),
        (cm.HeavyBall, {"beta": 1}, "never"),
    ],
)
def test_a_condition_on_one_product_is_solved(kind, held, condition):
    assert cm.symbolic(kind, **held).text("stability") == condition


def test_the_family_has_its_closed_forms():
    family = cm.symbolic(cm.GeneralMomentum)
    lag, spread = beta - gamma * (1 - beta), h * (1 - beta + gamma * h) * (2 + 2 * beta - (1 + 2 * gamma) * h)
    pairs = [
        (family.characteristic, z**2 - (1 + beta - (1 + gamma) * h) * z + beta - gamma * h),
        (family.controller, s * ((1 + gamma) * z - gamma) / ((z - 1) * (z - beta))),
        (family.noise_variance, s**2 * (1 + beta - gamma * h) / spread),
        (family.pid["kd"], s * beta * lag / (1 - beta) ** 3),
        (family.oscillator["damping"], 1 - beta + gamma * h),
    ]
    assert [sympy.cancel(ours - known) for ours, known in pairs] == [0] * len(pairs)
    assert cm.symbolic(cm.HeavyBall).matrix == sympy.Matrix([[1, -s], [curvature, beta - h]])


@pytest.mark.parametrize("name", [name for name in CASES if name != "friction"])
def test_the_text_reads_back_as_the_formula(name):
    kind, held, delay = CASES[name]
    formulas = cm.symbolic(kind, delay=delay, **held)
    letters = dict(pair.split(" is ") for pair in formulas.legend.split(", "))
    values = random_values(formulas.symbols, np.random.default_rng(1))
    tokens = re.compile("|".join(sorted([*values, *letters], key=len, reverse=True)))
    for part in ("characteristic", "noise_variance"):
        text = re.sub(r"√(\w)", r"(\1^(1/2))", formulas.text(part))
        text = tokens.sub(lambda token: f"({values[letters.get(token[0], token[0])]})", text)
        text = re.sub("[²³⁴⁵⁶⁷⁸⁹]", lambda power: f"^{unicodedata.digit(power[0])}", text)
        text = text.replace("−", "-").replace("·", "*").replace("^", "**")
        read = parse_expr(text, transformations=(*standard_transformations, implicit_multiplication))
        assert float(read) == pytest.approx(float(getattr(formulas, part).subs(values)), rel=1e-7)


def test_an_instance_keeps_its_switches_and_drops_options_that_are_off():
    formulas = cm.symbolic(cm.TorchSGD(0.1, 0.9, nesterov=True))
    assert set(formulas.symbols) == {"z", "curvature", "lr", "momentum"}
    assert formulas.text("controller") == cm.symbolic(cm.Nesterov).text("controller")


def test_a_frozen_step_has_that_steps_momentum():
    formulas = cm.symbolic(cm.FISTA, k=7)
    assert formulas.scope == "frozen at step 7"
    assert sympy.expand(formulas.characteristic.subs(z, 0) - 7 * (1 - h) / 10) == 0


def test_a_branch_on_a_parameter_is_the_instances_and_is_stated():
    capped = momentum(lambda self: min(self.beta, 0.5))
    below, above = cm.symbolic(capped(0.1, 0.3)), cm.symbolic(capped(0.1, 0.7))
    assert (below.text("assumptions"), below.characteristic.subs(z, 0)) == ("β ≤ 1/2", beta)
    assert (above.text("assumptions"), above.characteristic.subs(z, 0)) == ("β > 1/2", sympy.S.Half)
    special = momentum(lambda self: 0.25 if self.beta == 0 else self.beta)
    assert cm.symbolic(special(0.1, 0.0)).characteristic.subs(z, 0) == sympy.Rational(1, 4)


def test_what_the_constructor_derives_is_derived_from_the_symbols():
    derived = momentum(
        lambda self: self.kept, __post_init__=lambda self: object.__setattr__(self, "kept", 1 - self.beta)
    )
    assert cm.symbolic(derived(0.1, 0.3)).characteristic.subs(z, 0) == 1 - beta


def test_long_decimals_leave_no_round_off_behind():
    formulas = cm.symbolic(cm.HeavyBall, **cm.HeavyBall.optimal(0.013, 1).parameters)
    assert formulas.characteristic.subs(z, 0).is_number
    assert formulas.text("stability") == "0 < λ < 1.013"


def test_a_users_names_stay_text():
    names = {"local": float, "E": float, "z": float, "look_ahead": float}
    rule = momentum(lambda self: self.local * self.E * self.z * self.look_ahead, fields=names)
    formulas = cm.symbolic(rule, beta=0.0, E=sympy.Symbol("<b>&$"))
    assert {"local", "z_", "look_ahead"} < {symbol.name for symbol in formulas.characteristic.free_symbols}
    for piece in (r"\text{local}", r"\text{look}\_\text{ahead}", r"\text{<b>\&\$}"):
        assert piece in formulas.latex("characteristic")
    assert "<b>&$" in [word.text for word in ElementTree.fromstring(formulas.mathml("characteristic")).iter("mtext")]
    assert sympy.Symbol("E") in cm.symbolic(rule).characteristic.free_symbols


def test_a_result_goes_to_json_and_to_a_notebook():
    formulas = cm.symbolic(cm.GradientDescent)
    saved = json.loads(json.dumps(formulas.to_dict()))
    assert (saved["critical_damping"], saved["controller"]["sympy"]) == (None, "step_size/(z - 1)")
    assert "two poles" in saved["refusals"]["critical_damping"]
    assert r"\frac{s}{z - 1}" in formulas._repr_latex_()


def logistic_map(self):
    value = self.beta
    for _ in range(60):
        value = value * (1 - value)
    return value


@pytest.mark.parametrize(
    ("method", "held", "cause"),
    [
        *((built_in_classes()[name], {}, "linear") for name in sorted(NOT_LINEAR)),
        ("heavy-ball", {}, "give a Method"),
        (cm.HeavyBall, {"bet": 0.9}, "no parameter bet"),
        (cm.HeavyBall, {"beta": "b"}, "is the text"),
        (cm.HeavyBall, {"beta": [0.1, 0.2]}, "is an array"),
        (cm.HeavyBall, {"beta": z}, "other than z"),
        (cm.HeavyBall, {"step_size": 0}, "must be positive"),
        (cm.HeavyBall, {"delay": 50}, "52 states"),
        (cm.Compensator, {}, "give it as numerator="),
        (cm.AggregatedMomentum(0.1, tuple(np.linspace(0, 0.9, 30))), {}, "31 states"),
        (rules.LocalSteps, {"inner": 500}, "500 calls"),
        (rules.Lookahead, {"period": 900}, "period of 900"),
        (momentum(logistic_map), {}, "operations"),
        (momentum(lambda self: math.sqrt(self.beta)), {}, "needs beta as a number"),
        (momentum(lambda self: self.beta if isinstance(self.beta, float) else 0), {}, "another step with symbols"),
    ],
)
def test_what_has_no_formulas_is_refused_by_name(method, held, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.symbolic(method, **held)


def test_one_formula_that_is_too_large_leaves_the_others():
    formulas = cm.symbolic(cm.AggregatedMomentum, betas=sympy.symbols("beta1:6"))
    assert formulas.matrix[1, 1] == sympy.Symbol("beta1")
    with pytest.raises(cm.InputError, match="too large to read"):
        _ = formulas.stability


@pytest.mark.parametrize("kind", [cm.HeavyBall, cm.Nesterov])
@pytest.mark.parametrize("momentum", ["(sqrt(kappa) - 1) / (sqrt(kappa) + 1)", "1 - 1 / kappa"])
def test_critical_damping_takes_the_lesser_root_when_the_momentum_is_written_in_kappa(kind, momentum):
    formula = sympy.sympify(momentum)
    beta = float(formula.subs("kappa", 25))
    expected = (1 - beta**0.5) ** 2 if kind is cm.HeavyBall else ((1 - beta) / (1 + beta)) ** 2
    assert float(cm.symbolic(kind, beta=formula).critical_damping.rhs.subs("kappa", 25)) == pytest.approx(expected)


def test_poles_that_meet_on_the_negative_axis_are_not_critically_damped():
    weak, strong = (cm.symbolic(cm.TorchSGD(0.1, 0.9, weight_decay=decay)) for decay in (1e-4, 0.1))
    assert strong.text("critical_damping") == weak.text("critical_damping") == "sλ = (1 − √β)² − s·weight_decay"
    for held in ({"beta": 1}, {"step_size": 0.1, "beta": 1}):
        assert "no critical damping" in cm.symbolic(cm.HeavyBall, **held).refusals["critical_damping"]
