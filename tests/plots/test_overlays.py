import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ctrl_momentum as cm
from tests.plots.legibility import all_axes, flaws
from tests.plots.pairs import BETAS, BOWL, METHODS, PAIRS, drawn

HEAVY, AHEAD = (cm.feedback_loop(method) for method in METHODS.values())


def entries(ax):
    """The text and the colour of each entry in the figure's last legend."""
    box = [each.get_legend() for each in ax.figure.axes if each.get_legend()][-1]
    return [
        (" ".join(text.get_text().split()), handle) for text, handle in zip(box.texts, box.legend_handles, strict=True)
    ]


@pytest.mark.parametrize("kind", PAIRS)
def test_two_results_share_their_panels_and_are_named_by_what_differs(kind):
    make, settings, options = PAIRS[kind]
    ax = drawn(kind, count=1)
    panels, question = len(all_axes(ax.figure)), " ".join(ax.get_title().split()).partition("?")[0]
    make(list(settings.values())[1]).plot(ax, **options)
    assert len(all_axes(ax.figure)) <= panels
    assert " ".join(ax.get_title().split()).startswith(question)
    (one, first), (other, second) = entries(ax)[:2]
    assert first.get_color() != second.get_color()
    for text, name in zip((one, other), settings, strict=True):
        assert name in text.partition(":")[0]
        assert name not in ax.get_title()
    assert flaws(ax.figure) == []


def test_a_third_result_renames_the_first_two_and_a_label_stays():
    ax = HEAVY.step_response().plot()
    AHEAD.step_response().plot(ax, label="mine")
    cm.feedback_loop(HEAVY.method, 2).step_response().plot(ax)
    assert [text.partition(":")[0] for text, _ in entries(ax)[:3]] == ["HeavyBall, λ = 1", "mine", "HeavyBall, λ = 2"]
    assert ax.get_title().endswith("\nstep size = 0.5, β = 0.6")


@pytest.mark.parametrize("response", ["step_response", "frequency_response"])
def test_responses_that_differ_only_in_their_delay_are_named_by_it(response):
    ax = None
    for delay in (0, 1):
        ax = getattr(cm.feedback_loop(HEAVY.method, delay=delay), response)().plot(ax)
    assert [text.partition(":")[0] for text, _ in entries(ax)[:2]] == ["delay = 0", "delay = 1"]


def test_a_second_heat_map_is_refused_and_leaves_the_first_alone():
    heat = cm.sweep(cm.HeavyBall, BOWL, step_size=[0.1, 0.5, 1], beta=[0, 0.5])
    ax = heat.plot()
    with pytest.raises(cm.InputError, match="already hold a heat map"):
        heat.plot(ax)
    assert len(all_axes(ax.figure)) == 2


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (HEAVY.frequency_response(), HEAVY.step_response(), "hold a Bode plot"),
        (cm.cascade(HEAVY.method), cm.cascade(AHEAD.method), "block diagram"),
        (cm.simulate(HEAVY.method, BOWL), cm.simulate(HEAVY.method, cm.Quadratic([1, 2])), "another function"),
        (cm.pole_map(HEAVY.method, beta=BETAS), cm.pole_map(HEAVY.method, BETAS), "stand for the momentum"),
    ],
)
def test_an_overlay_with_no_meaning_is_refused(first, second, words):
    with pytest.raises(cm.InputError, match=words):
        second.plot(first.plot())


def test_the_view_grows_to_hold_a_second_path():
    ax = drawn("path")
    assert ax.viewLim.contains(-9, 5)
    assert ax.viewLim.contains(1, 1)


def test_cleared_axes_start_afresh():
    ax = HEAVY.step_response().plot()
    ax.clear()
    assert "Nesterov" in AHEAD.plot(ax).get_title()


def test_a_users_own_line_keeps_its_colour_and_its_entry():
    _, ax = plt.subplots()
    ax.plot([0, 1], color="#0072B2", label="mine")
    (_, ours), (text, _), *_ = entries(HEAVY.step_response().plot(ax))
    assert (text, ours.get_color() != "#0072B2") == ("mine", True)


def test_a_figure_pickles_though_its_problem_does_not():
    run = cm.simulate(HEAVY.method, cm.Objective(lambda x: np.tanh(x), minimizer=[0]), [1], 9)
    assert pickle.loads(pickle.dumps(run.plot().figure)).axes[0].get_title().startswith("How fast")
