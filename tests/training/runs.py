"""Small networks on scikit-learn's digits, a plain training loop, and real runs of known fate."""

import itertools

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.optim import SGD, AdamW, lr_scheduler
from torch.utils.data import DataLoader, TensorDataset

LOSS = nn.CrossEntropyLoss()
_images, _labels = load_digits(return_X_y=True)
_order = np.random.default_rng(3).permutation(len(_labels))
INPUTS, TARGETS = torch.tensor(_images[_order] / 16).float(), torch.tensor(_labels[_order])
ROWS = 1280


def mlp(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(64, 24), nn.ReLU(), nn.Linear(24, 10))


def loader(size=64, shuffle=True, **options):
    return DataLoader(TensorDataset(INPUTS[:ROWS], TARGETS[:ROWS]), size, shuffle=shuffle, **options)


def quick_batches(size=64, shuffle=True):
    while True:
        for rows in (torch.randperm(ROWS) if shuffle else torch.arange(ROWS)).split(size):
            yield INPUTS[rows], TARGETS[rows]


def train(model, optimizer, steps=300, batches=None, scheduler=None, loss=LOSS):
    losses = []
    for inputs, targets in itertools.islice(batches or quick_batches(), steps):
        optimizer.zero_grad()
        value = loss(model(inputs), targets)
        value.backward()
        optimizer.step()
        losses.append(value.item())
        if scheduler:
            scheduler.step()
    return np.array(losses)


def accuracy(model):
    with torch.no_grad():
        return (model(INPUTS[ROWS:]).argmax(dim=1) == TARGETS[ROWS:]).float().mean().item()


def squared_error(scores, targets):
    return nn.functional.mse_loss(scores, torch.eye(10)[targets])


def kick(factor, steps):
    return lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda k: factor if 300 <= k < 300 + steps else 1)


def sgd(lr, momentum=0.9):
    return lambda model: SGD(model.parameters(), lr, momentum)


def adamw(lr):
    return lambda model: AdamW(model.parameters(), lr)


#: By kind: the optimizer, the batch size, and the scheduler and the loss where they are not the usual.
RECIPES = {
    "healthy": [
        *((sgd(lr), size) for lr, size in ((0.003, 64), (0.02, 8), (0.05, 64), (0.2, 128), (0.5, ROWS))),
        *((adamw(lr), size) for lr, size in ((3e-4, 32), (3e-3, 16), (0.02, 64))),
        (sgd(0.1), 64, None, squared_error),
    ],
    "scheduled": [
        (sgd(0.1), 64, lambda o: lr_scheduler.OneCycleLR(o, 0.3, total_steps=601)),
        (sgd(0.1), 32, lambda o: lr_scheduler.StepLR(o, 200)),
        (sgd(0.2), 64, lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 190)),
        (adamw(0.02), 64, lambda o: lr_scheduler.LambdaLR(o, lambda k: min(k / 100, 1))),
        (adamw(0.02), 64, lambda o: lr_scheduler.CyclicLR(o, 1e-3, 0.04, 90, cycle_momentum=False)),
    ],
    "unshuffled": [(sgd(0.05, 0), 64), (sgd(0.02), 128), (adamw(3e-3), 80), (sgd(0.05), 32)],
    "spiking": [(sgd(0.1), 64, kick(25, 3)), (adamw(0.01), 64, kick(30, 2)), (sgd(0.1), ROWS, kick(60, 6))],
    "dead": [
        *((sgd(lr), size) for lr, size in ((2.5, 64), (4, ROWS), (0.7, 8), (6, 128))),
        *((adamw(lr), 64) for lr in (1, 3)),
        (sgd(0.1), 64, kick(100, 40)),
        (sgd(0.01), 64, lambda o: lr_scheduler.ExponentialLR(o, 1.011)),
    ],
    "blown up": [
        (sgd(40), 64),
        (sgd(20), 64, None, squared_error),
        (sgd(0.1), 64, kick(500, 300), squared_error),
        (sgd(0.01), 32, lambda o: lr_scheduler.ExponentialLR(o, 1.02), squared_error),
    ],
}


def real_run(kind, number, seed=0):
    """The losses of 600 steps, and the test accuracy that they led to."""
    make, size, schedule, loss = (*RECIPES[kind][number], None, None)[:4]
    model = mlp(seed)
    optimizer, batches = make(model), quick_batches(size, shuffle=kind != "unshuffled")
    return train(model, optimizer, 600, batches, schedule and schedule(optimizer), loss or LOSS), accuracy(model)
