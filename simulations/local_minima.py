import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm


def run() -> Figure:
    """Momentum may coast over a barrier, in either direction. It does not seek the better well."""
    deep, _, shallow = np.sort(np.roots([4, 0, -4, 0.3]).real)
    figure, axes = panels(3, width=4.2, height=3.8)
    for ax, (start, end) in zip(axes, ((1.8, deep), (1.2, shallow), (-1.8, shallow)), strict=True):
        found = cm.simulate(cm.HeavyBall(0.01, 0.9), cm.DoubleWell(tilt=0.3), x0=[start], steps=600)
        beside(f"end of the run from {start}", found.final[0], end)
        found.plot(ax, label=f"ends at {found.final[0]:.3f}".replace("-", "−"))
        caption(ax, f"Which well does it reach from {start}?".replace("-", "−"))
    return figure


if __name__ == "__main__":
    present(run)
