import numpy as np
from matplotlib.figure import Figure
from stage import beside, panels, present

import ctrl_momentum as cm


def run() -> Figure:
    """Frozen margins describe a slow schedule. One that pumps like a child on a swing diverges despite them."""
    figure, (slow, poles, pumped) = panels(3, height=5.2)
    one_cycle = {"lr": cm.one_cycle(3.0, 300), "momentum": cm.one_cycle(0.85, 300, start=0.95, end=0.95)}
    trained = cm.gain_schedule(cm.TorchSGD(3.0, momentum=0.9), cm.Quadratic([0.01, 0.1, 1]), one_cycle)
    beside("least gain margin of one cycle, 2(1 + β)/h", trained.frozen.least_gain_margin, 2 * 1.85 / 3)
    trained.plot(slow)
    trained.plot(poles, kind="poles")

    # The step size swings twice in each of the loop's own oscillations, which take 12 steps.
    steps = 0.26 * (1 + 0.8 * np.cos(2 * np.pi * np.arange(300) / 6))
    swing = cm.gain_schedule(cm.HeavyBall(0.26, beta=0.95), cm.Quadratic([1]), steps)
    print(swing.reason)
    beside("rate of every frozen loop, √β", swing.frozen.rate.max(), 0.95**0.5)
    beside("growth of the real run, by the product of its steps", swing.observed_growth, swing.final_growth)
    swing.plot(pumped)
    return figure


if __name__ == "__main__":
    present(run)
