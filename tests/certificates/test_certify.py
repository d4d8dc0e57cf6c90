import csv
import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import ctrl_momentum as cm
from ctrl_momentum.certificates.checking.proof import flaw
from ctrl_momentum.certificates.claim import Call, Claim, Proof, Step
from ctrl_momentum.certificates.search.rates import RateSearch
from tests.certificates.cases import ProximalMomentum
from tests.rules import LINEAR, FourState

HERE = Path(__file__).parent
ROWS = list(csv.DictReader((HERE / "rates.csv").read_text().splitlines()))
NESTEROV = cm.Nesterov.standard(1, 10)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['method']}-{row['kappa']}")
def test_reference_rates(row):
    method, m = (
        cm.GeneralMomentum(*(float(row[name]) for name in ("step_size", "beta", "gamma"))),
        1 / float(row["kappa"]),
    )
    usual, deep = cm.certify(method, m, 1), cm.certify(method, m, 1, memory=7)
    if row["rate_memory_1"] == "none":
        assert usual.status == deep.status == "counterexample"
        assert usual.counterexample.run().errors[-1] > 0.1
    else:
        floor = float(row["lower_bound"]) - 5e-7
        assert floor <= usual.rate < float(row["rate_memory_1"]) + 1e-4
        assert floor <= deep.rate < float(row["rate_best_memory"]) + 1e-4


@pytest.mark.parametrize("scale", [1e-9, 1, 1e7])
@pytest.mark.parametrize("kappa", [1e2, 1e4, 1e6])
def test_triple_momentum_is_certified_at_its_true_rate_at_any_scale(kappa, scale):
    rate = cm.certify(cm.TripleMomentum.optimal(scale, kappa * scale), scale, kappa * scale).rate
    assert 0.999 < (1 - rate) * kappa**0.5 <= 1


def random_function(rng, m, L):
    """Curvature m, plus sharp softplus ridges that add up to at most L − m."""
    ridges = rng.normal(size=(rng.integers(1, 5), 3))
    ridges /= np.linalg.norm(ridges, 2)
    sharpness, offsets = 10 ** rng.uniform(0, 1), rng.normal(size=len(ridges))
    pull = expit(sharpness * offsets)
    return cm.Objective(
        lambda x: m * x + (L - m) * 4 / sharpness * (expit(sharpness * (ridges @ x + offsets)) - pull) @ ridges,
        minimizer=np.zeros(3),
    )


def test_no_real_run_beats_its_certificate():
    rng, certified = np.random.default_rng(0), 0
    for _ in range(80):
        L, delay = 10 ** rng.uniform(0.3, 2), int(rng.integers(3) * (rng.random() < 0.4))
        method = cm.GeneralMomentum(
            rng.uniform(0.1, 1.5) / L / (1 + 2 * delay), rng.uniform(0, 0.7), rng.uniform(0, 0.7)
        )
        found = cm.certify(method, 1, L, delay, tolerance=0.05)
        if found.status == "certified":
            certified += 1
            for problem in (
                random_function(rng, 1, L),
                cm.PolygonBowl(rng.integers(3, 7), rng.normal(size=2), 1, L),
                cm.Quadratic([1, L]),
            ):
                errors = cm.simulate(method, problem, 3 * rng.normal(size=problem.dimension), 250, delay).errors
                assert (errors <= found.bound(250) * errors[0] + 1e-12).all()
            assert found.rate >= found.local_rate
    assert certified > 50


@pytest.mark.parametrize("method", LINEAR, ids=str)
def test_every_linear_rule_can_be_certified_saved_and_checked(method, tmp_path):
    found = cm.certify(method, 1, 2, delay=1)
    assert found.local_rate <= found.rate < 1
    found.save(tmp_path / "proof.json")
    assert cm.load_certificate(tmp_path / "proof.json").rate == found.rate


def test_a_lowered_rate_or_an_altered_claim_fails_the_check():
    found = cm.certify(NESTEROV, 1, 10)
    assert found.check()
    changes = [
        {"rate": found.rate - 1e-4},
        {"method": NESTEROV.replace(beta=0.3)},
        {"method": cm.HeavyBall(**NESTEROV.parameters)},
        {"m": 0.99},
        {"L": 12.0},
        {"delay": 1},
        {"function_class": "sector"},
        {"rate": 1.5},
    ]
    for change in changes:
        assert not dataclasses.replace(found, **change).check(), change


def test_forged_proofs_of_an_impossible_rate_fail_the_check():
    found = cm.certify(cm.GradientDescent(0.1), 1, 10, memory=1)
    proof, claim = found.proof, dataclasses.replace(found, rate=0.7)
    forgeries = [
        {"lyapunov": 0 * proof.lyapunov, "values": 0 * proof.values, "decrease": 0 * proof.decrease},
        {"lyapunov": -proof.lyapunov, "values": -proof.values},
        {"decrease": -proof.decrease},
        {"lyapunov": np.nan * proof.lyapunov},
    ]
    for forgery in forgeries:
        assert not dataclasses.replace(claim, proof=dataclasses.replace(proof, **forgery)).check()


