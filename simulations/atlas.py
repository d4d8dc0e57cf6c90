import math
import sys
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from stage import beside, present

import ctrl_momentum as cm
from ctrl_momentum.plots.canvas import BLUE, RED, grown
from ctrl_momentum.plots.ticks import plain_log_ticks

LR = 1e-3


def optimizers() -> dict[str, Any]:
    """Each has its library's default settings, but for the learning rate and those named here."""
    try:
        import optax
        import torch
    except ImportError:
        sys.exit('This script needs PyTorch and optax: pip install ".[torch,optax]"')
    weights, optim = [torch.zeros(1, requires_grad=True)], torch.optim
    adaptive = ("RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "RAdam", "NAdam")
    return {
        "SGD": optim.SGD(weights, LR),
        "SGD, momentum": optim.SGD(weights, LR, momentum=0.9),
        "SGD, Nesterov": optim.SGD(weights, LR, momentum=0.9, nesterov=True),
        **{name: getattr(optim, name)(weights, LR) for name in adaptive},
        "signSGD": optax.sign_sgd(LR),
        "Lion": optax.lion(LR, weight_decay=0.0),
        "Adan": optax.adan(LR),
        "AdEMAMix": optax.contrib.ademamix(LR),
        "Schedule-free AdamW": optax.contrib.schedule_free_adamw(LR),
        "Lookahead on Adam": optax.lookahead(optax.adam(LR), sync_period=5, slow_step_size=0.5),
    }


def listed(roots: np.ndarray) -> str:
    return ", ".join(f"{np.round(root, 4) + 0:g}" for root in roots) or "none"


def draw_bode(gain: Axes, name: str, model: cm.Identification) -> Axes:
    frequency = np.geomspace(1e-3, math.pi / model.period, 200)
    response, phase = model.response(frequency) / LR, gain.twinx()
    gain.semilogx(frequency, 20 * np.log10(np.abs(response)), color=BLUE)
    phase.semilogx(frequency, np.degrees(np.unwrap(np.angle(response))), "--", color=RED)
    gain.set(xlim=(1e-3, math.pi), ylim=(-100, 100), yticks=[-50, 0, 50])
    plain_log_ticks(gain.xaxis)
    phase.set(ylim=(-225, -45), yticks=[-180, -135, -90])
    name += f", every {model.period} steps" * (model.period > 1)
    gain.set_title(f"{name}\npoles {listed(model.poles)}\nzeros {listed(model.zeros)}", fontsize="small")
    gain.grid(alpha=0.3)
    return phase


def run() -> Figure:
    """Under gradient noise, each real optimizer acts as a small linear controller."""
    models = {name: cm.identify(optimizer, noise=1.0) for name, optimizer in optimizers().items()}
    print("| Optimizer | Poles | Zeros | kp | ki | kd | Fit | Drift |\n|---|---|---|---|---|---|---|---|")
    for name, model in models.items():
        gains = " | ".join(f"{gain / LR + 0:.3g}" for gain in model.pid.values())
        drift = f"{round(100 * model.drift):+d} %" if abs(model.drift) > 0.005 else ""
        print(f"| {name} | {listed(model.poles)} | {listed(model.zeros)} | {gains} | {model.fit:.3f} | {drift} |")
    for name, model in models.items():
        beside(f"fit of {name} to its real step response", model.fit, 1, within=0.03)
    beside("Adam's integral gain, lr/σ", models["Adam"].pid["ki"], LR, within=0.02)
    filtered_noise = math.sqrt(0.1**2 + 0.9**2 * 0.01 / 1.99)
    beside("Lion's, lr·√(2/π)/σ_c", models["Lion"].pid["ki"], LR * math.sqrt(2 / math.pi) / filtered_noise, 0.02)

    figure, axes = plt.subplots(4, 4, figsize=grown((13, 10)), sharex=True, sharey=True, layout="constrained")
    for place, (gain, (name, model)) in enumerate(zip(axes.flat, models.items(), strict=True)):
        phase = draw_bode(gain, name, model)
        if place % 4 == 3:
            phase.set_ylabel("phase (°), dashed", color=RED)
        else:
            phase.tick_params(labelright=False)
    for gain in axes[:, 0]:
        gain.set_ylabel("gain/lr (dB)", color=BLUE)
    figure.supxlabel("frequency (rad/step)")
    figure.suptitle("What kind of controller is each optimizer, under gradient noise of 1?")
    return figure


if __name__ == "__main__":
    present(run)
