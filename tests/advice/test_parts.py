"""An assessment does only the work that is asked of it, and does it once."""

import pytest

import ctrl_momentum as cm
from ctrl_momentum.advice import measurement


def test_the_models_figures_need_no_real_run(monkeypatch):
    for runner in ("compare_exact", "compare_noisy", "run_rule"):
        monkeypatch.delattr(measurement, runner)
    assessment = cm.assess(cm.GradientDescent(0.5), cm.Quadratic([0.2, 1]))
    assert (assessment.predicted_rate, assessment.gain_margin, assessment.max_step_size) == pytest.approx((0.9, 4, 2))


def test_a_noisy_run_of_a_given_length_needs_no_comparison(monkeypatch):
    for runner in ("compare_exact", "compare_noisy"):
        monkeypatch.delattr(measurement, runner)
    assert cm.assess(cm.GradientDescent(0.5), cm.Quadratic([1.0]), steps=7, noise=0.1).run.steps == 7


def test_each_end_of_a_large_networks_spectrum_is_searched_for_once(monkeypatch):
    torch = pytest.importorskip("torch")
    from ctrl_momentum.networks import curvature

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 80), torch.nn.Tanh(), torch.nn.Linear(80, 1))
    problem = cm.TorchProblem(model, torch.nn.MSELoss(), torch.randn(20, 3), torch.randn(20, 1))
    assessment = cm.assess(cm.GradientDescent(0.01), problem, steps=30)
    searches, search = [], curvature.greatest_eigenvalue

    def counted(*arguments, **options):
        searches.append(arguments)
        return search(*arguments, **options)

    monkeypatch.setattr(curvature, "greatest_eigenvalue", counted)
    assert assessment.gain_margin > 0
    assert len(searches) == 1
    assessment.to_dict()
    assert len(searches) == 2
