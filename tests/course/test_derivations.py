"""The formulas that the lessons derive, in their order, against SymPy or the real optimizer.

A formula that is an exercise's answer is tried by its self-check.
"""

import numpy as np
import pytest
import sympy as sp
from pytest import approx  # noqa: PT013

import ctrl_momentum as cm

s, h, beta, gamma, lam, rho, q, m, L, delta = sp.symbols("s h beta gamma lambda rho q m L delta", positive=True)
z = sp.Symbol("z")
P = z**2 - (1 + beta - h) * z + beta
FAMILY = z**2 - (1 + beta - (1 + gamma) * h) * z + beta - gamma * h
K = np.arange(31)
OMEGA = np.linspace(0.05, 3.1, 20)


def same(left, right):
    return sp.simplify(left - right) == 0


def iterates(method, curvature=1.0, steps=30, **conditions):
    return cm.simulate(method, cm.Quadratic([curvature]), [1.0], steps, **conditions).x[:, 0]


def rate(method, curvature=1.0, **conditions):
    return cm.estimate_rate(iterates(method, curvature, 300, **conditions))


def game_rate(method, eigenvalue):
    a, b = eigenvalue.real, eigenvalue.imag
    return cm.estimate_rate(cm.simulate(method, cm.Game([[a, b], [-b, a]]), [1, 0], 60).x)


def is_limit(rate_at, limit):
    return rate_at(0.999 * limit) < 1 < rate_at(1.001 * limit)


def obeys(x, polynomial, **values):
    """Whether a real run satisfies the recurrence that has this characteristic polynomial."""
    numbers = polynomial.subs({symbol: values[symbol.name] for symbol in polynomial.free_symbols - {z}})
    return np.allclose(np.convolve(x, np.array(sp.Poly(numbers, z).all_coeffs(), float), "valid"), 0, atol=1e-12)


def has_controller(method, controller):
    """Whether the real rule's answer to one pulse of error is the transfer function's series in 1/z."""
    state, queries = method.start(np.zeros(1)), []
    for pulse in np.eye(6)[0]:
        state = method.update(state, lambda y, pulse=pulse: queries.append(y[0]) or np.array([-pulse]))
    top, bottom = (np.array(sp.Poly(part, z).all_coeffs(), float) for part in sp.fraction(sp.together(controller)))
    return np.allclose(np.convolve(queries, bottom)[:6], np.pad(top, (len(bottom) - len(top), 6 - len(bottom))))


def test_the_zig_zag():
    H = np.array([[2.0, 1], [1, 3]])
    curvatures, vectors = np.linalg.eigh(H)
    modes = cm.simulate(cm.GradientDescent(0.4), cm.Quadratic(H), [1, 0], 30).x @ vectors
    assert modes == approx(modes[0] * (1 - 0.4 * curvatures) ** K[:, None])
    (best,) = sp.solve(1 - s * m - (s * L - 1), s)
    assert same(best, 2 / (L + m))
    assert same(1 - best * m, (L / m - 1) / (L / m + 1))
    assert sp.limit(L * sp.log((L + 1) / (L - 1)), L, sp.oo) == 2
    g = H @ [1, 0]
    assert cm.simulate(cm.SteepestDescent(), cm.Quadratic(H), [1, 0], 1).final == approx(
        [1, 0] - g @ g / (g @ H @ g) * g
    )
    path = cm.simulate(cm.SteepestDescent(), cm.Quadratic([1, 0.1]), [0.1, 1], 30).x
    assert path == approx(np.c_[0.1 * (-9 / 11) ** K, (9 / 11) ** K])


def test_integral_control():
    assert has_controller(cm.GradientDescent(0.3), 0.3 / (z - 1))
    assert same(h / (z - 1) / (1 + h / (z - 1)), h / (z - (1 - h)))
    jumped = cm.simulate(cm.GradientDescent(0.3), cm.Objective(lambda x: 2 * (x - 1)), [0.0], 30)
    assert jumped.x[:, 0] == approx(1 - 0.4**K)
    assert cm.track(cm.GradientDescent(0.3), cm.Quadratic([2]), velocity=0.05).actual_error == approx(0.05 / 0.6)


