import matplotlib.pyplot as plt
import pytest

import ctrl_momentum as cm
from ctrl_momentum.plots.canvas import grown
from ctrl_momentum.reports.figures import panels
from tests.plots.legibility import drawn_texts, flaws
from tests.plots.pairs import BETAS, BOWL, drawn

SLIDES = "ctrl_momentum.slides"
SAMPLE = ("bode", "step", "pole map", "pid", "limit cycle", "schedule", "complex region")


@pytest.mark.parametrize("kind", SAMPLE)
def test_on_a_slide_no_text_is_small_overlaps_or_is_cut_off(kind):
    with plt.style.context(SLIDES):
        figure = drawn(kind).figure
        assert flaws(figure) == []
        assert min(text.get_fontsize() for text in drawn_texts(figure)) > 16


@pytest.mark.parametrize(
    ("methods", "curvatures", "least_share"),
    [([cm.HeavyBall], [0.01, 0.03, 0.1, 0.3, 0.5, 1, 2], 0.7), ([cm.HeavyBall, cm.Nesterov], [0.01, 0.1, 1], 0.5)],
)
def test_on_a_slide_many_pole_maps_leave_the_circle_large(methods, curvatures, least_share):
    with plt.style.context(SLIDES):
        ax = cm.pole_map(methods, curvature=curvatures, step_size=0.9, beta=BETAS).plot()
        assert flaws(ax.figure) == []
        assert ax.bbox.height > least_share * ax.figure.bbox.height


def test_a_users_figure_keeps_its_size_and_each_colour_bar_stays_by_its_own_panel():
    figure, (left, right) = plt.subplots(1, 2, figsize=(15, 4), layout="constrained")
    cm.pole_map(cm.HeavyBall, curvature=[0.01, 0.03, 0.1, 0.3, 0.5, 1, 2], step_size=0.9, beta=BETAS).plot(left)
    cm.pole_map(cm.HeavyBall, step_size=0.9, beta=BETAS).plot(right)
    assert (flaws(figure), figure.get_size_inches().tolist()) == ([], [15, 4])
    for ax in (left, right):
        assert 0 < ax.child_axes[0].bbox.x0 - ax.bbox.x1 < 0.1 * ax.bbox.width


def test_on_a_slide_an_oscillators_three_panels_each_have_room():
    with plt.style.context(SLIDES):
        figure = cm.continuous(cm.Nesterov(0.1, 0.8), 2.0).plot().figure
        assert flaws(figure) == []
        assert min(ax.bbox.height for ax in figure.axes) > 0.25 * figure.bbox.height


@pytest.mark.parametrize("size", [10, 20])
def test_an_unstable_report_is_legible(size):
    with plt.rc_context({"font.size": size}):
        for panel in panels(cm.assess(cm.Nesterov(4, 0.9), BOWL)):
            figure, ax = plt.subplots(figsize=grown(panel.size), layout="constrained")
            panel.paint(ax)
            assert flaws(figure) == [], panel.name


@pytest.mark.parametrize("layout", [None, "constrained", "tight", "tight afterwards"])
def test_legends_fit_in_a_users_own_figure(layout):
    figure, axes = plt.subplots(1, 2, figsize=(12, 5), layout=None if layout == "tight afterwards" else layout)
    cm.pole_map(cm.HeavyBall, curvature=[0.01, 0.1, 1], step_size=0.9, beta=BETAS).plot(axes[0])
    drawn("step", axes[1])
    if layout == "tight afterwards":
        figure.tight_layout()
    assert flaws(figure) == []


def test_the_check_sees_each_kind_of_flaw():
    figure, ax = plt.subplots()
    ax.set(xticks=[0.5, 0.51], xlabel="wide " * 40)
    ax.plot([0, 1], label="hiding")
    ax.legend()
    assert {flaw.partition(":")[0] for flaw in flaws(figure)} == {"cut off", "overlap", "on a panel"}
