import numpy as np
from matplotlib.figure import Figure
from stage import beside, caption, dataset, panels, present

import ctrl_momentum as cm


def run(step: float = 0.005) -> Figure:
    """SGD is gradient descent on a noisy gradient: it stalls at a floor that larger batches lower."""
    X, y = dataset("diabetes")
    problem, method = cm.LeastSquares(X[:, [2, 3, 8]], y - y.mean()), cm.GradientDescent(step)
    figure, ax = panels(width=7)
    for size, label in ((1, "single samples"), (32, "batches of 32"), (None, "full batch")):
        found = cm.simulate(method, problem, steps=60_000 if size else 3000, batch_size=size, seed=0)
        (line,) = ax.semilogy(found.errors[:3000], label=label)
        if size:
            floor = cm.noise_model(method, problem, size).floor
            beside(f"mean squared distance with {label}", np.mean(found.errors[4000:] ** 2), floor, 0.25)
            ax.axhline(floor**0.5, color=line.get_color(), ls="--", lw=1)
    ax.plot([], [], "--", color="grey", lw=1, label="predicted root mean square")
    caption(ax, "Where does SGD stop improving?", xlabel="step", ylabel="distance to the minimiser", ylim=(0.02, 60))
    return figure


if __name__ == "__main__":
    present(run)
