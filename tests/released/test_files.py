"""Files that version 0.1.0 wrote must load whole, and still mean what they meant."""

import dataclasses
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ctrl_momentum as cm
from tests import oracles
from tests.released.record import CERTIFICATES, SWEEPS

HERE = Path(__file__).parent


def load_sweep(name):
    return cm.load_sweep(HERE / f"sweep-{name}.npz")


@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweep_loads_with_all_that_its_file_holds(name):
    with np.load(HERE / f"sweep-{name}.npz") as archive:
        stored = dict(archive)
    header, sweep = json.loads(stored["header"].item()), load_sweep(name)
    axes = header.pop("axes")
    assert {key: getattr(sweep, key) for key in header} == header
    assert [(key, axis.tolist()) for key, axis in sweep.axes.items()] == list(axes.items())
    np.testing.assert_array_equal(sweep.values, stored["values"])
    rates = stored["values"] if sweep.metric == "rate" else stored.get("predicted_rates")
    np.testing.assert_array_equal(sweep.predicted_rates, rates)
    assert sweep.to_frame()[sweep.metric].tolist() == stored["values"].ravel().tolist()
    best = np.max if sweep.metric == "gain_margin" else np.min
    assert sweep.best().value == best(stored["values"])
    if len(axes) == 2:
        assert sweep.plot().collections
        plt.close("all")


@pytest.mark.parametrize("name", SWEEPS)
def test_the_same_call_gives_the_stored_sweep(name):
    stored, fresh = load_sweep(name), SWEEPS[name]()
    assert list(fresh.axes) == list(stored.axes)
    np.testing.assert_allclose(fresh.values, stored.values, rtol=1e-9)


def test_stored_predictions_lie_on_the_axes_that_they_name():
    for cell in load_sweep("rate-delay").to_frame().itertuples():
        rates = [oracles.family_rate(cell.step_size * curvature, cell.beta, 0, cell.delay) for curvature in (1, 4)]
        assert cell.rate == pytest.approx(max(rates))
    for cell in load_sweep("gain-margin").to_frame().itertuples():
        assert cell.gain_margin == pytest.approx(2 * (1 + cell.beta) / (1 + 2 * cell.beta) / (4 * cell.step_size))


@pytest.mark.parametrize("name", CERTIFICATES)
def test_a_certificate_loads_whole_and_proves_its_rate_but_no_better(name, cli):
    path = HERE / f"certificate-{name}.json"
    stored, certificate = json.loads(path.read_text()), cm.load_certificate(path)
    assert json.loads(certificate.to_bytes()) == stored
    assert certificate.check()
    assert not dataclasses.replace(certificate, rate=certificate.rate - 0.01).check()
    assert cli("certify", "--check", path)[0] == 0


@pytest.mark.parametrize("name", CERTIFICATES)
def test_the_same_call_proves_the_stored_claim(name):
    stored, fresh = cm.load_certificate(HERE / f"certificate-{name}.json"), CERTIFICATES[name]()
    assert stored.method == (None if name == "own-rule" else fresh.method)
    assert (stored.m, stored.L, stored.delay) == (fresh.m, fresh.L, fresh.delay)
    assert stored.function_class == fresh.function_class
    # Both are within certify's default tolerance of the best rate.
    assert fresh.rate == pytest.approx(stored.rate, abs=2e-5 * (1 - stored.rate))
