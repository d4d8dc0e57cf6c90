import random

import numpy as np
import pytest
from sklearn.datasets import load_digits

import ctrl_momentum as cm

torch = pytest.importorskip("torch")
nn = torch.nn

IMAGES, LABELS = load_digits(return_X_y=True)
INPUTS, TARGETS = torch.tensor(IMAGES[:200] - IMAGES[:200].mean(axis=0)) / 8, torch.eye(10).double()[LABELS[:200]]
LOSS = nn.MSELoss()


def network(*extra):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 8), *extra, nn.Tanh(), nn.Linear(8, 10)).double()


def train(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        LOSS(model(INPUTS), TARGETS).backward()
        optimizer.step()


def dense_hessian(model):
    def loss(w):
        first, bias, second, last = w.split([512, 8, 80, 10])
        return LOSS(torch.tanh(INPUTS @ first.view(8, 64).T + bias) @ second.view(10, 8).T + last, TARGETS)

    return torch.autograd.functional.hessian(loss, nn.utils.parameters_to_vector(model.parameters()).detach()).numpy()


def test_sharpness_is_the_dense_hessians_through_training():
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.8, momentum=0.9)
    monitor = cm.Monitor(model, optimizer, LOSS, INPUTS, TARGETS, every=60)
    for steps in (1, 60, 60, 60):
        train(model, optimizer, steps)
        top = np.linalg.eigvalsh(dense_hessian(model))[-1]
        assert monitor.record.sharpness[-1] == pytest.approx(top, rel=0.01)
        assert monitor.record.gain_margin[-1] == pytest.approx(3.8 / 0.8 / top, rel=0.01)
    assert monitor.record.steps.tolist() == [1, 61, 121, 181]
    found = cm.TorchProblem(model.float(), LOSS, INPUTS.float(), TARGETS.float()).sharpness()
    assert abs(found.value - top) <= found.uncertainty + 1e-5 < 0.01 * top


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_adams_margin_is_that_of_the_preconditioned_hessian(kind):
    model = network()
    optimizer = kind(model.parameters(), lr=0.01, eps=1e-3, weight_decay=0.1)
    monitor = cm.Monitor(model, optimizer, LOSS, INPUTS, TARGETS, every=20)
    train(model, optimizer, 21)
    squares = torch.cat([optimizer.state[p]["exp_avg_sq"].ravel() for p in model.parameters()]).numpy()
    root = (np.sqrt(squares / (1 - 0.999**21)) + 1e-3) ** -0.5
    hessian = dense_hessian(model) + 0.1 * (kind is torch.optim.Adam) * np.eye(610)
    top = np.linalg.eigvalsh(root[:, None] * hessian * root)[-1]
    assert monitor.record.gain_margin[-1] == pytest.approx(38 / 0.01 / top, rel=0.01)


def test_with_parameter_groups_the_margin_is_where_the_linearised_run_goes_unstable():
    model = network()
    groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": 2.0, "momentum": 0.5}]
    optimizer = torch.optim.SGD(groups, lr=0.5, momentum=0.9)
    monitor = cm.Monitor(model, optimizer, LOSS, INPUTS, TARGETS)
    train(model, optimizer, 1)
    lr, beta = (np.repeat(pair, [520, 90]) for pair in ([0.5, 2.0], [0.9, 0.5]))
    pull = monitor.record.gain_margin[0] * lr[:, None] * dense_hessian(model)
    matrix = np.block([[np.diag(1 + beta) - pull, -np.diag(beta)], [np.eye(610), np.zeros((610, 610))]])
    assert np.abs(np.linalg.eigvals(matrix) + 1).min() < 0.01


