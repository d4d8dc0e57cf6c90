import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest

import ctrl_momentum as cm

LOOP = cm.feedback_loop(cm.Nesterov(0.5, 0.9))


def labels(ax):
    return [label for each in ax.figure.axes for label in each.get_legend_handles_labels()[1]]


def test_the_bode_plot_reaches_pi_and_shows_the_true_margins():
    ax = LOOP.frequency_response().plot()
    assert ax.lines[0].get_xdata()[-1] == np.pi
    assert labels(ax) == ["gain margin 2.714", "phase margin 33.9°, delay margin 0.635 steps"]


def test_the_nyquist_plot_marks_the_gain_margin_on_the_real_axis():
    ax = LOOP.frequency_response().plot(kind="nyquist")
    marker = next(line for line in ax.lines if line.get_label().startswith("gain"))
    assert marker.get_xydata()[0] == pytest.approx([-0.5 * 2.8 / 3.8, 0])


def test_the_pole_map_is_round_with_a_colour_bar_and_changes_no_settings():
    before = {key: value for key, value in mpl.rcParams.items() if key != "backend"}
    ax = cm.pole_map(cm.HeavyBall, step_size=0.01, beta=np.linspace(0, 0.99, 30)).plot()
    assert ax.get_aspect() == 1
    assert ax.child_axes[0].get_ylabel() == "momentum β"
    assert "critical damping at β = 0.81" in labels(ax)
    assert all(mpl.rcParams[key] == value for key, value in before.items())


