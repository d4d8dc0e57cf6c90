"""`identify`: its time, and its models against closed loops that the frameworks step themselves."""

import functools

import numpy as np
import optax
import torch

import ctrl_momentum as cm
from benchmarks.timing import header, row, span, timed
from tests.real_loops import mean_step_response, optax_stepper, predicted_step_response, torch_stepper

LR, PAIRS, STEPS = 1e-3, 8000, 600
TORCH = {
    "SGD with momentum": functools.partial(torch.optim.SGD, lr=LR, momentum=0.9),
    "Adam with amsgrad": functools.partial(torch.optim.Adam, lr=LR, amsgrad=True),
    **{
        name: functools.partial(getattr(torch.optim, name), lr=LR)
        for name in ("Adam", "AdamW", "NAdam", "RAdam", "Adamax", "Adadelta", "Adagrad", "RMSprop")
    },
}
OPTAX = {
    "Lion": optax.lion(LR),
    "signSGD": optax.sign_sgd(LR),
    "Adan": optax.adan(LR),
    "AdaBelief": optax.adabelief(LR),
    "AdEMAMix": optax.contrib.ademamix(LR),
}
#: The gradient just after the minimiser's step, over the noise. Lion filters its noise to an eighth.
SIGNALS = {"Lion": 0.02}


def _models() -> None:
    header("Optimizer", "`identify`", "Its own fit", "Gap to an independent loop", "At 0.7 of that curvature")
    cases = {name: (build([torch.zeros(1)]), functools.partial(torch_stepper, build)) for name, build in TORCH.items()}
    cases |= {name: (made, functools.partial(optax_stepper, made)) for name, made in OPTAX.items()}
    for name, (optimizer, stepper) in cases.items():
        seconds, model = timed(functools.partial(cm.identify, optimizer))
        gaps = []
        for curvature in (model.curvature, 0.7 * model.curvature):
            real = mean_step_response(stepper, model, curvature, SIGNALS.get(name, 0.1), STEPS, PAIRS)
            gaps.append(f"{100 * np.abs(real - predicted_step_response(model, curvature, STEPS)).max():.1f} %")
        row(name, span(seconds), f"{model.fit:.3f}", *gaps)


def _steps() -> None:
    header("A step on 10 unknowns", "As a black box", "In a plain loop of the framework")
    bowl, steps = cm.Quadratic(np.linspace(0.1, 1, 10)), 2000
    for name, method, step in (
        ("torch's NAdam", cm.from_torch(TORCH["NAdam"]([torch.zeros(1)])), torch_stepper(TORCH["NAdam"], 10)),
        ("optax's Lion", cm.from_optax(OPTAX["Lion"]), optax_stepper(OPTAX["Lion"], 10)),
    ):

        def plain_loop(step=step) -> None:
            x = np.zeros(10)
            for _ in range(steps):
                x = step(bowl.gradient(x + 1))

        runs = (functools.partial(cm.simulate, method, bowl, steps=steps), plain_loop)
        row(name, *(span(min(timed(run)[0] for _ in range(3)) / steps) for run in runs))


def main() -> None:
    torch.set_num_threads(1)
    first, _ = timed(lambda: cm.identify(cm.Adam()))
    print(f"The first call, which imports python-control and SciPy, takes {span(first)}.\n")
    _models()
    print()
    _steps()