def test_the_state_space():
    R = sp.Matrix([[1, -s], [lam, beta - s * lam]])
    numbers = np.array(R.subs({s: 0.2, beta: 0.7, lam: 3}), float)
    x = iterates(cm.HeavyBall(0.2, 0.7), 3)
    assert x == approx([(np.linalg.matrix_power(numbers, k) @ [1, 3])[0] for k in K])
    assert same((z * sp.eye(2) - R).det(), P.subs(h, s * lam))
    assert is_limit(lambda gain: rate(cm.HeavyBall(gain, 0.7)), 2 * 1.7)
    assert same(sp.discriminant(P, z), (h - (1 - sp.sqrt(beta)) ** 2) * (h - (1 + sp.sqrt(beta)) ** 2))
    assert [rate(cm.HeavyBall(gain, 0.64)) for gain in (0.05, 1, 3.2)] == approx([0.8] * 3)
    assert same((1 + beta) / 2 * (z - 1) ** 2 + (1 - beta) * (z**2 - 1) / 2 + h * z, P)


def test_poles_against_beta():
    D = (1 + beta - h) ** 2 - 4 * beta
    slow, critical = (1 + beta - h + sp.sqrt(D)) / 2, (1 - sp.sqrt(h)) ** 2
    assert same(P.subs(z, slow), 0)
    assert same(D, (beta - critical) * (beta - (1 + sp.sqrt(h)) ** 2))
    assert same(D.subs(beta, critical - delta), delta * (4 * sp.sqrt(h) + delta))
    assert rate(cm.HeavyBall(0.04, 0.64 + 1e-4)) - 0.8 == approx(1e-4 / 1.6, rel=1e-3)
    assert rate(cm.HeavyBall(0.04, 0.64 - 1e-6)) - 0.8 == approx((1e-6 * 0.2) ** 0.5, rel=2e-3)
    assert iterates(cm.HeavyBall(0.04, 0.64)) == approx((1 + 0.2 * K) * 0.8**K)


def test_optimal_tuning():
    ends = (1 - rho) * (1 - beta / rho), (1 + rho) * (1 + beta / rho)
    assert [rate(cm.HeavyBall(float(end.subs({rho: 0.9, beta: 0.5})), 0.5)) for end in ends] == approx([0.9, 0.9])
    ratio = ends[1] / ends[0]
    assert same(ratio.diff(beta), 2 * rho * (1 + rho) / ((1 - rho) * (rho - beta) ** 2))
    assert same(ratio.subs(beta, rho**2), ((1 + rho) / (1 - rho)) ** 2)
    best, step = (sp.sqrt(L) - sp.sqrt(m)) / (sp.sqrt(L) + sp.sqrt(m)), 4 / (sp.sqrt(L) + sp.sqrt(m)) ** 2
    assert same(step * m, (1 - best) ** 2)
    assert same(step * L, (1 + best) ** 2)
    assert same(2 * (1 + q**2) / (1 + q) ** 2, 1 + ((1 - q) / (1 + q)) ** 2)
    polyak = cm.HeavyBall(4 / 36, 4 / 9)
    assert is_limit(lambda factor: rate(polyak, 25 * factor), 1 + 1 / 25)
    assert iterates(polyak, 25) == approx((1 + 5 / 3 * K) * (-2 / 3) ** K)


def test_the_double_loop():
    assert same(delta + (1 - beta) * (s / (1 - beta) * z - delta), beta * delta + s * z)
    inner = (1 - beta) * z / (z - beta)
    assert same((1 - beta / z) * inner, 1 - beta)
    controller = s * z / ((z - 1) * (z - beta))
    assert same(s / (1 - beta) * inner / (z - 1), controller)
    assert has_controller(cm.HeavyBall(0.3, 0.6), controller.subs({s: 0.3, beta: 0.6}))
    assert same((1 - q**2) ** 2 / (1 - q) ** 2, (1 + q) ** 2)
    kp, ki, kd = -s * beta / (1 - beta) ** 2, s / (1 - beta), s * beta**2 / (1 - beta) ** 3
    assert same(z * controller, kp + ki * z / (z - 1) + kd * (1 - beta) * (z - 1) / (z - beta))


