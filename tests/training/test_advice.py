"""Verdicts and advice on networks, against plain torch."""

import copy

import numpy as np
import pytest

import ctrl_momentum as cm

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.optim import SGD, AdamW, lr_scheduler  # noqa: E402
from torch.utils.data import DataLoader, IterableDataset, TensorDataset  # noqa: E402

from tests.training.runs import INPUTS, LOSS, TARGETS, accuracy, loader, mlp, quick_batches, train  # noqa: E402

X, Y = INPUTS[:128], TARGETS[:128]


def trained_accuracy(make):
    model = mlp(seed=5)
    train(model, make(model))
    return accuracy(model)


@pytest.mark.parametrize(
    ("kind", "lr", "fate"),
    [
        (SGD, 0.002, "slow"),
        (SGD, 0.2, "good"),
        (SGD, 3, "dead"),
        (AdamW, 3e-4, "slow"),
        (AdamW, 0.02, "good"),
        (AdamW, 2, "dead"),
    ],
)
def test_the_verdict_is_the_real_runs_and_the_advice_survives_a_new_seed(kind, lr, fate):
    def make(model):
        return kind(model.parameters(), lr, **({"momentum": 0.9} if kind is SGD else {"weight_decay": 0.05}))

    model, calls = mlp(), []
    found = cm.diagnose(make(model), cm.TorchProblem(model, LOSS, loader()), progress=lambda *call: calls.append(call))
    assert found.stable == (trained_accuracy(make) > 0.25) == (fate != "dead")
    assert calls[-1][0] <= calls[-1][1] <= 4.25 * 300
    assert f"{calls[-1][0]:,} were used" in " ".join(found.explanation)
    if fate == "good":
        assert (found.recommended, found.frameworks, found.explanation[-1][:10]) == (None, {}, "Keep yours")
        return
    pasted = eval(found.frameworks["torch"], {"torch": torch, "model": model})
    assert {**pasted.defaults, "lr": lr} == make(model).defaults
    assert cm.from_torch(pasted) == found.recommended
    assert trained_accuracy(lambda model: eval(found.frameworks["torch"], {"torch": torch, "model": model})) > 0.94


def test_advice_from_one_batch_does_not_kill_training_on_mini_batches(tmp_path):
    model = mlp()
    found = cm.diagnose(SGD(model.parameters(), 0.002, 0.9), cm.TorchProblem(model, LOSS, INPUTS[:256], TARGETS[:256]))
    assert trained_accuracy(lambda model: eval(found.frameworks["torch"], {"torch": torch, "model": model})) > 0.92
    assert (
        "Held-out loss"
        in cm.write_report(cm.diagnose(cm.HeavyBall(0.1, 0.9), found.run.problem, batch_size=32), tmp_path).read_text()
    )


class Rows(torch.utils.data.Dataset):
    """Each row's input holds its own number."""

    def __len__(self):
        return 200

    def __getitem__(self, i):
        return torch.tensor([float(i), 1.0]), torch.zeros(1)


class Stream(IterableDataset):
    def __iter__(self):
        return (Rows()[i] for i in torch.randperm(200).tolist())


@pytest.mark.parametrize(
    "data",
    [
        lambda: DataLoader(Rows(), 16, shuffle=True),
        lambda: DataLoader(Rows(), 16, sampler=torch.utils.data.WeightedRandomSampler(torch.ones(200), 200)),
        lambda: DataLoader(Rows(), batch_sampler=[list(range(i, i + 20)) for i in range(0, 200, 20)]),
        lambda: DataLoader(Stream(), 16),
        lambda: list(DataLoader(Rows(), 16)),
    ],
)
def test_no_held_out_row_is_trained_on(data):
    model, seen = nn.Linear(2, 1), {True: set(), False: set()}
    problem = cm.TorchProblem(model, nn.MSELoss(), data())
    _ = problem.reading
    # A bound method of a library's object is shared with the copies, where the test's own sets would be copied.
    note = {True: seen[True].update, False: seen[False].update}
    model.register_forward_pre_hook(lambda layer, inputs: note[layer.training](inputs[0][:, 0].tolist()))
    found = cm.diagnose(SGD(model.parameters(), 1e-6), problem, steps=40)
    held_out = {row for inputs, _ in found.trainer.bench.split.held_out for row in inputs[:, 0].tolist()}
    assert (len(held_out) >= 16, len(seen[True]) >= 100) == (True, True)
    assert held_out <= seen[False] - seen[True]


