import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm


def run() -> Figure:
    """The proved worst case against κ. Polyak's tuning is the fastest on quadratics, and soon has none."""
    kappas, figure, ax = np.geomspace(1.5, 1000, 30), *panels(width=7)
    for name in ("gradient-descent", "nesterov-standard", "triple-momentum", "heavy-ball"):
        rates = np.array([cm.certify(cm.METHODS[name](1, k), 1, k).rate or np.nan for k in kappas])
        ax.loglog(kappas, np.log(0.1) / np.log(rates), ".-", label=name)
    quadratic = np.log([cm.best_quadratic_rate(1, k) for k in kappas])
    ax.loglog(kappas, np.log(0.1) / quadratic, "k:", label="heavy-ball, on quadratics only")
    caption(
        ax, "What can be proved for each method?", xlabel="condition number κ", ylabel="steps for each tenfold fall"
    )
    beside(
        "proved rate of triple momentum, κ = 100", cm.certify(cm.TripleMomentum.optimal(1, 100), 1, 100).rate, 0.9, 1e-5
    )
    return figure


if __name__ == "__main__":
    present(run)
