import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm


def run() -> Figure:
    """A stale gradient costs phase, and momentum has little of it to spare."""
    figure, (limits, poles) = panels(2)
    for beta in (0.0, 0.5, 0.9):
        cm.step_limits(cm.HeavyBall(1, beta), [1.0], delay=range(11)).plot(limits, label=f"β = {beta}")
    caption(limits, "How does the largest stable step depend on the delay?", "HeavyBall, λ = 1")
    for delay in (1, 5):
        limit = cm.max_step_size(cm.GradientDescent(1), [1.0], delay)
        beside(f"largest stable step of descent, delay {delay}", limit, 2 * np.sin(np.pi / (4 * delay + 2)))
    cm.pole_map(cm.GradientDescent, delay=5, step_size=np.linspace(0.005, 0.4, 50)).plot(poles)
    return figure


if __name__ == "__main__":
    present(run)
