"""For each kind of figure: what makes its result from one of two settings, its options, and the names to expect."""

import numpy as np
import pytest

import ctrl_momentum as cm

BETAS = np.linspace(0, 0.99, 30)
BOWL = cm.Quadratic([0.2, 1])
METHODS = {"HeavyBall": cm.HeavyBall(0.5, 0.6), "Nesterov": cm.Nesterov(0.5, 0.6)}
MOMENTA = {"β = 0.3": cm.HeavyBall(0.5, 0.3), "β = 0.6": cm.HeavyBall(0.5, 0.6)}
GAME = cm.Game([[0.1, 1], [-1, 0.1]])


def schedule(method):
    return cm.gain_schedule(method, BOWL, np.linspace(0.1, 1, 60))


def cycle(delay):
    return cm.limit_cycle(cm.ClippedMomentum(0.3, 0.9), delay=delay)


def certificate(function_class):
    return lambda step: cm.certify(cm.GradientDescent(step), 0.5, 1, function_class=function_class)


STEPS = {"step size = 0.3": 0.3, "step size = 0.6": 0.6}
PAIRS = {
    "bode": (lambda method: cm.feedback_loop(method).frequency_response(), METHODS, {}),
    "nyquist": (lambda method: cm.feedback_loop(method).frequency_response(), MOMENTA, {"kind": "nyquist"}),
    "step": (lambda at: cm.feedback_loop(METHODS["Nesterov"], at).step_response(), {"λ = 1": 1, "λ = 9": 9}, {}),
    "poles": (lambda delay: cm.feedback_loop(cm.HeavyBall(9, 0.5), 1, delay), {"delay = 0": 0, "delay = 2": 2}, {}),
    "pole map": (lambda at: cm.pole_map(cm.Nesterov, at, step_size=1, beta=BETAS), {"λ = 0.1": 0.1, "λ = 2": 2}, {}),
    "path": (lambda x: cm.simulate(MOMENTA["β = 0.6"], BOWL, x), {"x0 = [1, 1]": [1, 1], "x0 = [-9, 5]": [-9, 5]}, {}),
    "error": (
        lambda seed: cm.simulate(cm.Adam(0.1), BOWL, steps=99, noise=0.1, seed=seed),
        {"seed = 0": 0, "seed = 1": 1},
        {"kind": "error"},
    ),
    "pid": (lambda method: cm.simulate(method, BOWL), METHODS, {"kind": "pid"}),
    "comparison": (lambda method: cm.compare(method, BOWL), MOMENTA, {}),
    **{
        f"both, {kind}": (lambda method: cm.compare(method, BOWL), METHODS, {"kind": kind})
        for kind in ("poles", "bode", "step")
    },
    **{
        f"measured {kind}": (lambda method: cm.measure(method, BOWL), MOMENTA, {"kind": kind})
        for kind in ("poles", "bode", "step")
    },
    "ensemble": (
        lambda noise: cm.compare(METHODS["Nesterov"], BOWL, noise=noise, steps=60, runs=50),
        {"noise = 0.01": 0.01, "noise = 0.1": 0.1},
        {},
    ),
    "tracking": (lambda method: cm.track(method, BOWL, velocity=0.1, steps=60), MOMENTA, {}),
    "identification": (cm.identify, MOMENTA, {}),
    "limit cycle": (cycle, {"delay = 1": 1, "delay = 2": 2}, {}),
    "schedule": (schedule, METHODS, {}),
    "frozen poles": (schedule, METHODS, {"kind": "poles"}),
    "complex region": (
        lambda kind: cm.complex_region(kind(0.5), GAME),
        {"GradientDescent": cm.GradientDescent, "Extragradient": cm.Extragradient},
        {},
    ),
    "region": (lambda method: cm.stability_region(method, BOWL), METHODS, {}),
    "step limits": (lambda method: cm.step_limits(method, BOWL, delay=range(3)), METHODS, {}),
    "noise": (lambda method: cm.noise_tradeoff([method], BOWL), MOMENTA, {}),
    "sweep": (
        lambda beta: cm.sweep(cm.HeavyBall, BOWL, step_size=np.linspace(0.1, 2, 9), beta=beta),
        {"β = 0.1": 0.1, "β = 0.5": 0.5},
        {},
    ),
    "certificate": (certificate("smooth"), STEPS, {}),
    "circle criterion": (certificate("sector"), STEPS, {}),
    "field": (certificate("monotone"), STEPS, {}),
    "design": (
        lambda m: cm.design(m, 1, function_class="quadratic", gain_margin=1),
        {"m = 0.1": 0.1, "m = 0.3": 0.3},
        {},
    ),
    "oscillator": (cm.continuous, METHODS, {}),
    "worst case": (lambda step: cm.worst_case(cm.GradientDescent(step), m=0, L=1, steps=2), STEPS, {}),
    "log": (lambda rate: cm.diagnose_log(rate ** np.arange(80)), {"(1)": 0.9, "(2)": 0.8}, {}),
}


def drawn(name, ax=None, count=2):
    make, settings, options = PAIRS[name]
    if name == "worst case":
        pytest.importorskip("PEPit")
    for setting in list(settings.values())[:count]:
        ax = make(setting).plot(ax, **options)
    return ax
