import numpy as np
from matplotlib.figure import Figure
from stage import beside, panels, present

import ctrl_momentum as cm


def run(delay: int = 2) -> Figure:
    """With a known delay, runs that take turns keep most of momentum's speed. With none, gain margin costs speed."""
    problem = cm.Quadratic(np.linspace(0.01, 1, 25))
    demands = {"function_class": "quadratic", "gain_margin": 1, "delay": delay}
    best, descent = (cm.design(0.01, 1, family=family, **demands) for family in ("any", "gradient-descent"))
    beside("rate of the design", best.rate, (9 / 11) ** (1 / (delay + 1)))
    figure, (errors, front) = panels(2)
    for found, label in ((descent, "the best delayed descent"), (best, f"{delay + 1} interleaved runs")):
        actual = cm.simulate(found.method, problem, steps=3500, delay=delay)
        print(f"Steps until {label} is within 1e-8: {np.argmax(actual.errors < 1e-8 * actual.errors[0]):,}")
        actual.plot(errors, kind="error", label=label)
    cm.pareto_front(0.01, 1, "gain_margin", values=[1.25, 2, 4, 8], function_class="quadratic").plot(front)
    return figure


if __name__ == "__main__":
    present(run)
