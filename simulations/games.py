from matplotlib.figure import Figure
from stage import beside, panels, present

import ctrl_momentum as cm


def run(step: float = 0.5) -> Figure:
    """A game's eigenvalues have phase. Momentum adds lag and fails; negative momentum and extragradient add lead."""
    game, h = cm.Game([[0.3, 1], [-1, 0.3]]), step * (0.3 + 1j)
    theory = {
        cm.HeavyBall(step, 0.5): 1.259654,
        cm.HeavyBall(step, -0.3): 0.924635,
        cm.Extragradient(step): abs(1 - h + h**2),
    }
    figure, axes = panels(3, width=5.2)
    for ax, (method, rate) in zip(axes, theory.items(), strict=True):
        beside(f"observed rate of {method}", cm.compare(method, game).observed_rate, rate)
        cm.complex_region(method, game).plot(ax)
    return figure


if __name__ == "__main__":
    present(run)