def test_each_condition_of_the_check_is_needed():
    def verdict(a, lyapunov, rate, into=0.0, out=1.0):
        """x⁺ = a·x with no gradient, V = lyapunov·x², and multipliers on q(0, *) and q(*, 0)."""
        proof = Proof(np.eye(1), np.array([[lyapunov]]), np.zeros(0), np.zeros((1, 1)), np.array([[0, into], [out, 0]]))
        step = Step(np.array([[a, 0], [1, 0]]), (Call("gradient"),))
        return flaw(proof, Claim((step,), 1, 2), rate)

    assert verdict(0.5, 10, 0.9) is None
    assert "shrink" in verdict(0.9, 10, 0.5)
    assert "not positive" in verdict(2.0, -10, 0.5)
    assert "shrink" in verdict(0.5, 10, 0.9, into=2.0)
    assert "negative" in verdict(0.5, 10, 0.9, into=-1.0)


def test_a_solver_that_lies_gets_no_certificate(monkeypatch):
    honest = RateSearch.solve
    monkeypatch.setattr(RateSearch, "solve", lambda self, rate: honest(self, rate)._replace(rate=0.5))
    assert cm.certify(NESTEROV, 1, 10).status == "unknown"


def test_the_sector_class_follows_the_circle_criterion():
    omega = np.linspace(1e-4, np.pi, 4000)
    for s, beta in np.random.default_rng(2).uniform([0.01, 0], [0.3, 0.9], (40, 2)):
        loop = cm.feedback_loop(cm.HeavyBall(s, beta), 10)
        clear = loop.stable and (np.abs(loop.open_at(omega) + 5.5) > 4.5).all()
        assert (cm.certify(loop.method, 1, 10, function_class="sector").status == "certified") == clear
    assert cm.certify(cm.GradientDescent(2 / 11), 1, 10, function_class="sector").rate == pytest.approx(
        9 / 11, abs=1e-5
    )


def test_the_command_saves_a_proof_and_checks_it_again(cli, cli_json, tmp_path):
    found = cli_json(
        *["certify", "--method", "gradient-descent", "--step-size", "0.1", "--m", "1", "--L", "10", "--out"], tmp_path
    )
    assert found["rate"] == pytest.approx(0.9, abs=1e-5)
    file = tmp_path / "certificate.json"
    assert cli_json("certify", "--check", file)["valid"]
    claim = json.loads(file.read_text())
    for change, status in [
        ({"rate": 0.89}, 1),
        ({"relative_noise": 0.9}, 1),
        ({"method": {"name": "GradientDescent", "step_size": 0.05}}, 1),
        ({"method": {"name": "os.system"}}, 2),
        ({"format": 3}, 2),
        ({"proof": 3}, 2),
        ({"delay": 10**9}, 2),
    ]:
        file.write_text(json.dumps(claim | change))
        assert cli("certify", "--check", file)[0] == status
        with pytest.raises(cm.InputError):
            cm.load_certificate(file)


def test_a_format_one_file_keeps_opening():
    assert cm.load_certificate(HERE / "format-1.json").rate == pytest.approx(0.751821, abs=1e-5)


def test_a_users_rule_is_saved_as_its_matrices(tmp_path):
    cm.certify(FourState(0.05), 1, 4).save(tmp_path / "proof.json")
    loaded = cm.load_certificate(tmp_path / "proof.json")
    assert loaded.method is None
    assert loaded.matrices[0].astype(float) == pytest.approx(cm.trace(FourState(0.05)).A)


@pytest.mark.parametrize(("method", "version"), [(FourState(0.05), 1), (ProximalMomentum(0.1, 0.3), 2)])
def test_a_users_rule_keeps_its_bound_in_a_file(method, version, tmp_path):
    original, path = cm.certify(method, 1, 4, memory=1), tmp_path / "proof.json"
    original.save(path)
    saved, bound = json.loads(path.read_text()), cm.load_certificate(path).bound(30)
    assert saved["format"] == version
    assert bound.tolist() == original.bound(30).tolist()
    assert (cm.simulate(method, cm.Quadratic([1]), [1], 30).errors <= bound).all()

    def loaded(**start):
        path.write_text(json.dumps({name: saved[name] for name in saved.keys() - {"start"}} | start))
        return cm.load_certificate(path)

    assert np.isnan(loaded().constant)
    assert np.isnan(loaded(start=["1/2", *saved["start"][1:]]).constant)
    with pytest.raises(cm.InputError, match="each state"):
        loaded(start=["1"])
    with pytest.raises(cm.InputError, match="characters"):
        loaded(start=["1" * 800, *saved["start"][1:]])
    with pytest.raises(cm.InputError, match="steps"):
        original.bound(10**12)


def test_the_report_sets_the_certified_rate_beside_the_others(cli_json):
    found = cli_json(
        *[
            "report",
            "--eigenvalues",
            "1,10",
            "--method",
            "nesterov",
            "--step-size",
            "0.1",
            "--beta",
            "0.5194938532959157",
        ]
    )
    rates = [found[f"{kind}_rate"] for kind in ("predicted", "observed", "certified")]
    assert rates == pytest.approx([1 - 0.1**0.5, 1 - 0.1**0.5, 0.751821], abs=1e-5)


def test_a_function_that_is_negative_through_its_values_is_no_proof():
    found = cm.certify(NESTEROV, 1, 10, tolerance=0.5)
    forged = dataclasses.replace(found.proof, values=found.proof.values - 1e6)
    assert "not positive" in dataclasses.replace(found, proof=forged).flaw()