class Jitter(nn.Module):
    def forward(self, x):
        return x + 1e-3 * (random.random() + np.random.random())  # noqa: NPY002


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW])
def test_the_monitor_leaves_the_run_unchanged_bit_for_bit(kind):
    def run(watched):
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        model = network(nn.BatchNorm1d(8), nn.Dropout(0.3), Jitter())
        optimizer = kind(model.parameters(), lr=0.01)
        monitor = cm.Monitor(model, optimizer, LOSS, INPUTS[:50], TARGETS[:50], every=2) if watched else None
        train(model, optimizer, 9)
        assert not watched or len(monitor.record.steps) == 5
        gradients = [p.grad for p in model.parameters()]
        draws = torch.tensor([random.random(), np.random.random()])  # noqa: NPY002
        return [*model.state_dict().values(), *gradients, torch.get_rng_state(), draws]

    assert all(torch.equal(a, b) for a, b in zip(run(True), run(False), strict=True))


def test_the_monitor_outlives_a_zero_learning_rate_and_a_blow_up():
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    monitor = cm.Monitor(model, optimizer, LOSS, INPUTS, TARGETS, every=40)
    train(model, optimizer, 1)
    optimizer.param_groups[0]["lr"] = 1e8
    train(model, optimizer, 80)
    assert np.isnan(monitor.record.sharpness[-1])
    monitor.close()
    train(model, optimizer, 40)
    assert monitor.record.steps.tolist() == [41, 81]


def test_a_linear_model_is_least_squares(diabetes):
    model = nn.Linear(10, 1, bias=False).double()
    problem = cm.TorchProblem(
        model, lambda out, y: LOSS(out[:, 0], y) / 2, torch.tensor(diabetes.X), torch.tensor(diabetes.y)
    )
    found = cm.diagnose(torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9), problem)
    assert (found.max_step_size, found.agrees) == (pytest.approx(0.944285, rel=1e-6), True)


def test_a_network_is_diagnosed_at_its_start_and_the_advice_works_in_torch(tmp_path):
    model = network()
    found = cm.diagnose(
        torch.optim.SGD(model.parameters(), lr=50, momentum=0.9), cm.TorchProblem(model, LOSS, INPUTS, TARGETS)
    )
    assert (found.verdict, found.negative_directions > 0) == ("unstable", True)
    assert found.max_step_size == pytest.approx(3.8 / np.linalg.eigvalsh(dense_hessian(model))[-1], rel=1e-4)
    assert "saddle" not in found.explanation[0]
    before = LOSS(model(INPUTS), TARGETS).item()
    train(model, eval(found.frameworks["torch"]), 200)
    assert LOSS(model(INPUTS), TARGETS).item() < before / 5
    assert cm.write_report(found, tmp_path).exists()


def test_attention_has_a_second_derivative():
    torch.manual_seed(0)
    model = nn.TransformerEncoderLayer(8, 2, 8, activation="gelu", batch_first=True).eval()
    inputs = torch.randn(4, 5, 8)
    problem = cm.TorchProblem(model, LOSS, inputs, inputs.flip(1))
    found, x = problem.sharpness(), problem.start
    slope = (problem.gradient(x + 0.01 * found.direction) - problem.gradient(x - 0.01 * found.direction)) / 0.02
    assert slope @ found.direction == pytest.approx(found.value, rel=0.02)


def test_a_forward_pass_that_writes_in_place_changes_nothing():
    torch.manual_seed(0)
    embedding, tokens = nn.Embedding(4, 3, max_norm=0.1), torch.tensor([0, 2])
    clamping, inputs = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(3, 3)), -torch.ones(2, 3)
    before = embedding.weight.detach().clone()
    assert cm.TorchProblem(embedding, LOSS, tokens, torch.ones(2, 3)).sharpness().value == pytest.approx(
        1 / 3, rel=1e-2
    )
    cm.TorchProblem(clamping, LOSS, inputs, torch.ones(2, 3)).sharpness()
    assert torch.equal(embedding.weight, before)
    assert (inputs == -1).all()


def test_a_short_last_batch_counts_by_its_rows():
    inputs = torch.tensor([[1.0], [1], [1], [3]], dtype=torch.float64)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, 0 * inputs), batch_size=3)
    problem = cm.TorchProblem(torch.nn.Linear(1, 1, bias=False).double(), torch.nn.MSELoss(), loader)
    assert problem.sharpness().value == pytest.approx(2 * (1 + 1 + 1 + 9) / 4)
