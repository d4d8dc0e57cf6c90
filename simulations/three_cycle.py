import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm


def run() -> Figure:
    """Polyak's tuning has perfect poles, and cycles for ever on a simple convex function."""
    polyak = cm.HeavyBall.optimal(m=1, L=25)
    found = cm.compare(polyak, cm.CycleTrap(), x0=[3.3], steps=300)
    for point, theory in zip(np.sort(found.actual[-3:, 0]), (-2208, 792, 2592), strict=True):
        beside("a point of the cycle", point, theory / 1225)
    print(found.reason)
    figure, (time, plane) = panels(2)
    time.plot(found.actual[:40], ".-", label="real run")
    time.plot(found.predicted[:40], "--", label="linear model")
    caption(time, "Does heavy ball converge on this convex function?", xlabel="step", ylabel="x")
    cm.certify(polyak, m=1, L=25).plot(plane)
    return figure


if __name__ == "__main__":
    present(run)
