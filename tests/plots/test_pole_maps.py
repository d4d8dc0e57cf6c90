import json

import numpy as np
import pytest
from matplotlib.collections import LineCollection, PathCollection

import ctrl_momentum as cm
from tests.plots.legibility import all_axes
from tests.plots.pairs import BETAS


def segments(ax):
    ends = np.concatenate([each.get_segments() for each in ax.collections if isinstance(each, LineCollection)])
    return ends[..., 0] + 1j * ends[..., 1]


def marked(ax, marker):
    return {complex(*point.round(9)) for line in ax.lines if line.get_marker() == marker for point in line.get_xydata()}


def test_several_methods_and_curvatures_have_their_own_poles_under_one_colour_bar():
    maps = cm.pole_map([cm.HeavyBall, cm.Nesterov], curvature=[0.04, 0.25], step_size=1, beta=BETAS)
    roots = np.array([0.2, 0.5])
    assert np.ravel(maps.critical_values) == pytest.approx([*(1 - roots) ** 2, *(1 - roots) / (1 + roots)])
    assert json.loads(json.dumps(maps.to_dict()))["curvatures"] == [0.04, 0.25] * 2
    ax = maps.plot()
    assert [each.get_ylabel() for each in all_axes(ax.figure)] == ["imaginary part", "momentum β"]
    assert ax.get_legend().texts[3].get_text() == "Nesterov, λ = 0.25: critical at β = 0.3333"


def test_the_colour_bar_widens_for_a_second_map():
    ax = cm.pole_map(cm.HeavyBall, step_size=0.1, beta=[0.2, 0.5]).plot()
    cm.pole_map(cm.Nesterov, step_size=0.1, beta=[0, 0.9]).plot(ax)
    assert ax.child_axes[0].get_ylim() == (0, 0.9)


@pytest.mark.parametrize(
    ("method", "arguments", "words"),
    [
        ([], {"beta": BETAS}, "0 maps"),
        (cm.HeavyBall, {"curvature": BETAS, "step_size": 1, "beta": [0, 0.5]}, "30 maps"),
        ([cm.HeavyBall, cm.GradientDescent], {"step_size": 1, "beta": BETAS}, "GradientDescent has no parameter beta"),
        ([cm.HeavyBall(1, BETAS), cm.HeavyBall(1 + BETAS, 0)], {}, "vary the same parameter"),
    ],
)
def test_maps_that_cannot_share_a_figure_are_refused(method, arguments, words):
    with pytest.raises(cm.InputError, match=words):
        cm.pole_map(method, **arguments)


@pytest.mark.parametrize("h", np.random.default_rng(0).uniform(0.01, 0.8, 4))
def test_three_values_in_any_order_give_smooth_branches_on_the_true_locus(h):
    """Against β, heavy ball's complex poles lie on the circle of radius √h round 1."""
    steps = segments(cm.pole_map(cm.HeavyBall, step_size=h, beta=[0.99, 0, 0.3]).plot())
    assert np.abs(np.diff(steps)).max() < 0.06
    assert np.abs(steps[steps.imag != 0] - 1) == pytest.approx(h**0.5)


def test_a_pole_that_passes_through_infinity_draws_no_line_across_the_circle():
    # The pole is 1/(1 + λ), which for these curvatures is never within 1/2 of 0.
    steps = segments(cm.pole_map(cm.ProximalPoint(1), np.linspace(-2.9, 0.9, 8)).plot())
    assert (steps.real.prod(axis=1) > 0).all()


def test_arrowheads_point_the_way_that_the_parameter_rises():
    ax = cm.pole_map(cm.GradientDescent, step_size=[2, 0.1]).plot()
    (heads,) = (each for each in ax.collections if isinstance(each, PathCollection))
    assert {np.sign(path.vertices[0, 0]) for path in heads.get_paths()} == {-1}


def test_a_root_locus_marks_the_open_loops_poles_and_zero():
    ax = cm.pole_map(cm.Nesterov(1, 0.6), np.linspace(0.1, 1, 9), delay=1).plot()
    assert (marked(ax, "x"), marked(ax, "o")) == ({0, 0.6, 1}, {0.375})


def test_the_zoom_closes_in_on_critical_damping():
    locus = cm.pole_map(cm.HeavyBall, step_size=1e-4, beta=np.linspace(0.9, 0.999, 9))
    view = locus.plot(zoom="critical").viewLim
    assert (view.contains(0.99, 0), view.contains(1, 0), view.width < 0.03) == (True, True, True)
    assert locus.plot(zoom=(0.5j, 0.25)).axis() == (-0.25, 0.25, 0.25, 0.75)


@pytest.mark.parametrize(
    ("zoom", "words"), [("critical", "no two poles meet"), ("in", "centre, radius"), ((1, 0), "positive")]
)
def test_a_zoom_on_nothing_is_refused(zoom, words):
    with pytest.raises(cm.InputError, match=words):
        cm.pole_map(cm.GradientDescent, step_size=[0.1, 1]).plot(zoom=zoom)


@pytest.mark.parametrize(("curvature", "value"), [(101, "−100"), (1 - 30j, "0+30j")])
def test_a_far_pole_gets_an_arrow_and_its_value_and_the_circle_stays_large(curvature, value):
    ax = cm.feedback_loop(cm.GradientDescent(1), curvature).plot()
    arrow, text = ax.texts
    assert (text.get_text(), ax.get_xlim()) == (value, (-1.5, 1.5))
    assert np.angle(complex(*arrow.xy) / (1 - curvature)) == pytest.approx(0)
