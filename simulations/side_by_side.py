from matplotlib.figure import Figure
from stage import beside, panels, present

import ctrl_momentum as cm


def figure_of(comparison: cm.Comparison) -> Figure:
    figure, axes = panels(3, width=5.6, height=5.2)
    for ax, kind in zip(axes, ("poles", "bode", "step"), strict=True):
        comparison.plot(ax, kind=kind)
    return figure


def run() -> Figure:
    """Experiments on the real optimizer land on python-control's pole map, Bode plot and step response."""
    comparison = cm.compare(cm.HeavyBall(step_size=0.08, beta=0.8), cm.Quadratic([1.0]))
    for name, row in comparison.table.iterrows():
        beside(name.replace("_", " "), row.measured, row.predicted)
    return figure_of(comparison)


if __name__ == "__main__":
    present(run)