def test_margins_and_delay():
    G = h * z / ((z - 1) * (z - beta))
    assert same(G.subs(z, -1), -h / (2 * (1 + beta)))
    gain = 0.3 / (2 * np.sin(OMEGA / 2) * np.sqrt(1 - 1.2 * np.cos(OMEGA) + 0.36))
    phase = -np.pi / 2 - OMEGA / 2 - np.arctan(0.6 * np.sin(OMEGA) / (1 - 0.6 * np.cos(OMEGA)))
    assert gain * np.exp(1j * phase) == approx(sp.lambdify(z, G.subs({h: 0.3, beta: 0.6}))(np.exp(1j * OMEGA)))
    delayed = z**2 - (1 + beta) * z + beta + h
    assert obeys(iterates(cm.HeavyBall(0.3, 0.6), delay=1), delayed, h=0.3, beta=0.6)
    assert is_limit(lambda gain: rate(cm.HeavyBall(gain, 0.6), delay=1), 0.4)


@pytest.mark.parametrize("delay", [1, 2, 5])
def test_the_limit_of_delayed_descent(delay):
    assert is_limit(lambda gain: rate(cm.GradientDescent(gain), delay=delay), 2 * np.sin(np.pi / (4 * delay + 2)))


def test_lead_compensation():
    lead, controller = 1 + gamma * (1 - 1 / z), s * ((1 + gamma) * z - gamma) / ((z - 1) * (z - beta))
    assert same(s * z / ((z - 1) * (z - beta)) * lead, controller)
    method = cm.GeneralMomentum(0.3, 0.8, 0.5)
    assert has_controller(method, controller.subs({s: 0.3, beta: 0.8, gamma: 0.5}))
    angle = sp.atan(gamma * sp.sin(q) / (1 + gamma - gamma * sp.cos(q)))
    on_circle = sp.lambdify(z, lead.subs(gamma, 0.5))(np.exp(1j * OMEGA))
    assert sp.lambdify(q, angle.subs(gamma, 0.5))(OMEGA) == approx(np.angle(on_circle))
    assert angle.diff(q).subs(q, 0) == gamma
    assert is_limit(lambda curvature: rate(method, curvature), 2 * 1.8 / (2 * 0.3))
    assert obeys(iterates(method), FAMILY, h=0.3, beta=0.8, gamma=0.5)
    assert rate(method) == approx((0.8 - 0.5 * 0.3) ** 0.5)
    damper = 1 - beta + gamma * h
    assert same((1 - damper / 2) * (z - 1) ** 2 + damper * (z**2 - 1) / 2 + h * z, FAMILY)


def test_noise():
    V, C, a = sp.symbols("V C a")
    solved = sp.solve([a * V - beta * C - C, (a**2 + beta**2) * V - 2 * a * beta * C + s**2 - V], [V, C])[V]
    assert same(solved, (1 + beta) * s**2 / ((1 - beta) * ((1 + beta) ** 2 - a**2)))
    variance = (1 + beta) * s**2 / ((1 - beta) * h * (2 + 2 * beta - h))
    assert same(solved.subs(a, 1 + beta - h), variance)
    assert same(variance.subs(beta, 0), s**2 / (h * (2 - h)))
    assert same(sp.limit(variance.subs(h, s * lam) / s, s, 0), 1 / (2 * lam * (1 - beta)))
    runs = cm.simulate(cm.HeavyBall(0.3, 0.6), cm.Quadratic(np.full(20_000, 2)), steps=60, noise=1.0, seed=0)
    assert runs.final.var() == approx(float(variance.subs({s: 0.3, h: 0.6, beta: 0.6})), rel=0.03)
    # Every batch of two from the rows 1 and 3, whose curvatures have the mean 5 and the variance 16.
    batches = [cm.LeastSquares([[first], [second]], [0, 0]) for first in (1, 3) for second in (1, 3)]
    for step, factor in [(0.1, 1 - 2 * 0.1 * 5 + 0.01 * (25 + 16 / 2)), (10 / (25 + 16 / 2), 1)]:
        ends = [cm.simulate(cm.GradientDescent(step), batch, [1.0], 1).final for batch in batches]
        assert np.mean(np.square(ends)) == approx(factor)


