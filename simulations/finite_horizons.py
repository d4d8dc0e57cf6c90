import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm

STEPS = 10


def run() -> Figure:
    """With m = 0 there is no rate, but there is a worst case. For descent, a real run on Huber's loss attains it."""
    figure, (left, right) = panels(2)
    descent = cm.worst_case(cm.GradientDescent(1.0), m=0, L=1, steps=STEPS)
    descent.plot(left)
    cm.worst_case(cm.HeavyBall(1.0, 0.9), m=0, L=1, steps=STEPS).plot(left)
    cm.worst_case(cm.FISTA(1.0), m=0, L=1, steps=STEPS).plot(left)

    knees = np.geomspace(1 / 21**2, 1, 81)
    finals = np.array([final_value(knee) for knee in knees])
    right.semilogx(knees, finals, label="real runs from x = 1")
    right.axhline(descent.value, color="black", ls="--", label="worst of all smooth convex functions")
    right.set(xlabel="where Huber's loss turns into a line", ylabel=f"f(x) − f* after {STEPS} steps")
    caption(right, "Which function is the worst for descent?")
    beside("worst case of descent, 1/(4N + 2)", descent.value, 1 / (4 * STEPS + 2))
    beside("worst real run on Huber's loss", finals.max(), descent.value)
    return figure


def final_value(knee: float) -> float:
    huber = cm.Objective(lambda x: np.clip(x, -knee, knee), minimizer=[0.0])
    x = abs(cm.simulate(cm.GradientDescent(1.0), huber, x0=[1.0], steps=STEPS).x[-1, 0])
    return x**2 / 2 if x < knee else knee * (x - knee / 2)


if __name__ == "__main__":
    present(run)
