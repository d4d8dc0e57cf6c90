import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm


def run(m: float = 0.01) -> Figure:
    """Each tuning of the family attains its rate on a quadratic with κ = 100."""
    root, problem = (1 / m) ** 0.5, cm.Quadratic(np.linspace(m, 1, 30))
    tunings = {
        "gradient-descent": (1 - m) / (1 + m),
        "nesterov-standard": 1 - 1 / root,
        "nesterov": 1 - 2 / (3 / m + 1) ** 0.5,
        "triple-momentum": 1 - 1 / root,
        "heavy-ball": (root - 1) / (root + 1),
    }
    figure, (linear, others) = panels(2)
    for name, theory in tunings.items():
        found = cm.compare(cm.METHODS[name](m, 1), problem, steps=150)
        beside(f"observed rate of {name}", found.observed_rate, theory, 1e-5)
        found.run.plot(linear, kind="error", label=name)
    for name in ("chebyshev", "restarted-nesterov", "quasi-hyperbolic", "pid", "aggregated-momentum"):
        cm.simulate(cm.METHODS[name](m, 1), problem, steps=150).plot(others, kind="error", label=name)
    cm.simulate(cm.Adam(0.05), problem, steps=150).plot(others, kind="error", label="adam")
    caption(linear, "How fast is each classical tuning?", "a quadratic with κ = 100", ylim=(1e-13, 20))
    caption(others, "How fast are the other methods?", "the same quadratic", ylim=(1e-13, 20))
    return figure


if __name__ == "__main__":
    present(run)