def test_beyond_quadratics():
    a, b, c = sp.symbols("a b c")
    equations = [4 * a / 3 + 4 * c / 9 + b, 4 * b / 3 + 4 * a / 9 + c, 4 * c / 3 + 4 * b / 9 + a - sp.Rational(8, 3)]
    assert [1225 * value for value in sp.solve(equations, [a, b, c]).values()] == [792, -2208, 2592]
    trapped = cm.simulate(cm.HeavyBall(1 / 9, 4 / 9), cm.CycleTrap(), [3.3]).x[-3:, 0]
    assert 1225 * np.sort(trapped) == approx([-2208, 792, 2592])
    points = np.linspace(-4, 4, 80)
    slopes = np.array([cm.CycleTrap().gradient(np.array([y]))[0] for y in points])
    assert slopes == approx(np.select([points < 1, points < 2], [25 * points, points + 24], 25 * points - 24))
    assert ((slopes - points) * (25 * points - slopes) >= 0).all()
    errors = cm.simulate(cm.GradientDescent(0.078), cm.CycleTrap(), [3.3], 50).errors
    assert (errors[1:] / errors[:-1]).max() == approx(max(abs(1 - 0.078), abs(1 - 0.078 * 25)))


def test_jurys_conditions_are_those_of_the_roots():
    def outside(coefficients):
        return np.sum(np.abs(np.roots(coefficients)) >= 1)

    assert same(FAMILY.subs(z, 1), h)
    assert same(FAMILY.subs(z, -1), 2 * (1 + beta) - (1 + 2 * gamma) * h)
    for a2, a1, a0 in np.random.default_rng(0).uniform(-1.5, 1.5, (500, 3)):
        assert (1 + a1 + a0 > 0 and 1 - a1 + a0 > 0 and a0 < 1) == (not outside([1, a1, a0]))
        cubic = np.array([1, a2, a1, a0])
        assert (abs(a0) < 1 and not outside((cubic - a0 * cubic[::-1])[:-1])) == (not outside(cubic))
        signs_hold = np.polyval(cubic, 1) > 0 > np.polyval(cubic, -1)
        assert (abs(a0) < 1 and signs_hold and a1 - a0 * a2 < 1 - a0**2) == (not outside(cubic))
    assert is_limit(lambda gain: rate(cm.Nesterov(gain, 1.2)), 22 / 17)
    assert is_limit(lambda inverse: rate(cm.Nesterov(1 / inverse, 1.2)), 6)


@pytest.mark.parametrize(("gain", "momentum"), [(0.1, 1.2), (0.5, 1.2), (1.4, 1.2), (0.5, 0.9), (1.5, 0.9)])
def test_nyquists_count_is_that_of_the_poles(gain, momentum):
    path = 1.001 * np.exp(1j * np.linspace(0, 2 * np.pi, 50_000))
    angle = np.unwrap(np.angle(1 + gain * ((1 + momentum) * path - momentum) / ((path - 1) * (path - momentum))))
    outside = np.sum(np.abs(cm.feedback_loop(cm.Nesterov(gain, momentum)).poles) > 1)
    assert (momentum > 1) - (angle[-1] - angle[0]) / (2 * np.pi) == approx(outside, abs=1e-9)


def test_measuring():
    method = cm.HeavyBall(0.3, 0.6)
    x = iterates(method)
    assert np.linalg.solve([[x[1], x[0]], [x[2], x[1]]], x[2:4]) == approx([1.3, -0.6])
    state, shaken = method.start(np.zeros(1)), []
    for k in range(200):
        shaken.append(state[0][0])
        state = method.update(state, lambda y, k=k: y - np.cos(0.4 * k))
    A, B = np.linalg.solve([[np.cos(0.4 * k), np.sin(0.4 * k)] for k in (198, 199)], shaken[198:])
    at, T = np.exp(0.4j), A - 1j * B
    assert approx(0.3 * at / ((at - 1) * (at - 0.6))) == T / (1 - T)
    adam = cm.identify(cm.Adam(0.01, beta1=0.8), noise=0.5)
    assert adam.system(at) == approx(0.01 / 0.5 * 0.2 * at / ((at - 1) * (at - 0.8)), rel=0.02)


