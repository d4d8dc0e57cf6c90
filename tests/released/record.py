"""The calls that wrote the files in this folder. Run with version 0.1.0 on the path, they write them again."""

import sys
from dataclasses import dataclass
from pathlib import Path

import ctrl_momentum as cm


@dataclass(frozen=True)
class Optimistic(cm.Method):
    step_size: float
    states = ("x", "previous")

    def update(self, state, gradient):
        x, previous = state
        g = gradient(x)
        return x - self.step_size * (2 * g - previous), g


BOWL = cm.Quadratic([1.0, 4.0])
RUN = {"x0": [1.0, 1.0], "steps": 20}
SWEEPS = {
    "rate-delay": lambda: cm.sweep(cm.HeavyBall, BOWL, step_size=[0.05, 0.2, 0.9], beta=[0, 0.5], delay=[0, 1]),
    "gain-margin": lambda: cm.sweep(
        cm.Nesterov, cm.Spectrum.between(1, 4), "gain_margin", step_size=[0.05, 0.2], beta=[0.3, 0.9]
    ),
    "error-noise": lambda: cm.sweep(
        cm.HeavyBall, BOWL, "final_error", step_size=[0.05, 0.2], beta=0.5, noise=[0, 0.1], delay=[0, 1], seed=3, **RUN
    ),
    "steps": lambda: cm.sweep(
        cm.GradientDescent, BOWL, "steps_to_tolerance", step_size=[0.25, 0.4, 0.9], x0=[1.0, 1.0], tol=1e-3
    ),
    "own-rule": lambda: cm.sweep(Optimistic, BOWL, "final_error", step_size=[0.05, 0.1], **RUN),
    "cyclic": lambda: cm.sweep(cm.CyclicHeavyBall, BOWL, step_size=0.3, pattern=(1.0, 0.25), beta=[0, 0.2, 0.5]),
    "adam": lambda: cm.sweep(cm.Adam, BOWL, "final_error", lr=[0.01, 0.1], **RUN),
}
CERTIFICATES = {
    "descent": lambda: cm.certify(cm.GradientDescent(0.1), 1, 10),
    "triple-momentum": lambda: cm.certify(cm.TripleMomentum.optimal(1, 100), 1, 100),
    "nesterov": lambda: cm.certify(cm.Nesterov(0.1, 0.5), 1, 10),
    "torch-dampening": lambda: cm.certify(cm.TorchSGD(0.1, momentum=0.5, dampening=0.3), 1, 10),
    "torch-no-momentum": lambda: cm.certify(cm.TorchSGD(0.1), 1, 10),
    "delay": lambda: cm.certify(cm.HeavyBall(0.02, 0.2), 1, 10, delay=2),
    "sector": lambda: cm.certify(cm.HeavyBall(0.05, 0.2), 1, 10, function_class="sector"),
    "own-rule": lambda: cm.certify(Optimistic(0.04), 1, 10),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, sweep in SWEEPS.items():
        sweep().save(folder / f"sweep-{name}.npz")
    for name, certify in CERTIFICATES.items():
        certify().save(folder / f"certificate-{name}.json")
