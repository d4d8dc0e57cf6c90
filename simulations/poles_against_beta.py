import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm


def run(h: float = 0.1) -> Figure:
    """As β grows, the two poles meet at critical damping, then follow an arc with modulus √β."""
    found = cm.pole_map(cm.HeavyBall, curvature=1.0, step_size=h, beta=np.linspace(0, 0.99, 100))
    beside("β at critical damping", found.critical_values[0], (1 - h**0.5) ** 2)
    beside("modulus of the poles at β = 0.9", found.rates[90], 0.9**0.5)
    figure, (plane, near, rate) = panels(3, width=5.4, height=5.2)
    cm.pole_map(cm.HeavyBall, curvature=[0.1, 1.0, 5.0], step_size=h, beta=found.values).plot(plane)
    found.plot(near, zoom="critical")
    rate.plot(found.values, found.rates, label="local rate, from the poles")
    runs = [cm.simulate(cm.HeavyBall(h, beta), cm.Quadratic([1])) for beta in found.values[::7]]
    rate.plot(found.values[::7], [cm.estimate_rate(each.x) for each in runs], "o", label="observed in real runs")
    caption(rate, "Which β is fastest?", xlabel="momentum β", ylabel="rate (factor per step)")
    rate.grid(alpha=0.3)
    return figure


if __name__ == "__main__":
    present(run)