@pytest.mark.parametrize(("ending", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_a_figure_saves_in_each_format_and_a_label_stays_text(tmp_path, ending, start):
    ax = LOOP.step_response().plot(label=r"$\nonsense$")
    assert cm.save_figure(ax, tmp_path / f"step.{ending}").read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("method", "problem", "options"),
    [
        (cm.HeavyBall(1e9, 0.5), cm.Quadratic([1]), {}),
        (cm.HeavyBall(1, 0), cm.Quadratic([1]), {}),
        (cm.HeavyBall(0.1, 1.1), cm.Quadratic([-1, 0, 1]), {"noise": 1}),
        (cm.HeavyBall(0.1, 0.9), cm.Rosenbrock(), {}),
        (cm.Nesterov(0.01, 0.5), cm.Objective(np.sinh), {"x0": [1, 2, 3], "delay": 4}),
        (cm.Adam(0.1), cm.LogisticRegression([[1], [-1]], [0, 1]), {"steps": 200}),
    ],
    ids=str,
)
def test_extreme_cases_draw_without_a_warning(tmp_path, method, problem, options):
    assert cm.write_report(cm.assess(method, problem, **options), tmp_path).stat().st_size > 50_000


def test_results_show_as_escaped_tables_in_notebooks():
    table = cm.simulate(cm.Adam(), type("<b>", (cm.Quadratic,), {})([1]))._repr_html_()
    assert table.startswith("<table>")
    assert "&lt;b&gt;" in table


def test_an_animation_has_a_different_frame_for_each_value(tmp_path):
    from PIL import Image

    with Image.open(cm.animate(tmp_path / "poles.gif", cm.HeavyBall, step_size=0.1, beta=[0, 0.5, 0.9])) as gif:
        assert gif.n_frames == 3


def test_a_path_says_when_one_of_its_axes_is_magnified():
    valley, bowl = cm.Quadratic([1, 0.01]), cm.Quadratic([1, 0.5])
    narrow = cm.simulate(cm.GradientDescent(1.9), valley, x0=[0.01, 1], steps=20).plot()
    round_ = cm.simulate(cm.GradientDescent(0.5), bowl, x0=[1, 1], steps=20).plot()
    assert [(ax.get_xlabel(), ax.get_ylabel()) for ax in (narrow, round_)] == [("x₁ (magnified)", "x₂"), ("x₁", "x₂")]


def test_a_worst_case_with_a_proximal_step_is_named_as_on_a_wider_class():
    pytest.importorskip("PEPit")
    ax = cm.worst_case(cm.GradientDescent(1.0), steps=1).plot()
    cm.worst_case(cm.FISTA(1.0), steps=1).plot(ax)
    assert labels(ax) == ["GradientDescent", "FISTA, nonsmooth term"]


@pytest.mark.parametrize("kind", ["bode", "nyquist"])
def test_one_frequency_response_says_when_its_loop_is_unstable(kind):
    # With one step of delay, heavy ball is stable for sλ < 1 − β.
    loops = [cm.feedback_loop(cm.HeavyBall(step, 0.9), delay=1) for step in (0.09, 0.11)]
    assert ["unstable" in loop.frequency_response().plot(kind=kind).get_title() for loop in loops] == [False, True]


def test_the_diagram_calls_its_output_the_query_point_only_if_the_rule_looks_ahead():
    for kind, output in ((cm.HeavyBall, {"x"}), (cm.Nesterov, {"y"})):
        assert {text.get_text() for text in cm.cascade(kind(0.1, 0.8)).plot().texts} & {"x", "y"} == output


def test_a_curve_of_rates_marks_the_limit_and_is_filled_by_the_stable_ones():
    steps = np.linspace(0.1, 2.1, 21)
    ax = cm.sweep(cm.GradientDescent, cm.Quadratic([0.04, 2]), step_size=steps).plot()
    assert "stability limit" in labels(ax)
    assert 0.95 < ax.get_ylim()[0] < 1 - 0.9 * 0.04 < 1 < ax.get_ylim()[1] < 1.05
    cm.sweep(cm.GradientDescent, cm.Quadratic([1]), step_size=[0.5, 0.8]).plot(ax)
    assert ax.get_ylim()[0] < 0.2


def test_an_unknown_option_is_refused_with_those_that_there_are_and_opens_no_figure():
    with pytest.raises(cm.InputError, match="no option 'color'; it takes kind, label"):
        cm.feedback_loop(cm.HeavyBall(0.1, 0.8)).frequency_response().plot(color="red")
    with pytest.raises(cm.InputError, match="no option 'kind'; it takes none"):
        cm.cascade(cm.HeavyBall(0.1, 0.8)).plot(kind="step")
    assert not plt.get_fignums()


def test_a_map_on_which_nothing_is_stable_has_no_best_setting():
    for betas in ([0.5], [0, 0.5]):
        ax = cm.sweep(cm.HeavyBall, cm.Quadratic([1]), step_size=[5, 6], beta=betas).plot()
        assert "No setting here works" in " ".join(ax.get_title().split())
        assert not any("best" in label for label in labels(ax))


@pytest.mark.parametrize("batch_size", [None, 1])
def test_a_map_of_mini_batch_runs_says_whose_limit_it_draws(batch_size):
    rows, grid = cm.LeastSquares([[1], [3]], [1, 3]), {"step_size": [0.05, 1], "beta": [0, 0.5]}
    ax = cm.sweep(cm.HeavyBall, rows, metric="final_error", steps=20, batch_size=batch_size, **grid).plot()
    assert ("stability limit of the full batch" in labels(ax)) == bool(batch_size)


@pytest.mark.parametrize(("last_limit", "scale"), [(6.0, "linear"), (13_000.0, "log")])
def test_a_limit_that_soars_as_a_schedule_ends_does_not_flatten_the_sharpness(last_limit, scale):
    sharpness, limit = np.array([2.0, 4, 4]), np.array([5, 5, last_limit])
    ax = cm.TrainingRecord(np.arange(3), np.ones(3), sharpness, limit, False, np.full(3, np.nan), None, ()).plot()
    assert (ax.get_yscale(), ax.get_ylim()[0] < 2, ax.get_ylim()[1] > last_limit) == (scale, True, True)
