from matplotlib.figure import Figure
from stage import beside, caption, panels, present

import ctrl_momentum as cm


def run() -> Figure:
    """The same arguments give different runs in PyTorch and Keras once the learning rate changes."""
    bowl, drop = cm.Quadratic([1]), cm.step_decay(0.1, every=8)
    figure, (schedule, decay) = panels(2)
    for kind, second in ((cm.TorchSGD, 0.882), (cm.KerasSGD, 0.801)):
        first_steps = cm.simulate(kind(0.1, 0.9), bowl, steps=2, schedule=[0.1, 0.01])
        beside(f"x₂ in {kind.__name__}, lr 0.1 then 0.01", first_steps.final[0], second)
        schedule.plot(cm.simulate(kind(0.1, 0.9), bowl, steps=40, schedule=drop).x, ".-", label=kind.__name__)
    caption(schedule, "What if the learning rate drops tenfold every 8 steps?", xlabel="step", ylabel="x")
    for kind, penalty in ((cm.TorchSGD, 0.5), (cm.KerasSGD, 0.05)):
        found = cm.simulate(kind(0.1, 0.9, weight_decay=0.5), cm.LeastSquares([[1]], [1]), steps=400)
        beside(f"fixed point of {kind.__name__} with weight decay 0.5", found.final[0], 1 / (1 + penalty))
        decay.plot(found.x[:120], label=kind.__name__)
    caption(decay, "Where does weight decay move a minimiser at 1?", xlabel="step", ylabel="x")
    return figure


if __name__ == "__main__":
    present(run)
