"""The exact check refuses tampered proofs of every kind, in memory and in files."""

import dataclasses
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.certificates.checking.proof import is_bound
from ctrl_momentum.certificates.checking.rational import Rational
from ctrl_momentum.certificates.saved import migrated
from ctrl_momentum.certificates.search import envelopes as envelope_search
from ctrl_momentum.certificates.search.envelopes import envelopes
from ctrl_momentum.certificates.steps import start_levels
from tests.certificates.cases import CASES, L, M, certified

FORMAT_1_FILES = sorted((Path(__file__).parents[1] / "released").glob("certificate-*.json"))


@pytest.mark.parametrize("name", CASES)
def test_a_wider_claim_fails_the_check(name):
    certificate = certified(name)
    changes = [
        {"rate": certificate.rate - 1e-3 * (1 - certificate.rate)},
        {"m": 0.9 * M},
        {"L": 3 * L},
        {"delay": 1},
        {"relative_noise": 1.2 * certificate.relative_noise or 0.1},
        {"method": certificate.method.replace(step_size=0.9 * certificate.method.step_size)},
    ]
    if certificate.function_class != "monotone":
        changes.append({"function_class": "monotone"})
    if certificate.second_term:
        changes.append({"second_term": (0.0, 200.0)})
    assert certificate.check()
    for change in changes:
        assert not dataclasses.replace(certificate, **change).check(), change


@pytest.mark.parametrize("name", CASES)
def test_altered_numbers_fail_the_check(name):
    certificate = certified(name)
    proof, table = certificate.proof, certificate.proof.decrease
    forgeries = [{"decrease": np.triu(table)}, {"decrease": -table}, {"lyapunov": -proof.lyapunov}]
    if certificate.relative_noise:
        forgeries.append({"decrease": table - np.diag(np.diag(table))})
    for forgery in forgeries:
        assert not dataclasses.replace(certificate, proof=dataclasses.replace(proof, **forgery)).check(), forgery


def test_inequalities_between_calls_count_for_nothing_in_a_sector():
    smooth = cm.certify(cm.Nesterov.standard(M, L), M, L)
    assert not dataclasses.replace(smooth, function_class="sector").check()


@pytest.mark.parametrize("name", CASES)
def test_a_file_holds_the_whole_claim(name, tmp_path):
    certificate, path = certified(name), tmp_path / "proof.json"
    certificate.save(path)
    loaded, saved = cm.load_certificate(path), json.loads(path.read_text())
    assert saved["format"] == (1 if name == "smooth" else 2)
    assert (loaded.to_bytes(), loaded.explanation) == (certificate.to_bytes(), certificate.explanation)
    path.write_text(json.dumps(saved | {"rate": saved["rate"] - 1e-3}))
    with pytest.raises(cm.InputError, match="proves nothing"):
        cm.load_certificate(path)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("calls", 1, "length"), "1/4", "stand still"),
        (("calls", 1, "length"), "0", "must be positive"),
        (("calls", 1, "kind"), "resolvent", "proves nothing"),
        (("calls", 1, "kind"), "hessian", "choose from"),
        (("matrix", 0, 0), "1/1000", "stand still"),
        (("matrix", 1, 3), "1", "earlier answers"),
        (("matrix", 1), ["1"], "not a saved certificate"),
        (("calls",), [], "make a call"),
    ],
)
def test_an_altered_rule_in_a_file_is_refused(place, value, cause, tmp_path):
    saved = json.loads(certified("monotone, prox").to_bytes())
    part = saved["steps"][0]
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    (tmp_path / "proof.json").write_text(json.dumps(saved))
    with pytest.raises(cm.InputError, match=cause):
        cm.load_certificate(tmp_path / "proof.json")


@pytest.mark.parametrize("path", FORMAT_1_FILES, ids=lambda path: path.stem)
def test_format_1_means_the_same_as_format_2(path, tmp_path):
    old = json.loads(path.read_text())
    new = migrated(old)
    assert (new["format"], "matrices" in new) == (2, False)
    (tmp_path / "proof.json").write_text(json.dumps(new))
    assert json.loads(cm.load_certificate(tmp_path / "proof.json").to_bytes()) == old


@pytest.mark.parametrize("name", ["smooth", "period", "prox", "monotone, noise"])
def test_an_altered_bound_fails_the_check(name):
    certificate = certified(name)
    claim, rate = certificate._claim, certificate.rate
    start = start_levels(certificate.method, claim.order)
    envelope = next(envelopes(claim, certificate.memory, rate, start))
    assert is_bound(envelope, claim, rate, start)
    if claim.order > 1:
        assert not is_bound(envelope, claim, rate, start + np.array([0, 50]))
    assert not is_bound(envelope, claim, rate - 1e-3, start)
    for change in [
        {"constant": 0.5 * envelope.constant},
        {"level": 0.5 * envelope.level},
        {"level": 0.0},
        {"at_start": -envelope.at_start},
    ]:
        assert not is_bound(envelope._replace(**change), claim, rate, start), change


def test_a_bound_must_hold_at_every_step_of_a_period(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class WaitsAndLeaps(cm.Method):
        period = 2

        def update(self, state, gradient, k):
            return (state[0] - (0.01, 1)[k] * gradient(state[0]),)

    certificate, honest = cm.certify(WaitsAndLeaps(), 0.9, 1, tolerance=0.01), envelope_search._conditions

    def as_if_the_bound_did_not_shrink_within_a_period(lyapunov, rate, at_start):
        lyapunov.iterates[1] *= rate
        return honest(lyapunov, rate, at_start)

    monkeypatch.setattr(envelope_search, "_conditions", as_if_the_bound_did_not_shrink_within_a_period)
    claim, rate, start = certificate._claim, certificate.rate, np.array([Fraction(1)])
    forged = next(envelopes(claim, certificate.memory, rate, start))
    # The first step leaves 0.99 of the distance.
    assert forged.constant * rate < 0.99
    assert not is_bound(forged, claim, rate, start)


def test_positive_definiteness_is_decided_exactly():
    rng = np.random.default_rng(0)
    for size in range(2, 8):
        factor = Rational.of(rng.normal(size=(size - 1, size)))
        singular, unit = factor.T @ factor, Rational.identity(size)
        assert not singular.is_positive_definite()
        for nudge in (Fraction(1, 2**bits) for bits in (20, 90, 94, 96, 98, 400)):
            assert (singular + unit * nudge).is_positive_definite()
            assert not (singular - unit * nudge).is_positive_definite()
