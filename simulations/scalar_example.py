from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm


def run() -> Figure:
    """On a well-conditioned problem, f = x²/2, momentum slows the run down."""
    figure, ax = panels()
    for method, theory, within in (
        (cm.HeavyBall(0.1, 0.9), 0.0186936666, 1e-8),
        (cm.GradientDescent(0.1), 5 * 0.9**100, 1e-8),
    ):
        found = cm.simulate(method, cm.Quadratic([1]), x0=[5], steps=100)
        beside(f"x after 100 steps of {type(method).__name__}", found.final[0], theory, within)
        ax.plot(found.x, label=str(method))
    caption(ax, "Does momentum help on f = x²/2?", xlabel="step", ylabel="x")
    ax.grid(alpha=0.3)
    return figure


if __name__ == "__main__":
    present(run)
