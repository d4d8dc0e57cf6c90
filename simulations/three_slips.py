import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm


def run(b: float = 0.01) -> Figure:
    """Three slips that circulate with this lecture, each beside the right form."""
    valley, start, beta = cm.Quadratic([1, b]), [b, 1], cm.HeavyBall.optimal(b, 1).beta
    figure, (root, half, wells) = panels(3, width=4.6, height=4)

    wrong = cm.HeavyBall((2 / (1 + b)) ** 2, beta)
    beside("largest pole with s = (2/(1 + b))²", cm.local_rate(wrong, valley), 1.899307)
    cm.simulate(cm.HeavyBall.optimal(b, 1), valley, start, 40).plot(root, kind="error", label="right: (2/(1 + √b))²")
    cm.simulate(wrong, valley, start, 40).plot(root, kind="error", label="slip: (2/(1 + b))²")
    caption(root, "What if the square root is dropped?")

    right, slow = (cm.simulate(cm.GradientDescent(s / (1 + b)), valley, start, 60) for s in (2, 1))
    beside("speed with s = 1/(1 + b), over the right one's", np.log(slow.final[1]) / np.log(right.final[1]), 0.5, 0.01)
    right.plot(half, label="right: 2/(1 + b)")
    slow.plot(half, label="slip: 1/(1 + b)")
    caption(half, "What if the descent step is halved?")

    well = cm.DoubleWell(tilt=0.3)
    rest = np.roots([4, 0, -4, 0.3]).real.max()
    stays, leaves = (cm.simulate(cm.HeavyBall(0.01, 0.9), well, [x0], 600) for x0 in (rest, -1.8))
    beside("end of a run at rest in the worse well", stays.final[0], rest)
    beside("end of a run from the better well's side", leaves.final[0], rest)
    leaves.plot(wells, label="coasts into the worse well")
    caption(wells, "Does momentum escape local minima?")
    return figure


if __name__ == "__main__":
    present(run)
