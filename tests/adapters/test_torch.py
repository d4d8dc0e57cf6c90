import copy
import json
import pickle
import random

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.sweeps.fingerprint import fingerprint

torch = pytest.importorskip("torch")
optim = torch.optim

RNG = np.random.default_rng(0)
X0, BOWL, STEPS = RNG.normal(size=18), cm.Quadratic(RNG.uniform(0.5, 2, 18)), 25


class Halved(optim.SGD):
    """Keeps its setting under another name than its argument's, and counts its steps outside its state."""

    def __init__(self, params, share=0.5, **options):
        super().__init__(params, **options)
        self._share, self.count = share, 0

    def step(self):
        self.count += 1
        for group in self.param_groups:
            for tensor in group["params"]:
                tensor.grad *= self._share + 1 / self.count
        super().step()


class OwnArguments(optim.Adam):
    def __init__(self, rate, tensors):
        super().__init__(tensors, lr=rate)


class Lookahead(optim.Optimizer):
    key = staticmethod(lambda tensor: tensor)

    def __init__(self, inner, k=4):
        self.inner, self.k, self.count = inner, k, 0
        super().__init__(inner.param_groups, {})
        self.slow = {self.key(tensor): tensor.detach().clone() for tensor in inner.param_groups[0]["params"]}

    @torch.no_grad()
    def step(self):
        self.inner.step()
        self.count += 1
        for tensor in self.param_groups[0]["params"] if self.count % self.k == 0 else ():
            tensor.copy_(self.slow[self.key(tensor)].lerp_(tensor, 0.5))


class FiledById(Lookahead):
    key = id


class Clipped(optim.SGD):
    def step(self):
        torch.nn.utils.clip_grad_norm_(self.param_groups[0]["params"], 1000.0)
        super().step()


class Langevin(optim.SGD):
    draw = staticmethod(lambda: torch.randn(()))

    def step(self):
        self.param_groups[0]["params"][0].grad += self.draw()
        super().step()


def two_groups(p):
    return [{"params": p[:1]}, {"params": p[1:], "lr": 0.002, "weight_decay": 0.1}]


NAMES = ("ASGD", "Adadelta", "Adafactor", "Adagrad", "Adamax", "Muon", "NAdam", "RAdam", "Rprop", "SparseAdam")
BUILDS = {
    **{name: getattr(optim, name) for name in NAMES},
    "accumulator": lambda p: optim.Adagrad(p, initial_accumulator_value=2.0),
    "amsgrad": lambda p: optim.Adam(p, 0.1, amsgrad=True),
    "centered": lambda p: optim.RMSprop(p, centered=True),
    "maximize": lambda p: optim.SGD(p, 0.01, maximize=True),
    "groups": lambda p: optim.NAdam(two_groups(p), lr=0.05),
    "subclass": lambda p: Halved(p, share=0.3, lr=0.1, momentum=0.5),
    "own arguments": lambda p: OwnArguments(0.05, p),
    "wrapper": lambda p: Lookahead(optim.Adam(p, 0.1), k=3),
    "filed by id": lambda p: FiledById(optim.SGD(p, 0.1)),
    "clipped": lambda p: Clipped(p, 0.1),
}
MIXING = {"Adafactor", "Muon", "groups", "clipped"}


def tensors():
    return [
        torch.tensor(X0[:12].reshape(3, 4), requires_grad=True),
        torch.tensor(X0[12:].reshape(2, 3), requires_grad=True),
    ]


def train(build, rates=None):
    """The optimizer after its own run, and that run's iterates."""
    weights, path = tensors(), [X0]
    optimizer = build(weights)
    for k in range(STEPS):
        for tensor, slope in zip(weights, torch.tensor(BOWL.gradient(path[-1])).split([12, 6]), strict=True):
            slope = slope.reshape(tensor.shape)
            tensor.grad = slope.to_sparse() if isinstance(optimizer, optim.SparseAdam) else slope
        if rates:
            optimizer.param_groups[0]["lr"] = rates(k)
        optimizer.step()
        path.append(torch.cat([tensor.detach().ravel() for tensor in weights]).numpy())
    return optimizer, np.array(path)