GROUPS = {
    "head first": lambda m: [{"params": m[2].parameters(), "lr": 0.1}, {"params": m[0].parameters(), "lr": 1e-3}],
    "weights and biases": lambda m: [
        {"params": [m[0].weight, m[2].weight], "lr": 0.1, "weight_decay": 0.1},
        {"params": [m[0].bias, m[2].bias], "lr": 1e-3},
    ],
    "the head alone": lambda m: [{"params": m[2].parameters(), "lr": 0.1}],
    "one group at rest": lambda m: [{"params": m[2].parameters(), "lr": 0.1}, {"params": [m[0].bias], "lr": 0.0}],
}


def weights(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach().numpy()


@pytest.mark.parametrize("groups", GROUPS)
def test_each_tensor_gets_its_own_groups_settings(groups):
    model = mlp().double()
    optimizer, problem = SGD(GROUPS[groups](model), momentum=0.9), cm.TorchProblem(model, LOSS, X.double(), Y)
    runs = [cm.diagnose(optimizer, problem, steps=30).run]
    if groups != "the head alone":
        runs.append(cm.simulate(cm.from_torch(optimizer), problem, steps=30))
    train(model, optimizer, 30, [(X.double(), Y)] * 30)
    for run in runs:
        assert run.final == pytest.approx(weights(model), abs=1e-12)


@pytest.mark.parametrize("groups", GROUPS)
def test_a_line_with_groups_keeps_them_and_scales_their_rates(groups):
    model = mlp()
    optimizer = SGD([{**group, "lr": group["lr"] / 100} for group in GROUPS[groups](model)], momentum=0.9)
    found = cm.diagnose(optimizer, cm.TorchProblem(model, LOSS, loader()), steps=100)
    pasted = eval(found.frameworks["torch"], {"torch": torch, "model": model})
    for new, old in zip(pasted.param_groups, optimizer.param_groups, strict=True):
        assert list(map(id, new["params"])) == list(map(id, old["params"]))
        assert (new["lr"], new["weight_decay"]) == (pytest.approx(found.trial.factor * old["lr"]), old["weight_decay"])


SCHEDULERS = {
    "warm-up from zero": lambda o: lr_scheduler.LambdaLR(o, lambda k: min(k / 10, 1)),
    "one cycle": lambda o: lr_scheduler.OneCycleLR(o, 0.02, total_steps=41),
    "in sequence": lambda o: lr_scheduler.SequentialLR(
        o, [lr_scheduler.LinearLR(o, 0.1, total_iters=10), lr_scheduler.CosineAnnealingLR(o, 30)], [10]
    ),
}


@pytest.mark.parametrize("name", SCHEDULERS)
@pytest.mark.parametrize("is_passed", [True, False])
def test_the_run_follows_the_scheduler_from_where_training_stands(name, is_passed):
    model = mlp()
    optimizer = AdamW(model.parameters(), 0.02)
    scheduler = SCHEDULERS[name](optimizer)
    train(model, optimizer, 3 * is_passed, [(X, Y)] * 3, scheduler)
    found = cm.diagnose(
        optimizer, cm.TorchProblem(model, LOSS, X, Y), steps=30, scheduler=scheduler if is_passed else None
    )
    assert found.method.lr == pytest.approx(0.02, rel=0.01)
    assert type(scheduler).__name__ in " ".join(found.explanation)
    assert found.training.losses == pytest.approx(train(model, optimizer, 30, [(X, Y)] * 30, scheduler))


def test_advice_in_mid_schedule_is_the_rate_that_was_tried():
    model = mlp()
    optimizer = SGD(model.parameters(), 0.01, 0.9)
    scheduler = lr_scheduler.StepLR(optimizer, 20)
    train(model, optimizer, 40, scheduler=scheduler)
    found = cm.diagnose(optimizer, cm.TorchProblem(model, LOSS, loader()), steps=100)
    pasted = eval(found.frameworks["torch"], {"torch": torch, "model": model})
    assert pasted.defaults["lr"] == pytest.approx(found.trial.step_size) == pytest.approx(found.trial.factor * 1e-4)
    assert "not for a new run" in found.explanation[-1]


def test_a_converged_model_and_sorted_data_are_no_collapse():
    for seed in range(4):
        model = mlp(seed)
        train(model, SGD(model.parameters(), 0.1, 0.9), 200)
        assert cm.assess(cm.HeavyBall(1e-4, 0.9), cm.TorchProblem(model, LOSS, loader(8)), steps=120, seed=seed).stable
    model, order = mlp(), TARGETS.argsort()
    by_class = DataLoader(TensorDataset(INPUTS[order], TARGETS[order]), 32)
    assert cm.diagnose(AdamW(model.parameters(), 1e-3), cm.TorchProblem(model, LOSS, by_class)).stable


def test_no_higher_rate_is_advised_from_a_run_that_ends_within_the_warm_up():
    model = mlp()
    optimizer = SGD(model.parameters(), 0.5, 0.9)
    scheduler = lr_scheduler.LambdaLR(optimizer, lambda k: min(k / 5000, 1))
    found = cm.diagnose(optimizer, cm.TorchProblem(model, LOSS, loader()), steps=60, scheduler=scheduler)
    assert found.recommended is None
    assert cm.from_torch(optimizer).lr == 0.5


def test_clipping_and_an_optimizer_with_no_model_run_as_in_torch():
    model = mlp()
    optimizer = torch.optim.Adagrad(model.parameters(), 0.001)
    found = cm.diagnose(optimizer, cm.TorchProblem(model, LOSS, X, Y), steps=60, clip_norm=0.05)
    for _ in range(60):
        optimizer.zero_grad()
        LOSS(model(X), Y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.05)
        optimizer.step()
    assert found.run.final == pytest.approx(weights(model))
    assert found.frameworks["torch"].startswith("torch.optim.Adagrad(model.parameters(), lr=0.")
    assert found.to_dict()["gain_margin"] is None


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = mlp()

    def forward(self, left, right):
        return self.net(torch.cat([left, right], dim=1))


class OwnLoss(TwoInputs):
    def forward(self, left, right, labels):
        return {"loss": LOSS(super().forward(left, right), labels)}


def in_batches(make):
    return DataLoader(TensorDataset(X, Y), 48, collate_fn=lambda rows: make(*torch.utils.data.default_collate(rows)))


LEFT, RIGHT = X.chunk(2, dim=1)
FORMS = {
    "a loader": (mlp, LOSS, DataLoader(TensorDataset(X, Y), 48)),
    "a list of inputs": (TwoInputs, LOSS, [LEFT, RIGHT], Y),
    "keywords": (TwoInputs, LOSS, {"right": RIGHT, "left": LEFT}, Y),
    "a batch as a list": (mlp, LOSS, [X, Y]),
    "triples": (TwoInputs, LOSS, in_batches(lambda x, y: (*x.chunk(2, dim=1), y))),
    "triples with row numbers": (mlp, LOSS, in_batches(lambda x, y: (x, y, torch.arange(len(y))))),
    "nested": (TwoInputs, LOSS, in_batches(lambda x, y: [list(x.chunk(2, dim=1)), y])),
    "dicts": (mlp, LOSS, in_batches(lambda x, y: {"image": x, "label": y, "file": ["a"] * len(y)})),
    "dicts with other keys": (mlp, LOSS, in_batches(lambda x, y: {"pixels": x, "digit": y})),
    "a model that computes its loss": (
        OwnLoss,
        lambda outputs, _: outputs["loss"],
        in_batches(lambda x, y: {"labels": y, "left": x[:, :32], "right": x[:, 32:]}),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_usual_batch_gives_the_same_function(form):
    build, *arguments = FORMS[form]
    problem, model = cm.TorchProblem(build(), *arguments), mlp()
    (loss := LOSS(model(X), Y)).backward()
    assert problem.value(problem.start) == pytest.approx(loss.item())
    assert problem.gradient(problem.start) == pytest.approx(
        torch.cat([p.grad.ravel() for p in model.parameters()]), abs=1e-7
    )
    assert problem.sharpness().value == pytest.approx(cm.TorchProblem(model, LOSS, X, Y).sharpness().value, rel=1e-3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [((TensorDataset(X, Y),), "DataLoader"), ((iter([(X, Y)]),), "DataLoader"), ((X[:, :5], Y), "shapes cannot be")],
)
def test_unusable_data_is_refused_with_its_cause(data, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.TorchProblem(mlp(), LOSS, *data).sharpness()


@pytest.mark.parametrize(("batch_size", "beta"), [(2, 0), (4, 0.9), (32, 0.9)])
def test_the_mini_batch_margin_is_near_the_exact_one_on_least_squares(diabetes, batch_size, beta):
    model, data = (
        nn.Linear(10, 1, bias=False).double(),
        TensorDataset(torch.tensor(diabetes.X), torch.tensor(diabetes.y)),
    )
    model.weight.data[0] = torch.tensor(diabetes.minimizer)
    optimizer = SGD(model.parameters(), 0.01, beta)
    monitor = cm.Monitor(
        model, optimizer, lambda out, y: (out[:, 0] - y).square().mean() / 2, DataLoader(data, batch_size, True)
    )
    monitor.measure()
    exact = cm.max_step_size(cm.HeavyBall(0.01, beta), diabetes, batch_size=batch_size) / 0.01
    assert 2 / 3 < monitor.record.batch_margin[0] / exact < 3 / 2
    full_batch = cm.max_step_size(cm.HeavyBall(0.01, beta), diabetes) / 0.01
    assert monitor.record.gain_margin[0] == pytest.approx(full_batch, rel=0.15)


@pytest.mark.parametrize(("lr", "size", "dies"), [(0.01, 64, False), (0.2, 64, False), (0.5, 8, True), (3, 64, True)])
def test_the_monitor_sees_a_mini_batch_run_die(caplog, lr, size, dies):
    model = mlp()
    optimizer = SGD(model.parameters(), lr, 0.9)
    monitor, unhurried = (cm.Monitor(model, optimizer, LOSS, loader(size), every=every) for every in (6, None))
    train(model, optimizer, 120, quick_batches(size))
    record = copy.copy(monitor.record)
    assert record.collapsed == unhurried.record.collapsed == (accuracy(model) < 0.3) == dies
    assert (np.nanmin(record.batch_margin) < 0.5) == dies
    assert len(caplog.records) == 2 * dies


@pytest.mark.parametrize(("mode", "earlier"), [("min", []), ("max", []), ("min", [1e-9]), ("max", [0.9])])
def test_a_plateau_scheduler_cuts_the_rate_when_the_loss_stalls_whatever_it_watched_before(mode, earlier):
    def weights_of_run(lr):
        model = nn.Linear(1, 1, bias=False).double()
        nn.init.ones_(model.weight)
        optimizer = SGD(model.parameters(), lr)
        scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, mode, factor=0.25, patience=1)
        for metric in earlier:
            scheduler.step(metric)
        problem = cm.TorchProblem(model, nn.MSELoss(), torch.ones(1, 1).double(), torch.zeros(1, 1).double())
        return cm.diagnose(optimizer, problem, scheduler=scheduler, steps=20).run.x[:6, 0]

    assert weights_of_run(0.1) == pytest.approx(0.8 ** np.arange(6))
    # At a rate of 1 the weight only changes sign, so the loss fails to fall twice, and the rate becomes 0.25.
    assert weights_of_run(1.0) == pytest.approx([1, -1, 1, -1, -0.5, -0.25])
