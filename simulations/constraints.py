import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, dataset, panels, present

import ctrl_momentum as cm


def run() -> Figure:
    """A bound winds momentum up unless the real move is fed back; and a lasso is linear once its zeros are found."""
    figure, (windup, convergence) = panels(2)
    box = cm.Composite(cm.Quadratic([1.0]), cm.Box(-1, 1))
    for label, cured, updates in (("clamped", False, 11), ("with anti-windup", True, 1)):
        method = cm.ProjectedMomentum(0.01, 0.9, anti_windup=cured)
        x = cm.simulate(method, box, x0=[0.0], steps=280, drift=lambda k: 3.0 * (k < 200)).x.ravel()
        beside(f"updates to leave the bound, {label}", np.argmax(x[201:] < 1) + 1, updates)
        windup.plot(x, label=label)
    windup.axvline(200, color="grey", ls=":", label="the minimiser drops from 3 to 0")
    windup.grid(alpha=0.3)
    caption(windup, "How soon does it leave the bound?", xlim=(185, 280), xlabel="step", ylabel="iterate")

    lasso = cm.Composite(cm.LeastSquares(*dataset("diabetes")), cm.L1(1.0))
    comparison = cm.compare(cm.ProximalGradient(0.2), lasso)
    beside("observed rate on the lasso", comparison.observed_rate, 1 - 0.2 * lasso.spectrum().least)
    comparison.plot(convergence)
    return figure


if __name__ == "__main__":
    present(run)