@pytest.mark.parametrize("name", BUILDS)
def test_a_black_box_makes_torchs_own_run_from_rest_even_if_the_optimizer_has_stepped(name):
    optimizer, path = train(BUILDS[name])
    before = copy.deepcopy(optimizer.state_dict()), copy.deepcopy(optimizer.param_groups[0]["params"])
    method = cm.from_torch(optimizer)
    for version in (method, pickle.loads(pickle.dumps(method))):
        assert np.abs(cm.simulate(version, BOWL, X0, STEPS).x - path).max() < 1e-12
    assert repr((optimizer.state_dict(), optimizer.param_groups[0]["params"])) == repr(before)
    assert method.rowwise == (name not in MIXING)
    assert json.loads(json.dumps(method.to_dict()))["name"] == type(optimizer).__name__


@pytest.mark.parametrize("build", [optim.NAdam, BUILDS["wrapper"], Langevin])
def test_a_run_goes_on_from_its_state_and_does_so_alike_twice(build):
    method, generator = cm.from_torch(build(tensors())), torch.get_rng_state()
    state = cm.simulate(method, BOWL, X0, 5).state
    for _ in range(2):
        assert (cm.simulate(method, BOWL, state0=state, steps=6).final == cm.simulate(method, BOWL, X0, 11).final).all()
    assert torch.equal(generator, torch.get_rng_state())


def test_rows_are_runs_of_their_own_or_are_refused():
    method, rows = cm.from_torch(optim.RAdam(tensors(), 0.1)), np.array([X0, 3 * X0])
    state = method.start(rows)
    for _ in range(10):
        state = method.update(state, BOWL.gradient)
    assert state[0] == pytest.approx(np.array([cm.simulate(method, BOWL, x0, 10).final for x0 in rows]), abs=1e-12)
    muon = cm.from_torch(optim.Muon(tensors()))
    with pytest.raises(cm.InputError, match="one run at a time"):
        muon.update(muon.start(rows), BOWL.gradient)


def test_a_schedule_sets_the_rate_as_a_scheduler_would():
    rates = cm.warmup(cm.cosine_decay(0.1, 20), steps=4)
    run = cm.simulate(cm.from_torch(optim.NAdam(tensors())), BOWL, X0, STEPS, schedule=rates)
    assert np.abs(run.x - train(optim.NAdam, rates)[1]).max() < 1e-12


@pytest.mark.parametrize("conditions", [{"delay": 2, "noise": 0.1, "seed": 1}, {"batch_size": 8, "seed": 2}])
def test_under_conditions_a_subclass_of_adam_runs_as_the_exact_rule_does(conditions, diabetes):
    runs = [
        cm.simulate(m, diabetes, steps=30, **conditions)
        for m in (cm.from_torch(OwnArguments(0.1, tensors())), cm.Adam(0.1))
    ]
    assert np.abs(runs[0].x - runs[1].x).max() < 1e-12


@pytest.mark.parametrize(
    ("build", "axes"),
    [
        (lambda p, lr=0.1, beta1=0.9: optim.NAdam(p, lr, (beta1, 0.99)), {"lr": [0.01, 0.2], "beta1": [0.5, 0.8]}),
        (lambda p, lr=0.1, k=4: Lookahead(optim.SGD(p, lr), k), {"lr": [0.01, 0.2], "k": [2, 7]}),
        (optim.Adagrad, {"initial_accumulator_value": [0.5, 3.0], "weight_decay": [0.0, 0.5]}),
    ],
)
def test_each_cell_of_a_sweep_is_the_run_of_an_optimizer_built_so(build, axes, tmp_path):
    swept = cm.sweep(
        cm.from_torch(build(tensors())), BOWL, "final_error", x0=X0, steps=STEPS, checkpoint=tmp_path, **axes
    )
    for index, value in np.ndenumerate(swept.values):
        settings = {name: values[i] for (name, values), i in zip(axes.items(), index, strict=True)}
        assert value == pytest.approx(np.linalg.norm(train(lambda p, s=settings: build(p, **s))[1][-1]), rel=1e-12)


