"""Measuring never changes the user's model, loader or run, and never raises into their loop."""

import threading
import warnings

import numpy as np
import pytest

import ctrl_momentum as cm

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from tests.training.runs import INPUTS, LOSS, TARGETS, loader, mlp, train  # noqa: E402


class Wrapped(nn.Module):
    """The plain network's function, computed by `forward(self, x)`."""

    def __init__(self, forward):
        super().__init__()
        self.net = mlp()
        self.head, self.lock, self.seen, self.run = self.net[2], threading.Lock(), [], forward

    def forward(self, x):
        return self.run(self, x)


def keeping_activations(model, x):
    model.last = model.net(x)
    model.seen[:] = [model.last]
    return model.last


def through_a_closure():
    model = Wrapped(None)
    model.run = lambda _, x: model.net(x)
    return model


def scripted():
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return torch.jit.script(mlp())


MODELS = {
    "a layer under two names": lambda: Wrapped(lambda model, x: model.head(model.net[:2](x))),
    "activations kept": lambda: Wrapped(keeping_activations),
    "a closure": through_a_closure,
    "checkpointed": lambda: Wrapped(lambda model, x: checkpoint(model.net, x, use_reentrant=False)),
    "compiled": lambda: torch.compile(mlp(), backend="aot_eager"),
    "a compiled part": lambda: nn.Sequential(torch.compile(mlp(), backend="aot_eager")),
    "data-parallel": lambda: nn.DataParallel(mlp()),
    "scripted": scripted,
}


def watched_run(model, watch, loss=LOSS, data=None):
    data = data or loader(generator=torch.Generator().manual_seed(0))
    optimizer = torch.optim.SGD(model.parameters(), 0.05, 0.9)
    monitor = cm.Monitor(model, optimizer, loss, data, every=4) if watch else None
    train(model, optimizer, 3, iter(data), loss=loss)
    if watch:
        cm.diagnose(optimizer, cm.TorchProblem(model, loss, data), steps=5)
    train(model, optimizer, 6, iter(data), loss=loss)
    tensors = [*model.state_dict().values(), *(p.grad.to_dense() for p in model.parameters()), torch.get_rng_state()]
    return monitor, tensors


def is_unchanged(build, **options):
    (monitor, watched), (_, plain) = (watched_run(build(), watch, **options) for watch in (True, False))
    assert all(map(torch.equal, watched, plain))
    return monitor.record


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model_is_measured_and_trains_as_if_it_were_not(name):
    record = is_unchanged(MODELS[name])
    assert record.skipped == ()
    assert record.sharpness == pytest.approx(watched_run(mlp(), True)[0].record.sharpness, rel=1e-3)


def test_a_penalty_that_closes_over_the_model_is_measured_on_the_copy():
    model = mlp()

    def penalised(scores, targets):
        return LOSS(scores, targets) + 3 * sum(p.square().sum() for p in model.parameters()) / 2

    plain, with_penalty = (cm.TorchProblem(model, loss, loader(shuffle=False)) for loss in (LOSS, penalised))
    assert with_penalty.sharpness().value == pytest.approx(plain.sharpness().value + 3, rel=3e-3)
    run = cm.diagnose(torch.optim.SGD(model.parameters(), 0.1), with_penalty, steps=30).run
    assert np.linalg.norm(run.final) < 0.1 * np.linalg.norm(run.x[0])
    assert all(p.grad is None for p in model.parameters())


@pytest.mark.parametrize("layer", [lambda: nn.Embedding(17, 2, sparse=True), lambda: nn.Embedding(17, 2, max_norm=0.5)])
def test_embeddings_are_measured(layer):
    def build():
        torch.manual_seed(0)
        return nn.Sequential(layer(), nn.Flatten(), nn.Linear(128, 10))

    batches = [((16 * INPUTS[rows]).long(), TARGETS[rows]) for rows in torch.arange(256).split(32)]
    record = is_unchanged(build, data=batches)
    assert (record.skipped, (record.sharpness > 0).all()) == ((), True)


def test_a_recurrent_network_has_a_second_derivative():
    torch.manual_seed(0)
    model, inputs = nn.LSTM(8, 10, batch_first=True), INPUTS[:32].view(-1, 8, 8)
    problem = cm.TorchProblem(model, lambda out, y: LOSS(out[0][:, -1], y), inputs, TARGETS[:32])
    found, x = problem.sharpness(), problem.start
    slope = (problem.gradient(x + 0.01 * found.direction) - problem.gradient(x - 0.01 * found.direction)) / 0.02
    assert slope @ found.direction == pytest.approx(found.value, rel=0.02)


class OnceOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, slope):
        return torch.from_numpy(slope.numpy())


def test_a_measurement_that_fails_is_recorded_and_training_goes_on(caplog):
    record = is_unchanged(lambda: Wrapped(lambda model, x: OnceOnly.apply(model.net(x))))
    assert [step for step, _ in record.skipped] == [1, 5, 9]
    assert "second derivative" in record.explanation[-1]
    assert len(caplog.records) == 1


def test_a_loaders_workers_are_not_restarted_in_mid_epoch():
    def labels(watch):
        model, seen = mlp(), []
        with warnings.catch_warnings(action="ignore"):
            data = loader(256, num_workers=1, persistent_workers=True, generator=torch.Generator().manual_seed(0))
            for _, targets in data:
                seen.append(targets)
                if watch:
                    cm.TorchProblem(model, LOSS, data).sharpness(0.1)
        return torch.cat(seen)

    assert torch.equal(labels(True), labels(False))


@pytest.mark.parametrize("kind", [torch.bfloat16, torch.float16])
def test_half_precision_weights_have_the_curvature_of_their_values(kind):
    model, inputs = mlp().to(kind), INPUTS[:128].to(kind)
    found = cm.diagnose(
        torch.optim.SGD(model.parameters(), 0.05), cm.TorchProblem(model, LOSS, inputs, TARGETS[:128]), steps=5
    )
    exact = cm.TorchProblem(mlp().to(kind).double(), LOSS, inputs.double(), TARGETS[:128]).sharpness(1e-6).value
    assert (found.curvature_max, found.max_step_size) == pytest.approx((exact, 2 / exact), rel=1e-3)
    assert next(model.parameters()).dtype == kind


@pytest.mark.parametrize("has_run", [False, True])
def test_a_loss_that_reads_a_value_kept_on_the_model_reads_the_copys(has_run):
    def keeping_a_penalty(model, x):
        scores = model.net(x)
        model.penalty = scores.square().mean()
        return scores

    model, batch = Wrapped(keeping_a_penalty), (INPUTS[:64], TARGETS[:64])
    if has_run:
        model(batch[0])
    kept = cm.TorchProblem(model, lambda scores, y: LOSS(scores, y) + 10 * model.penalty, *batch)
    direct = cm.TorchProblem(mlp(), lambda scores, y: LOSS(scores, y) + 10 * scores.square().mean(), *batch)
    assert kept.sharpness().value == pytest.approx(direct.sharpness().value)


def test_a_value_that_the_copy_cannot_recompute_is_refused():
    model, holder = mlp(), threading.local()
    holder.penalty = model(INPUTS[:8]).square().mean()
    with pytest.raises(cm.InputError, match="left from a pass through your own model"):
        cm.TorchProblem(model, lambda scores, y: LOSS(scores, y) + holder.penalty, loader()).sharpness()


def test_hooks_act_on_the_copy_and_write_nothing_of_the_users():
    model, features, steps = mlp(), {}, []
    optimizer = torch.optim.SGD(model.parameters(), 3.0)
    model[1].register_forward_hook(lambda layer, inputs, output: features.update(hidden=output))
    model[0].weight.register_hook(lambda slope: slope.clamp(-0.01, 0.01))
    optimizer.register_step_pre_hook(lambda *_: steps.append(nn.utils.clip_grad_norm_(model.parameters(), 0.1)))

    def loss(scores, targets):
        return LOSS(scores, targets) + features["hidden"].mean()

    batch = INPUTS[:64], TARGETS[:64]
    monitor = cm.Monitor(model, optimizer, loss, *batch, every=5)
    found = cm.diagnose(optimizer, cm.TorchProblem(model, loss, *batch), steps=20)
    assert (features, steps, len(monitor.record.steps)) == ({}, [], 0)
    assert found.training.losses == pytest.approx(train(model, optimizer, 20, [batch] * 20, loss=loss))
    assert len(steps) == 20


class Jittered(torch.utils.data.Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return 512

    def __getitem__(self, i):
        return INPUTS[i] + 0.1 * self.rng.random(), TARGETS[i]


def test_a_data_sets_own_generator_is_not_advanced():
    runs = (
        watched_run(mlp(), watch, data=torch.utils.data.DataLoader(torch.utils.data.Subset(Jittered(), range(400)), 32))
        for watch in (True, False)
    )
    assert all(map(torch.equal, *(tensors for _, tensors in runs)))
