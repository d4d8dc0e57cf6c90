import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.sweeps.metrics import METRICS

GRID = {"step_size": np.linspace(0.1, 4, 48), "beta": np.linspace(0, 0.95, 40)}
PROBLEM = cm.Quadratic([0.1, 0.5, 1])


def errors(problem=PROBLEM, **options):
    return cm.sweep(cm.HeavyBall, problem, "final_error", **GRID, **options)


def test_executors_give_the_same_values():
    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        for executor in (threads, processes):
            assert np.array_equal(errors(executor=executor).values, errors().values)


@pytest.fixture
def client(local_cluster):
    from distributed import Client

    with local_cluster(2) as cluster, Client(cluster) as client:
        yield client


def test_a_dask_cluster_gives_the_same_values_even_when_a_worker_is_killed(client, cli_json):
    victim, killed = next(iter(client.run(os.getpid).values())), []

    def kill_once(done, total):
        if 0 < done < total and not killed:
            killed.append(done)
            os.kill(victim, signal.SIGKILL)

    options = {"steps": 20_000, "noise": 0.1}
    expected = errors(**options).values
    assert np.array_equal(errors(executor=client, progress=kill_once, **options).values, expected)
    assert killed
    assert victim not in client.run(os.getpid, on_error="ignore").values()
    command = ["sweep", "--eigenvalues", "1", "--step-size", "0.5,1.5", "--beta", "0"]
    assert cli_json(*command, "--scheduler", client.scheduler.address)["values"] == pytest.approx([0.5, 0.5])


def interrupt(done, total):
    if done > total / 3:
        raise KeyboardInterrupt


def test_an_interrupted_sweep_goes_on_and_a_changed_input_starts_afresh(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        errors(checkpoint=tmp_path, progress=interrupt)
    next(tmp_path.glob("*/*.npy")).write_bytes(b"torn")
    for change in ({"steps": 201}, {"problem": cm.Quadratic([0.1, 0.5, 1.01])}, {"x0": [1, 1, 2]}, {}):
        seen = []
        resumed = errors(checkpoint=tmp_path, progress=lambda done, _, seen=seen: seen.append(done), **change)
        assert (seen[0] > 0) == (not change)
        assert np.array_equal(resumed.values, errors(**change).values)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_stops_the_command_and_keeps_its_tiles(tmp_path):
    options = "--eigenvalues 1e-9,1e-8 --metric final_error --step-size 0.1:1:3000 --beta 0:0.9:3000 --steps 20000"
    # A shell that starts the tests in the background has them ignore Ctrl-C.
    launcher = (
        "import signal, ctrl_momentum.cli; signal.signal(2, signal.default_int_handler); ctrl_momentum.cli.main()"
    )
    command = [sys.executable, "-c", launcher, "sweep", *options.split(), "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while not list(tmp_path.rglob("*.npy")) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, b"")
    assert list(tmp_path.rglob("*.npy"))


def test_a_sweep_saves_loads_tabulates_and_plots(tmp_path):
    found = errors()
    found.save(tmp_path / "map.npz")
    loaded = cm.load_sweep(tmp_path / "map.npz")
    assert loaded.to_dict() == found.to_dict()
    assert loaded.best().settings == found.best().settings
    frame = loaded.to_frame()
    assert frame.iloc[41].tolist() == [GRID["step_size"][1], GRID["beta"][1], found.values[1, 1]]
    boundary = loaded.plot().collections[-1].allsegs[0][0]
    assert boundary[:, 0] == pytest.approx(2 * (1 + boundary[:, 1]), abs=0.08)
    plt.close("all")


def test_a_format_one_file_keeps_opening():
    found = cm.load_sweep(Path(__file__).with_name("format-1.npz"))
    assert (found.metric, found.axes["step_size"].tolist()) == ("final_error", [0.5, 0.75])
    assert found.values == pytest.approx([0.25, 0.0625])
    assert found.predicted_rates == pytest.approx([0.5, 0.25])


def test_a_foreign_or_newer_file_is_refused(tmp_path):
    np.savez(tmp_path / "new.npz", format=2)
    (tmp_path / "text.npz").write_text("no")
    for name, cause in (("new.npz", "upgrade"), ("text.npz", "not a saved sweep")):
        with pytest.raises(cm.InputError, match=cause):
            cm.load_sweep(tmp_path / name)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--metric final-error --method adam --steps 20",
        "--metric settling_steps --step-size 0.001:1:9:log --beta 0.5",
        "--metric gain_margin --step-size 9,10 --beta 0.1,0.2 --delay 0:2:3",
    ],
)
def test_the_command_writes_its_map(cli_json, tmp_path, options):
    found = cli_json("sweep", "--eigenvalues", "0.01,1", *options.split(), "--out", tmp_path)
    assert cm.load_sweep(tmp_path / "sweep.npz").best().value == found["best"]["value"]
    assert {path.name for path in tmp_path.glob("sweep.*")} == {"sweep.npz", "sweep.png", "sweep.csv"}
    if not options:
        assert found["best"]["value"] == pytest.approx(9 / 11, abs=0.01)


def test_results_survive_pickling():
    found, poles = pickle.loads(pickle.dumps((errors(), cm.pole_map(cm.HeavyBall, step_size=0.01, beta=[0, 0.9]))))
    assert found.best().method == errors().best().method
    assert poles.critical_values == pytest.approx([0.81])


@pytest.mark.parametrize("metric", METRICS)
def test_the_best_cell_works_only_if_some_cell_is_stable(metric):
    # Descent on x²/2 is stable for steps under 2.
    assert cm.sweep(cm.GradientDescent, None, metric, step_size=[0.5, 3.0]).best().works
    assert not cm.sweep(cm.GradientDescent, None, metric, step_size=[2.5, 3.0]).best().works
