"""Use what the named extra is for, once, from an empty folder. `try-extras` runs this."""

import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import ctrl_momentum as cm

CHECKOUT = Path(__file__).parents[1]


def python(*arguments: object) -> str:
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def copy(*names: str) -> None:
    """Parts of the checkout, so that nothing is written into it."""
    for name in names:
        if (CHECKOUT / name).is_dir():
            shutil.copytree(CHECKOUT / name, name, ignore=shutil.ignore_patterns("__pycache__", "generated"))
        else:
            shutil.copy(CHECKOUT / name, name)


def use_lab() -> None:
    assert "beta=0.9" in cm.lab_widget(cm.Nesterov(0.5, 0.9), cm.Quadratic([0.1, 1])).query


def use_torch() -> None:
    import torch

    problem = cm.TorchProblem(torch.nn.Linear(3, 1, bias=False), torch.nn.MSELoss(), torch.eye(3), torch.ones(3, 1))
    assert math.isclose(problem.sharpness().value, 2 / 3, rel_tol=1e-3)


def use_optax() -> None:
    import optax

    run = cm.simulate(cm.from_optax(optax.sgd(0.5)), cm.Quadratic([1.0]), x0=[1.0], steps=2)
    assert math.isclose(run.final[0], 0.25)


def use_tensorboard() -> None:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.plugins.scalar.summary_v2 import scalar_pb
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    writer = EventFileWriter("run")
    for step, loss in enumerate([4.0, 2.0, 1.0]):
        writer.add_event(Event(step=step, summary=scalar_pb("loss", loss)))
    writer.close()
    assert cm.read_log("run").values.tolist() == [4, 2, 1]


def use_dask() -> None:
    from distributed import LocalCluster

    sweep = "-m", "ctrl_momentum", "sweep", "--eigenvalues", "1", "--method", "gradient-descent", "--lr", "0.25,0.5"
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        rates = json.loads(python(*sweep, "--scheduler", cluster.scheduler_address, "--out", "map", "--json"))["values"]
    assert rates == [0.75, 0.5]


def use_pepit() -> None:
    assert math.isclose(cm.worst_case(cm.GradientDescent(1.0), m=0, L=1, steps=10).value, 1 / 42, rel_tol=1e-4)


def use_examples() -> None:
    python(CHECKOUT / "simulations/demo.py")
    assert Path("output/diabetes/report.html").stat().st_size


def use_test() -> None:
    copy("tests", "benchmarks", "simulations", "docs", "README.md", "pyproject.toml")
    python("-m", "pytest", "--quiet", "--collect-only")
    python("-m", "pytest", "--quiet", "-n", "1", "tests/test_requirements.py")


def use_docs() -> None:
    copy("docs", "simulations", "ctrl_momentum", "README.md")
    python("-m", "sphinx", "--fail-on-warning", "--quiet", "docs", "site")


def use_dev() -> None:
    copy("ctrl_momentum", "pyproject.toml")
    python("-m", "ruff", "check", "ctrl_momentum")
    python("-m", "mypy")
    subprocess.run([Path(sys.executable).with_name("lint-imports")], check=True, stdout=subprocess.DEVNULL)


def use_bench() -> None:
    copy("benchmarks", "tests")
    os.environ["BENCH_SCRATCH"] = str(Path.cwd())
    python("-c", "; ".join(f"import benchmarks.{file.stem}" for file in Path("benchmarks").glob("[!_]*.py")))
    python("-m", "benchmarks", "formulas")


if __name__ == "__main__":
    globals()[f"use_{sys.argv[1]}"]()
