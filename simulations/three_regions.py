import numpy as np
from matplotlib.figure import Figure
from stage import beside, panels, present

import ctrl_momentum as cm


def run(kappa: float = 25, points: int = 32) -> Figure:
    """Heavy ball's settings are proved, cycling or unstable. For a sector, the proof is the circle criterion."""
    steps, betas = np.linspace(0.05, 3.95, points), np.linspace(0, 0.97, points)
    found = cm.certificate_map(cm.HeavyBall, 1 / kappa, 1, step_size=steps, beta=betas)
    u, c = 1 / kappa, np.cos(2 * np.pi / np.arange(3, 200))[:, None, None]
    h = u * steps[:, None]
    cycles = (
        h**2 - 2 * (betas - c + u * (1 - betas * c)) * h + 2 * u * (1 - c) * (1 + betas**2 - 2 * betas * c) <= 0
    ).any(0)
    beside("share of the closed-form cycling region found", np.mean(found.status[cycles] == "counterexample"), 1)
    figure, (regions, circle) = panels(2)
    found.plot(regions)
    cm.certify(cm.HeavyBall(0.6, 0.4), 1 / 5, 1, function_class="sector").plot(circle)
    return figure


if __name__ == "__main__":
    present(run)
