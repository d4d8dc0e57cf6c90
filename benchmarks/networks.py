"""Advice on networks, judged as its user would: by training with it afterwards, in plain torch and with new seeds."""

import copy
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import ctrl_momentum as cm
from benchmarks.timing import header, row, span, timed

STEPS, BATCH, SEEDS = 300, 64, (101, 102, 103, 104, 105)
LOSS = nn.CrossEntropyLoss()
_images, _labels = load_digits(return_X_y=True)
_order = np.random.default_rng(7).permutation(len(_labels))
INPUTS, TARGETS = torch.tensor(_images[_order] / 16, dtype=torch.float32), torch.tensor(_labels[_order])
TRAINING, TEST = TensorDataset(INPUTS[:1350], TARGETS[:1350]), (INPUTS[1350:], TARGETS[1350:])


class Attention(nn.Module):
    """Each row of the image is a token."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.place = nn.Linear(8, 24), nn.Parameter(0.1 * torch.randn(8, 24))
        self.block = nn.TransformerEncoderLayer(24, 4, 48, dropout=0.0, batch_first=True)
        self.head = nn.Linear(24, 10)

    def forward(self, images: Any) -> Any:
        return self.head(self.block(self.embed(images.view(-1, 8, 8)) + self.place).mean(dim=1))


def convolutional() -> nn.Module:
    layers = [nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU()]
    return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *layers, nn.Flatten(), nn.Linear(128, 10))


MODELS: dict[str, Callable[[], nn.Module]] = {
    "MLP": lambda: nn.Sequential(nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, 24), nn.ReLU(), nn.Linear(24, 10)),
    "CNN with BatchNorm": convolutional,
    "attention": Attention,
}
#: How to build each optimizer, and a step that is too low, a good one and one that is too high.
OPTIMIZERS: dict[str, tuple[Callable[[Any, float], Any], tuple[float, ...]]] = {
    "SGD": (lambda model, lr: torch.optim.SGD(model.parameters(), lr, momentum=0.9), (0.002, 0.06, 1.5)),
    "AdamW": (lambda model, lr: torch.optim.AdamW(model.parameters(), lr), (0.0002, 0.008, 0.4)),
}


def loader() -> DataLoader:
    return DataLoader(TRAINING, BATCH, shuffle=True, drop_last=True)


def train(model: nn.Module, optimizer: Any, steps: int, after_step: Callable[[], Any] | None = None) -> list[float]:
    losses: list[float] = []
    while True:
        for inputs, targets in loader():
            optimizer.zero_grad()
            loss = LOSS(model(inputs), targets)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            if after_step:
                after_step()
            if len(losses) == steps:
                return losses


def test_losses(build: Callable[[], nn.Module], optimizer_for: Callable[[Any], Any]) -> np.ndarray:
    """The test loss after training, for each new seed. A run that overflows counts as 10."""
    losses = []
    for seed in SEEDS:
        torch.manual_seed(seed)
        model = build()
        train(model, optimizer_for(model), STEPS)
        with torch.no_grad():
            losses.append(LOSS(model.eval()(TEST[0]), TEST[1]).item())
    return np.fmin(losses, 10.0)


def range_test(model: nn.Module, make: Callable[[Any, float], Any]) -> dict[str, float]:
    """Smith's test: raise the rate from 1e-6 to 10 in 150 steps. Both usual readings of its smoothed loss."""
    model, rates = copy.deepcopy(model), np.geomspace(1e-6, 10, 150)
    optimizer = make(model, rates[0])
    losses = train(model, optimizer, 150, torch.optim.lr_scheduler.ExponentialLR(optimizer, rates[1] / rates[0]).step)
    smooth = np.convolve(np.fmin(losses, 100.0), np.ones(7) / 7, "valid")
    rates, lowest = rates[3:-3], int(np.argmin(smooth))
    steepest = int(np.argmin(np.gradient(smooth)[: lowest + 1]))
    return {"steepest": float(rates[steepest]), "a tenth of the lowest": float(rates[lowest] / 10)}


def is_worse(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the first's losses are higher by over two standard errors, on a log scale."""
    first, second = np.log(first), np.log(second)
    error = np.sqrt((first.var(ddof=1) + second.var(ddof=1)) / len(first))
    return bool(first.mean() - second.mean() > 2 * error)


def advise(model: nn.Module, optimizer: Any) -> Any:
    advice = cm.diagnose(optimizer, cm.TorchProblem(model, LOSS, loader()), progress=lambda *_: None)
    assert advice.explanation
    return advice


def cases(build: Callable[[], nn.Module], make: Callable[[Any, float], Any], steps: tuple[float, ...]) -> Any:
    torch.manual_seed(0)
    model = build()
    readings = [test_losses(build, lambda m, lr=lr: make(m, lr)) for lr in range_test(model, make).values()]
    ranged = min(readings, key=np.median)
    for lr in steps:
        trainings = [timed(lambda m=m: train(m, make(m, steps[1]), STEPS))[0] for m in (build(), build(), build())]
        seconds, advice = timed(lambda lr=lr: advise(model, make(model, lr)))
        own = test_losses(build, lambda m, lr=lr: make(m, lr))
        line = advice.frameworks.get("torch")
        advised = test_losses(build, lambda m, line=line: eval(line, {"torch": torch, "model": m})) if line else own
        yield lr, advice, own, advised, ranged, seconds, seconds / statistics.median(trainings)


def main() -> None:
    torch.set_num_threads(1)
    advise(model := MODELS["MLP"](), OPTIMIZERS["SGD"][0](model, 0.1))
    header("Model", "Optimizer", "Step", "Verdict", "Advice", "Test loss: yours", "advised", "range test", "Cost")
    harmed, matched, costs = 0, 0, []
    for model_name, build in MODELS.items():
        for name, (make, steps) in OPTIMIZERS.items():
            for lr, advice, own, advised, ranged, seconds, cost in cases(build, make, steps):
                harmed += is_worse(advised, own)
                matched += not is_worse(advised, ranged)
                costs.append(cost)
                step = f"{advice.trial.step_size:g}" if advice.trial else "keep"
                medians = (f"{np.median(losses):.3g}" for losses in (own, advised, ranged))
                row(model_name, name, f"{lr:g}", advice.verdict, step, *medians, f"{span(seconds)}, {cost:.1f}×")
    print(
        f"\nThe advice is worse than the user's setting in {harmed} of {len(costs)}, and matches or beats the range "
        f"test in {matched}. It costs {min(costs):.1f} to {max(costs):.1f} trainings."
    )
