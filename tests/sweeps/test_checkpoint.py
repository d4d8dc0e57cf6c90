import functools
import importlib
import sys
import threading

import numpy as np
import pytest
import scipy.sparse

import ctrl_momentum as cm
from ctrl_momentum.sweeps.fingerprint import fingerprint
from tests.processes import run_python
from tests.rules import RULE_FILE

STEP_SIZES = np.linspace(0.01, 0.4, 600)
STEPS = 3


def interrupt(done, total):
    if done > total / 2:
        raise KeyboardInterrupt


def descend(folder, method=cm.GradientDescent, problem=None, progress=None):
    """The errors after three steps from x = 1, by default on x²/2."""
    options = {"x0": [1], "steps": STEPS, "checkpoint": folder, "progress": progress}
    return cm.sweep(method, problem, "final_error", step_size=STEP_SIZES, **options).values


def leave_unfinished(folder, *arguments):
    with pytest.raises(KeyboardInterrupt):
        descend(folder, *arguments, progress=interrupt)


def resume(folder, *arguments):
    """The values, and how many of them came from the checkpoint."""
    counts = []
    return descend(folder, *arguments, progress=lambda done, _: counts.append(done)), counts[0]


def errors_with_gain(gain):
    return pytest.approx(np.abs(1 - gain * STEP_SIZES) ** STEPS)


# The gain applies only to small steps, so that trying the rule at the grid's last cell cannot reveal it.
@pytest.mark.parametrize(
    ("top", "gain", "sibling"),
    [
        ("from gains import GAIN", "GAIN", "GAIN = {}"),
        ("import gains", "gains.GAIN", "GAIN = {}"),
        ("from gains import GAIN", "globals()['GAIN']", "GAIN = {}"),
        ("from gains import gain", "gain()", "def gain(): return {}"),
        ("from gains import gain", "gain()", "def gain(value={}): return value"),
        ("from gains import gain", "gain()", "gain = (lambda value: lambda: value)({})"),
        ("from gains import gain", "gain()", "import functools\n@functools.cache\ndef gain(): return {}"),
        ("from gains import CONFIG", "CONFIG['gains'][0]", "CONFIG = dict(gains=[{}], names=set('abc'))"),
        ("from gains import Config", "Config().gain", "class Config:\n    gain = property(lambda self: {})"),
        ("def gain(): from gains import GAIN; return GAIN", "gain()", "GAIN = {}"),
    ],
)
def test_a_change_to_anything_that_the_rule_reads_starts_afresh(users_folder, tmp_path, top, gain, sibling):
    def rule_with(value):
        source = RULE_FILE.format(top=top, gain=f"(1 + (self.step_size < 0.3) * ({gain} - 1))")
        sys.path.append(str(users_folder(my_rules=source, gains=sibling.format(value))))
        return importlib.import_module("my_rules").Scaled

    leave_unfinished(tmp_path, rule_with(1))
    values, reused = resume(tmp_path, rule_with(2))
    assert (values, reused) == (errors_with_gain(np.where(STEP_SIZES < 0.3, 2, 1)), 0)
    values, reused = resume(tmp_path, rule_with(1))
    assert (values, reused > 0) == (errors_with_gain(1), True)


def test_a_change_to_the_gradient_far_from_the_start_starts_afresh(tmp_path):
    config = {"slope": 1}
    problem = cm.Objective(lambda x: x if abs(x[0]) > 0.9 else config["slope"] * x, minimizer=[0])
    leave_unfinished(tmp_path, cm.GradientDescent, problem)
    config["slope"] = 0
    values, reused = resume(tmp_path, cm.GradientDescent, problem)
    stalled = STEP_SIZES > 0.1
    assert (values[stalled], reused) == (pytest.approx(1 - STEP_SIZES[stalled]), 0)


def test_a_change_to_a_file_that_the_gradient_reads_starts_afresh(tmp_path):
    file = tmp_path / "gain"
    problem = cm.Objective(lambda x: float(file.read_text()) * x, minimizer=[0])
    file.write_text("1")
    leave_unfinished(tmp_path, cm.GradientDescent, problem)
    file.write_text("2")
    assert resume(tmp_path, cm.GradientDescent, problem) == (errors_with_gain(2), 0)


def test_a_users_rule_resumes_in_another_process(users_folder, tmp_path):
    script = RULE_FILE.format(top="import gains, sys", gain="gains.GAIN * len(gains.NAMES)")
    script += """
def stop(done, total):
    if done:
        sys.exit(str(done))
    print("afresh")

problem = cm.LeastSquares([[1], [2]], [1, 2])
cm.sweep(Scaled, problem, delay=[0, 1], step_size=0.1, checkpoint=sys.argv[1], progress=stop)
"""
    file = users_folder(script=script, gains="GAIN = 0.25\nNAMES = {'a', 'b', 'c', 'd'}") / "script.py"
    outputs = [run_python(file, tmp_path, PYTHONHASHSEED=seed)[1].strip() for seed in (1, 2)]
    assert outputs == [b"afresh", b""]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content, _: content[:-64] + bytes(64),
        lambda content, _: content[:200] + bytes(8) + content[208:],
        lambda content, _: content[:-40],
        lambda content, _: b"",
        lambda _, other: other,
    ],
    ids=["zeroed tail", "zeroed cell", "truncated", "empty", "another tile"],
)
def test_a_damaged_tile_is_computed_again(tmp_path, damage):
    leave_unfinished(tmp_path)
    (folder,) = tmp_path.iterdir()
    (folder / "0.npy").write_bytes(damage((folder / "0.npy").read_bytes(), (folder / "1.npy").read_bytes()))
    assert descend(tmp_path) == errors_with_gain(1)


def test_a_sweep_goes_on_when_an_equal_one_finishes_first(tmp_path):
    others = []

    def finish_another(done, total):
        if done and not others:
            others.append(descend(tmp_path))

    assert [descend(tmp_path, progress=finish_another), *others] == [errors_with_gain(1)] * 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array, scipy.sparse.coo_array, scipy.sparse.csc_matrix])
def test_an_array_counts_by_each_entry_and_its_place(kind):
    matrices = [np.eye(200), np.eye(200), np.eye(200)[::-1], np.eye(200)]
    matrices[3][100, 100] = 2
    first, same, moved, changed = (fingerprint(kind(matrix)) for matrix in matrices)
    assert first == same
    assert len({first, moved, changed}) == 3


def test_a_network_counts_by_its_weights(torch):
    def network(seed):
        torch.manual_seed(seed)
        return torch.nn.Linear(3, 2).bfloat16()

    assert fingerprint(network(0)) == fingerprint(network(0)) != fingerprint(network(1))


def test_a_problem_is_the_same_once_its_spectrum_is_known():
    fresh, used = cm.Quadratic([1, 2]), cm.Quadratic([1, 2])
    used.spectrum()
    assert fingerprint(fresh) == fingerprint(used)


def test_a_function_counts_inside_a_librarys_wrapper():
    for wrap in (np.vectorize, functools.partial, functools.singledispatch):
        assert fingerprint(wrap(lambda x: x)) == fingerprint(wrap(lambda x: x)) != fingerprint(wrap(lambda x: -x)), wrap


def test_what_cannot_be_looked_into_never_matches_but_a_lock_does():
    numbers = (n for n in range(3))
    assert fingerprint(numbers) != fingerprint(numbers)
    assert fingerprint(threading.Lock()) == fingerprint(threading.Lock())
