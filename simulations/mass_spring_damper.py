from matplotlib.figure import Figure
from stage import beside, panels, present

import ctrl_momentum as cm


def run(s: float = 0.1, beta: float = 0.9) -> Figure:
    """Heavy ball is a mass on a spring, with a damper. Nesterov's look-ahead moves βsλ into the damper."""
    ball, ahead = (cm.continuous(kind(s, beta), curvature=1.0) for kind in (cm.HeavyBall, cm.Nesterov))
    beside("heavy ball's mass", ball.mass, (1 + beta) / 2)
    beside("heavy ball's damper", ball.damping, 1 - beta)
    beside("heavy ball's spring", ball.stiffness, s)
    beside("Nesterov's damper", ahead.damping, 1 - beta + beta * s)
    beside("damping ratio of the rule, and of its oscillator", ball.loop.damping[0], ball.damping_ratio, 0.01)
    for step in (10 * s, s, s / 10):
        gap = cm.continuous(cm.HeavyBall(step, beta)).response().gap
        print(f"At step size {step:<5g} the real run stays within {gap:.2g} of the oscillator.")
    figure, ax = panels(width=8, height=7)
    ball.plot(ax)
    return figure


if __name__ == "__main__":
    present(run)