def test_saturation():
    wave, u = np.sin(2 * np.pi * np.arange(4000) / 4000), 0.4
    gain = 2 / np.pi * (np.arcsin(u) + u * np.sqrt(1 - u**2))
    assert 2 * np.mean(np.clip(wave, -u, u) * wave) == approx(gain, rel=1e-5)
    integrals = sp.integrate(sp.sin(q) ** 2, (q, 0, np.arcsin(u))) + u * sp.integrate(
        sp.sin(q), (q, np.arcsin(u), sp.pi / 2)
    )
    assert float(4 / sp.pi * integrals) == approx(gain)
    # With one step of delay the gain margin is (1 − β)/h. The balance is approximate, and is claimed to 15 %.
    cycle = iterates(cm.ClippedMomentum(0.1 / gain / 2, 0.9, 1.0), 2.0, 3000, delay=1)[-500:]
    assert np.ptp(cycle) / 2 == approx(1 / u / 2, rel=0.15)
    assert np.ptp(iterates(cm.ClippedMomentum(4, 0.5, 0.7), steps=200)[-4:]) / 2 == approx(4 * 0.7 / (2 * 1.5))


@pytest.mark.parametrize(("g0", "g1", "momentum"), [(2, 1, 0.9), (5, 0.5, 0.8)])
def test_windup(g0, g1, momentum):
    method = cm.ProjectedMomentum(0.01, momentum, anti_windup=False)
    outside, inside = (cm.Composite(cm.Objective(lambda x, g=g: x - 1 + g), cm.Box(-1, 1)) for g in (-g0, g1))
    wound = cm.simulate(method, outside, [0.0], 400).state
    move = cm.simulate(method, inside, state0=wound, steps=5).state[1]
    assert -move / 0.01 == approx((g1 - (g0 + g1) * momentum**5) / (1 - momentum))
    leaves = np.argmax(cm.simulate(method, inside, state0=wound).x < 1)
    assert leaves == np.ceil(np.log(1 + g0 / g1) / np.log(1 / momentum))


def test_games():
    u, v = sp.symbols("u v")
    f = u * v + q * (u**2 - v**2) / 2
    J = sp.Matrix([f.diff(u), -f.diff(v)]).jacobian([u, v])
    assert (J, set(J.eigenvals())) == (sp.Matrix([[q, 1], [-1, q]]), {q + sp.I, q - sp.I})
    assert game_rate(cm.GradientDescent(0.2), 0.3 + 2j) ** 2 == approx(1 - 2 * 0.2 * 0.3 + 0.04 * 4.09)
    assert is_limit(lambda step: game_rate(cm.GradientDescent(step), 0.3 + 2j), 0.6 / 4.09)
    heavy = cm.HeavyBall(0.5, 0.5)
    for method, margin in [
        (cm.GradientDescent(0.5), np.arccos(0.25)),
        (heavy, np.radians(cm.feedback_loop(heavy).margins.phase)),
    ]:
        assert is_limit(lambda theta, method=method: game_rate(method, np.exp(1j * theta)), margin)
    gain = 0.4 * (0.3 + 1j)
    assert game_rate(cm.Extragradient(0.4), 0.3 + 1j) == approx(abs(1 - gain + gain**2))
    assert game_rate(cm.Extragradient(0.4), 1j) ** 2 == approx(1 - 0.4**2 + 0.4**4)
    assert has_controller(cm.OptimisticGradient(0.4), 0.4 * (2 * z - 1) / (z * (z - 1)))
    optimistic = z**2 - (1 - 2 * h) * z - h
    assert obeys(iterates(cm.OptimisticGradient(0.4)), optimistic, h=0.4)
    assert same(FAMILY.subs({beta: 0, gamma: 1}), optimistic)
