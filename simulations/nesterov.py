import numpy as np
from matplotlib.figure import Figure
from stage import beside, panels, present

import ctrl_momentum as cm


def run(s: float = 0.5, beta: float = 0.9) -> Figure:
    """Nesterov's look-ahead adds a zero, which is phase lead: more phase margin, less gain margin."""
    heavy, ahead = (cm.feedback_loop(kind(s, beta)) for kind in (cm.HeavyBall, cm.Nesterov))
    beside("Nesterov's zero", ahead.zeros[0].real, beta / (1 + beta))
    beside("Nesterov's rate", ahead.rate, (beta * (1 - s)) ** 0.5)
    beside("Nesterov's gain margin", ahead.margins.gain, 2 * (1 + beta) / (1 + 2 * beta) / s)
    print(f"The phase margin rises from {heavy.margins.phase:.1f}° to {ahead.margins.phase:.1f}°.")
    figure, (locus, bode, step) = panels(3, width=5.4, height=5.2)
    cm.pole_map([heavy.method, ahead.method], curvature=np.linspace(0.005, 2.6, 120)).plot(locus)
    for loop in (heavy, ahead):
        loop.frequency_response().plot(bode)
        loop.step_response(60).plot(step)
    return figure


if __name__ == "__main__":
    present(run)
