import pytest

from ctrl_momentum.sweeps import costs, formula_costs


@pytest.fixture
def compiled(monkeypatch):
    """Use the kernels however small the grid."""
    monkeypatch.setattr(costs, "_WORTH_COMPILING", 0)
    monkeypatch.setattr(formula_costs, "_WORTH_COMPILING", 0)


@pytest.fixture(scope="session")
def local_cluster(tmp_path_factory):
    """Start a Dask cluster on loopback. Its status page gets a free port, or two at once would fight over 8787."""
    from distributed import LocalCluster

    return lambda workers: LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path_factory.mktemp("worker"),
        silence_logs=50,
    )