def test_a_checkpoint_tells_settings_apart_that_are_no_parameters():
    first, same, other = (fingerprint(type(cm.from_torch(Halved(tensors(), share)))) for share in (0.3, 0.3, 0.4))
    assert first == same != other


def test_on_a_network_each_tensor_keeps_its_group_whatever_their_order():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1)).double()
    inputs, targets, loss = torch.randn(9, 3).double(), torch.randn(9, 1).double(), torch.nn.MSELoss()
    optimizer = optim.Adafactor([{"params": model[2].parameters(), "lr": 0.1}, {"params": [model[0].weight]}])
    run = cm.simulate(cm.from_torch(optimizer), cm.TorchProblem(model, loss, inputs, targets), steps=5)
    for _ in range(5):
        optimizer.zero_grad()
        loss(model(inputs), targets).backward()
        optimizer.step()
    assert run.final == pytest.approx(torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy())


class Unrepeatable(Langevin):
    draw = staticmethod(random.random)


class NeedsTheLoss(optim.SGD):
    def step(self, closure=None):
        return closure()


class HoldsTensors(OwnArguments):
    def __init__(self, rate, tensors):
        super().__init__(rate, tensors)
        self.tensors = tensors


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (optim.LBFGS, "needs a closure"),
        (NeedsTheLoss, "gradient alone"),
        (Unrepeatable, "same gradients again"),
        (lambda p: HoldsTensors(0.1, p), "outside its state"),
        (lambda _: "sgd", "give a torch optimizer"),
    ],
)
def test_an_optimizer_that_is_no_function_of_its_gradients_is_refused(build, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.from_torch(build(tensors()))


def test_linear_analysis_points_to_identify_and_measure():
    with pytest.raises(cm.NotLinearError, match=r"identify\(\).*measure\(\)"):
        cm.feedback_loop(cm.from_torch(optim.NAdam(tensors())))


@pytest.mark.parametrize(("lr", "stable"), [(0.1, True), (30.0, False)])
def test_diagnose_judges_an_unknown_class_by_its_real_run(lr, stable):
    assert cm.diagnose(Halved(tensors(), lr=lr), BOWL).stable is stable


@pytest.mark.parametrize("name", ["NAdam", "amsgrad", "subclass", "wrapper"])
def test_the_monitor_gives_an_unknown_optimizer_the_hessians_sharpness_and_no_limit(name):
    torch.manual_seed(0)
    model, inputs, targets = torch.nn.Linear(3, 1, bias=False), torch.randn(20, 3), torch.randn(20, 1)
    # Once it has been built, torch's own class runs hooks too, within its subclass's step.
    optim.SGD(model.parameters())
    optimizer, loss = BUILDS[name](list(model.parameters())), torch.nn.MSELoss()
    monitor = cm.Monitor(model, optimizer, loss, inputs, targets, every=1)
    for _ in range(3):
        optimizer.zero_grad()
        loss(model(inputs), targets).backward()
        optimizer.step()
    record = monitor.record
    assert record.steps.tolist() == [1, 2, 3]
    assert record.sharpness == pytest.approx(float(torch.linalg.eigvalsh(inputs.T @ inputs / 10)[-1]), rel=0.02)
    assert np.isnan([record.limit, record.gain_margin, record.batch_margin]).all()
    assert "no limit or margin" in record.explanation[-1]


def test_the_line_for_a_wrapper_builds_the_recommended_optimizer():
    torch.manual_seed(0)
    model, inputs = torch.nn.Linear(3, 1), torch.randn(200, 3)
    problem = cm.TorchProblem(model, torch.nn.MSELoss(), inputs, inputs.sum(dim=1, keepdim=True))
    advice = cm.diagnose(Lookahead(optim.Adam(model.parameters(), 1e-3), k=3), problem, steps=30)
    built = eval(advice.frameworks["torch"], {"torch": torch, "Lookahead": Lookahead, "model": model})
    assert (built.k, built.inner.param_groups[0]["lr"]) == (3, advice.recommended.lr)
