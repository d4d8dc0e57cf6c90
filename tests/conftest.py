import gc
import json
import os
import sys

# Tests run two at a time, and their matrices are small.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

import pytest
from sklearn import datasets

import ctrl_momentum as cm


@pytest.fixture(scope="module", autouse=True)
def _spare_the_collector():
    """What outlives a file's tests is the libraries' millions of objects, which each full collection would walk."""
    gc.set_threshold(100_000)
    gc.collect()
    gc.freeze()


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.fixture(scope="session")
def diabetes():
    X, y = datasets.load_diabetes(return_X_y=True)
    return cm.LeastSquares(standardised(X), y)


@pytest.fixture(scope="session")
def cancer():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return cm.LogisticRegression(standardised(X), y, l2=0.01)


@pytest.fixture(autouse=True)
def no_earlier_sweeps():
    """A repeated sweep is compiled, so which route a test takes would depend on the tests before it."""
    if costs := sys.modules.get("ctrl_momentum.sweeps.costs"):
        costs._SEEN.clear()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def optax():
    """optax, in double precision."""
    pytest.importorskip("jax").config.update("jax_enable_x64", True)
    return pytest.importorskip("optax")


@pytest.fixture
def diabetes_csv(tmp_path):
    path = tmp_path / "diabetes.csv"
    datasets.load_diabetes(as_frame=True).frame.to_csv(path, index=False)
    return path


@pytest.fixture
def users_folder(tmp_path_factory, monkeypatch):
    """Write modules into a new folder, and forget those of the folder before, as a new process would."""
    root, path = tmp_path_factory.mktemp("user"), list(sys.path)
    monkeypatch.setattr(sys, "path", list(path))

    def forget():
        sys.path[:] = path
        for name, module in sys.modules.copy().items():
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(root)):
                del sys.modules[name]

    def write(**sources):
        forget()
        folder = root / str(len(list(root.iterdir())))
        folder.mkdir()
        for name, source in sources.items():
            (folder / f"{name}.py").write_text(source)
        return folder

    yield write
    forget()


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path_factory):
    """Run a command in this process: its status, standard output and standard error."""
    from ctrl_momentum.cli import main

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def cli_json(cli):
    def run(*arguments):
        status, out, err = cli(*arguments, "--json")
        assert (status, err) == (0, "")
        return json.loads(out, parse_constant=pytest.fail)

    return run
