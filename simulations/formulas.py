import numpy as np
import sympy
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm

BETAS, STEPS = np.linspace(0, 0.99, 100), np.linspace(0.01, 4.2, 300)


def run(s: float = 0.1, beta: float = 0.9) -> Figure:
    """Symbols in place of numbers give each rule's formulas. Real runs converge just where Jury's test says."""
    figure, axes = panels(2)
    arguments = sympy.symbols("step_size beta curvature")
    for kind, ax in zip((cm.HeavyBall, cm.Nesterov), axes, strict=True):
        formulas = cm.symbolic(kind)
        print(formulas)
        variance = sympy.lambdify(arguments, formulas.noise_variance)(s, beta, 1)
        beside("noise variance of the numerical model", cm.feedback_loop(kind(s, beta)).noise_variance, variance)

        is_stable = sympy.lambdify(arguments, formulas.stability)
        ax.contourf(BETAS, STEPS, is_stable(*np.meshgrid(STEPS, BETAS, indexing="ij"), 1), [0.5, 1], colors="#d5e8f5")
        ax.fill([], [], color="#d5e8f5", label="stable by the formula")
        critical = sympy.lambdify(arguments[1], formulas.critical_damping.rhs)
        ax.plot(BETAS, critical(BETAS), "k", label=f"critical damping, ${formulas.latex('critical_damping')}$")

        tried = np.array([(momentum, step) for momentum in BETAS[5::11] for step in STEPS[15::30]])
        runs = (cm.simulate(kind(step, momentum), cm.Quadratic([1]), x0=[1], steps=2000) for momentum, step in tried)
        converged = np.array([abs(real.final[0]) < 1e-3 for real in runs])
        ax.plot(*tried[converged].T, "o", label="a real run converges")
        ax.plot(*tried[~converged].T, "x", label="a real run diverges")
        beside("share of real runs as the formula says", np.mean(converged == is_stable(*tried.T[::-1], 1)), 1)

        labels = {"xlabel": "momentum β", "ylabel": "step size × curvature, sλ"}
        caption(ax, f"Where is {kind.__name__} stable?", formulas.text("stability"), **labels)
    return figure


if __name__ == "__main__":
    present(run)
