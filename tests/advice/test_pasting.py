"""The printed lines, run as a user would: in the real framework, on the layer and with the loss that they name."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special

import ctrl_momentum as cm

LOSSES = ("least-squares", "mse", "logistic", "softmax")


def random_table(seed, folder):
    """A problem read from a file, and its least loss by SciPy, from the stock loss written out here."""
    rng, loss = np.random.default_rng(seed), LOSSES[seed % 4]
    rows, columns, classes = rng.integers(150, 300), rng.integers(1, 5), 3 + seed % 3
    plain = rng.normal(size=(rows, columns))
    scores = plain @ rng.normal(size=(columns, classes)) + 2 * rng.gumbel(size=(rows, classes))
    y = {"logistic": scores[:, 0] > scores[:, 1], "softmax": scores.argmax(axis=1)}.get(loss, 10 * scores[:, 0])
    X = (plain + rng.choice([0, 1], columns)) * 10 ** rng.uniform(-0.4, 0.9, columns)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(folder / "data.csv", index=False)
    l2, intercept, standardize = rng.choice([0, 0.05]), bool(rng.integers(2)), bool(rng.integers(2))
    problem = cm.read_data(folder / "data.csv", "y", loss, l2, standardize, intercept)

    def stock_loss(weights):
        scores = problem.X @ weights.reshape(-1, problem.X.shape[1]).T
        if loss == "softmax":
            fit = np.mean(scipy.special.logsumexp(scores, axis=1) - scores[np.arange(rows), y])
        elif loss == "logistic":
            fit = np.mean(np.logaddexp(0, scores[:, 0]) - y * scores[:, 0])
        else:
            fit = np.mean((scores[:, 0] - y) ** 2)
        return fit + (2 if loss == "least-squares" else 1) * l2 * weights @ weights / 2

    least = scipy.optimize.minimize(stock_loss, np.zeros(problem.dimension), tol=1e-10).fun
    features = problem.X[:, :-1] if intercept else problem.X
    return problem, features, y, lambda weights: (stock_loss(np.ravel(weights)) - least) / abs(least)


@pytest.mark.parametrize("seed", range(24))
def test_the_torch_line_converges_from_torchs_own_start(torch, tmp_path, seed):
    problem, X, y, excess = random_table(seed, tmp_path)
    advice = cm.diagnose(cm.HeavyBall(0.01, 0.9), problem)
    line = advice.frameworks["torch"]
    torch.manual_seed(seed)
    loss, model = (eval(code, {"torch": torch}) for code in re.search("# with (.*) on (.*)", line).groups())
    optimizer = eval(line, {"torch": torch, "model": model.double()})
    inputs, targets = torch.tensor(X), torch.tensor(y if problem.outputs > 1 else y[:, None].astype(float))
    for _ in range(2 * advice.trial.steps):
        optimizer.zero_grad()
        loss(model(inputs), targets).backward()
        optimizer.step()
    assert excess(np.column_stack([part.detach() for part in model.parameters()])) < 1e-7


@pytest.mark.parametrize("seed", range(24, 36))
def test_the_optax_line_converges(optax, tmp_path, seed):
    import jax

    problem, _, y, excess = random_table(seed, tmp_path)
    advice = cm.diagnose(cm.HeavyBall(0.01, 0.9), problem)
    line = advice.frameworks["optax"]
    optimizer, code = eval(line, {"optax": optax}), re.search("# with (.*) on ", line)[1]
    targets = y if problem.outputs > 1 else y[:, None].astype(float)
    slope = jax.grad(lambda w: eval(code, {"optax": optax, "scores": problem.X @ w.T, "y": targets}))

    def step(_, carried):
        updates, state = optimizer.update(slope(carried[0]), carried[1], carried[0])
        return optax.apply_updates(carried[0], updates), state

    start = 0.1 * np.random.default_rng(seed).normal(size=(problem.outputs, problem.features))
    assert excess(jax.lax.fori_loop(0, 2 * advice.trial.steps, step, (start, optimizer.init(start)))[0]) < 1e-7


@pytest.fixture
def line_csv(tmp_path):
    """Its least-squares curvature is 150, so descent's limit is 1/75, and 1/150 with the mean squared error."""
    (tmp_path / "line.csv").write_text("x,y\n-15,-29\n0,1\n15,31\n")
    return tmp_path / "line.csv"


def test_a_frameworks_method_means_its_stock_loss(cli_json, line_csv):
    def judged(*options):
        found = cli_json("diagnose", "--data", line_csv, "--target", "y", "--lr", 0.01, "--momentum", 0, *options)
        return found["loss"], found["stable"], found["max_step_size"]

    assert judged() == ("least-squares", True, pytest.approx(1 / 75))
    for method in ("torch-sgd", "keras-sgd", "optax-sgd"):
        assert judged("--method", method) == ("mse", False, pytest.approx(1 / 150))
    assert judged("--method", "torch-sgd", "--loss", "least-squares") == judged()


def test_the_headline_gives_the_other_conventions_verdict_only_where_it_differs(cli, line_csv):
    def headline(lr, *options):
        out = cli("report", "--data", line_csv, "--target", "y", "--lr", lr, "--momentum", 0, *options)[1]
        assert re.search("Loss +(least-squares|mse)", out)
        return out.splitlines()[0]

    assert re.search("for the mean squared error.*: unstable", headline(0.01))
    assert re.search("^Unstable.*for half the mean squared error, the verdict", headline(0.01, "--loss", "mse"))
    assert "squared error" not in headline(0.1)


@pytest.mark.parametrize(
    ("method", "framework", "cause"),
    [
        (cm.Adam(0.01, eps=1e-3), "keras", "bias correction"),
        (cm.HeavyBall(0.1, 1.2), "keras", "from 0 to 1"),
        (cm.TorchSGD(0.1, -0.5), "torch", "0 or more"),
        (cm.TorchSGD(0.1, 0.9, dampening=0.5), "keras", "same run"),
        (cm.TorchSGD(0.1, 0.9, dampening=0.5), "optax", "same run"),
        (cm.FrozenAdam(0.1, 0.9, weight_decay=0.1), "torch", "same run"),
    ],
)
def test_a_call_that_would_make_another_run_is_refused(method, framework, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.framework_call(method, framework)


@pytest.mark.parametrize(
    "method", [cm.TorchSGD(0.1, 0, nesterov=True), cm.TorchSGD(0.1, 0.9, 0.5), cm.QuasiHyperbolic(0.5, 0.8, 0.8)]
)
def test_a_printed_call_is_accepted_and_makes_the_same_run(torch, method):
    model = torch.nn.ParameterList([torch.ones(1).double()])
    optimizer, points = eval(cm.framework_call(method, "torch"), {"torch": torch, "model": model}), []
    for _ in range(12):
        points.append(model[0].item())
        model[0].grad = model[0].detach().clone()
        optimizer.step()
    assert points == pytest.approx(cm.simulate(method, cm.Quadratic([1.0]), steps=12).query.ravel())
