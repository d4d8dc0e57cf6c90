import control
import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm


def run(s: float = 0.1, beta: float = 0.8, curvature: float = 2.0) -> Figure:
    """Momentum is the linear system [x; z]⁺ = R·[x; z], and python-control reproduces the real run."""
    method = cm.HeavyBall(s, beta)
    system = cm.state_space(method, curvature)
    print("R =", system.A.round(6).tolist())
    x, z = control.initial_response(system, np.arange(51), [1, curvature], squeeze=True).outputs
    actual = cm.simulate(method, cm.Quadratic([curvature]), x0=[1], steps=50).x[:, 0]
    beside("determinant of R", np.linalg.det(system.A), beta)
    beside("trace of R", np.trace(system.A), 1 + beta - s * curvature)
    beside("largest gap between the model and the real run", np.abs(x - actual).max(), 0, 1e-12)
    figure, (time, phase) = panels(2)
    time.plot(x, label="x, from R")
    time.plot(s * z, label="s·z, from R")
    time.plot(actual, "k.", label="x, real run")
    caption(time, "Does R reproduce the run?", xlabel="step", ylabel="state")
    phase.plot(x, z, ".-", label="the state, from R")
    phase.plot(x[0], z[0], "ko", mfc="white", label="start")
    caption(phase, "How does the state spiral in?", xlabel="position x", ylabel="gathered gradient z")
    return figure


if __name__ == "__main__":
    present(run)
