import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, own_colours, present

import ctrl_momentum as cm
from ctrl_momentum.plots.canvas import grown


def run(s: float = 0.02, beta: float = 0.8) -> Figure:
    """Momentum is a position loop round a velocity loop, exactly, even on Rosenbrock's function."""
    loops, gentle = cm.cascade(cm.Nesterov(s, beta)), cm.Nesterov(5e-4, beta)
    beside("position gain", loops.position_gain, s / (1 - beta))
    beside("velocity gain", loops.velocity_gain, 1 - beta)
    beside("integral gain of the same method as a PID", cm.pid_gains(loops.method).ki, s / (1 - beta))
    positions = cm.cascade(gentle).run(cm.Rosenbrock(), steps=100)["position"][:-1]
    gap = np.abs(positions - cm.simulate(gentle, cm.Rosenbrock(), steps=100).query).max()
    beside("largest gap between the cascade and the real run", gap, 0, 1e-10)
    with own_colours():
        figure, axes = plt.subplot_mosaic("dd;vp", figsize=grown((11.5, 8.4)), layout="constrained")
    loops.plot(axes["d"])
    signals = loops.step_signals(60)
    axes["v"].plot(signals["command"], "--", label="commanded, r")
    axes["v"].plot(signals["velocity"], label="actual, v")
    caption(axes["v"], "Does the inner loop follow its command?", xlabel="step", ylabel="velocity (per step)")
    cm.simulate(loops.method, cm.Quadratic([1]), x0=[-1], steps=60).plot(axes["p"], kind="pid")
    return figure


if __name__ == "__main__":
    present(run)
