"""The frame function, with no browser."""

import json
import math
import re
from urllib.parse import parse_qsl

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.lab.drawing import contour_segments
from ctrl_momentum.lab.frames import Lab
from ctrl_momentum.lab.given import Given
from ctrl_momentum.lab.readings import NAMES
from ctrl_momentum.lab.rules import EXAMPLE, typed_rule
from ctrl_momentum.lab.settings import PRESETS, VIEWS
from ctrl_momentum.roots import ridders_root
from tests.lab import states

LAB = Lab()


def settings(frame):
    return dict(parse_qsl(frame["query"]))


def readings(frame):
    return dict(zip(NAMES, frame["readings"], strict=True))


def view(frame, name):
    return next(view for view in frame["views"] if view["name"] == name)


def drag(query, start, end):
    places = ([0.5 + pole.real / 2.6, 0.5 - pole.imag / 2.6] for pole in (start, end))
    return LAB.frame(query, {"type": "drag", **dict(zip(("from", "to"), places, strict=True))})


def points(marks, style):
    """The places in the box at which marks of this style begin."""
    paths = " ".join(path for path, styles in marks if style in styles.split())
    return np.array(re.findall(r"M(-?\d+) (-?\d+)", paths), dtype=float)


def poles_drawn(marks, style):
    across, down = points(marks, style).T
    return np.sort_complex(2.6 * (across - 500 + 1j * (500 - down)) / 1000)


def test_with_batches_everything_gives_the_mean_square_verdict():
    query = "preset=mini-batches&batch_size=1&step_size=1&beta=0.8"
    quick, frame = LAB.frame(query), LAB.frame(query, complete=True)
    assert (quick["tone"], readings(quick)["Local rate"]) == ("pending", None)
    assert (frame["tone"], readings(frame)["Local rate"]) == ("unstable", "1.535")
    assert "Gain margin (full batch)" in frame["labels"]
    assert states.by_the_script(frame["script"]).verdict == "unstable"
    (x, y), unstable = points(view(frame, "map")["marks"], "setting")[0], view(frame, "map")["late"][-1][0]
    cells = np.array(re.findall(r"M(\d+) (\d+)h(\d+)v(\d+)", unstable), dtype=float)
    assert any(left <= x <= left + width and top <= y <= top + height for left, top, width, height in cells)


def test_the_map_is_grey_exactly_past_heavy_balls_limit():
    unstable = view(LAB.frame(complete=True), "map")["late"][-1][0]
    left, top = np.array(re.findall(r"M(\d+) (\d+)", unstable), dtype=float).T
    assert len(left) == 50
    assert 4.2 * left / 1000 == pytest.approx(2 * (2 - (top + 10) / 1000), abs=0.0211)


def test_each_colour_of_the_map_holds_the_slowest_modes_pace_at_the_third_parameter():
    bands = view(LAB.frame("method=general-momentum&extra=0.2&views=map", complete=True), "map")["late"]
    limits = [0, *(0.1 ** (1 / steps) for steps in (5, 10, 20, 40, 100, 300)), 1, math.inf]
    for (path, _), low, high in zip(bands, limits[:-1], limits[1:], strict=True):
        for left, top in np.array(re.findall(r"M(\d+) (\d+)", path), dtype=float):
            step, beta = 4.2 * (left + 5) / 1000, 1 - (top + 10) / 1000
            # The gradient is taken at x + 0.2 (x − previous).
            poles = [np.roots([1, 1.2 * h - 1 - beta, beta - 0.2 * h]) for h in (step, step / 25)]
            assert low <= np.abs(poles).max() < high


@pytest.mark.parametrize(
    "part",
    ["stepsize=2", "delay=27", "delay=1.5", "step_size=-0.5", "beta=nan", "preset=x", "views=x", "pin=delay%3D27"],
)
def test_a_part_of_a_link_that_cannot_be_used_is_named(part):
    frame = LAB.frame(f"kappa=9&{part}")
    assert frame["query"] == LAB.frame("kappa=9")["query"]
    assert part.replace("%3D", "=") in frame["notices"][0]


@pytest.mark.parametrize(
    ("query", "part"),
    [
        ("method=gradient-descent", "beta=0.8"),
        ("preset=ringing", "extra=0.3"),
        ("problem=rosenbrock&step_size=0.001", "kappa=9"),
        ("problem=valley", "batch_size=4"),
        ("problem=cycle-trap&step_size=0.01", "x2=3"),
    ],
)
def test_a_part_of_a_link_that_has_no_effect_in_its_state_is_named(query, part):
    (notice,) = LAB.frame(f"{query}&{part}")["notices"]
    assert f"'{part}' was not used" in notice
    assert LAB.frame(LAB.frame(query)["query"])["notices"] == []


def test_an_idle_number_that_is_also_out_of_range_is_named_once():
    (notice,) = LAB.frame("extra=7")["notices"]
    assert "from 0 to 2" in notice


def test_an_idle_number_that_was_edited_into_the_pages_own_link_is_named():
    (notice,) = LAB.frame(LAB.frame()["query"].replace("batch_size=0", "batch_size=4"))["notices"]
    assert "'batch_size=4' was not used: this problem has no rows" in notice


@pytest.mark.parametrize(
    ("query", "part", "reason"),
    [
        ("preset=saturation", "extra=0", "limit is 0"),
        ("preset=adam&kappa=9", "beta=1.05", "beta1 is 1.05"),
        ("preset=ringing", "pin=method%3Dadam%26beta%3D1", "beta1 is 1"),
    ],
)
def test_a_value_that_the_method_refuses_is_named_and_the_rest_of_the_link_holds(query, part, reason):
    frame = LAB.frame(f"{query}&{part}")
    (notice,) = frame["notices"]
    assert (frame["query"], part[:4] in notice, reason in notice) == (LAB.frame(query)["query"], True, True)


def test_a_link_with_escaped_ampersands_opens_its_own_state_and_says_so():
    frame = LAB.frame("beta=0.5&amp;delay=1")
    assert (settings(frame)["delay"], "&amp;" in frame["notices"][0]) == ("1", True)


def test_a_released_link_opens_as_it_was_written():
    query = "method=pid&step_size=0.3&beta=0.6&extra=0.2&problem=regression&kappa=7.0&delay=1&noise=0.0&batch_size=0"
    frame = LAB.frame(f"{query}&x1=0.25&x2=-0.5")
    assert (frame["query"], frame["notices"], len(frame["views"])) == (f"{query}&x1=0.25&x2=-0.5", [], len(VIEWS))


def test_a_pin_is_not_drawn_over_another_condition_number():
    query = LAB.frame("", {"type": "pin"})["query"]
    for name, count in ("beta", 4), ("kappa", 0):
        frame = LAB.frame(query, {"type": "set", "name": name, "value": 0.5})
        assert (len(points(view(frame, "poles")["marks"], "pinned")), "κ = 25" in frame["pin"]["summary"]) == (
            count,
            True,
        )


@pytest.mark.parametrize("method", ["heavy-ball", "nesterov", "general-momentum", "quasi-hyperbolic", "pid"])
@pytest.mark.parametrize("delay", [0, 1])
def test_a_dragged_pole_lands_under_the_pointer(method, delay):
    query = f"method={method}&step_size=0.1&kappa=1&delay={delay}"
    move = -0.012 + 0.016j
    before = poles_drawn(view(LAB.frame(query), "poles")["marks"], "steep")[-1]
    after = poles_drawn(view(drag(query, before, before + move), "poles")["marks"], "steep")[-1]
    assert after == pytest.approx(before + move, abs=0.005)


def test_a_pole_dragged_past_what_beta_allows_stops_on_the_way_there():
    frame = drag("", 0.4 + 0.8j, 0.9 + 0.9j)
    pole = np.roots([1, float(settings(frame)["step_size"]) - 1 - (beta := float(settings(frame)["beta"])), beta])[0]
    assert (abs(np.angle(pole)), abs(pole)) == pytest.approx((math.pi / 4, 1.05**0.5), abs=0.011)
    assert "no further" in view(frame, "poles")["note"]


def test_a_real_pole_keeps_to_the_axis_under_a_wandering_finger_and_leaves_its_partner():
    # The poles are 0.8 and 0.25.
    frame = drag("step_size=0.15&beta=0.2&kappa=1", 0.8, 0.6 + 0.1j)
    assert (float(settings(frame)["step_size"]), float(settings(frame)["beta"])) == pytest.approx((0.3, 0.15))


def test_a_pole_beyond_the_view_is_marked_at_its_edge():
    poles = view(LAB.frame("method=gradient-descent&step_size=6"), "poles")
    assert poles_drawn(poles["marks"], "beyond") == pytest.approx([-1.22], abs=0.003)
    assert "distance of 5 " in poles["note"]
    assert {"least curvature", "greatest curvature", "measured"} <= {meaning for _, meaning in poles["key"]}


def test_measured_points_lie_on_the_closed_forms():
    frame = LAB.frame("preset=measuring", complete=True)
    exact = np.sort_complex(np.r_[np.roots([1, -1.8, 0.9]), np.roots([1, -1.875, 0.9])])
    assert poles_drawn(view(frame, "poles")["late"], "measured") == pytest.approx(exact, abs=0.003)
    across, down = points(view(frame, "gain")["late"], "measured").T / 1000
    z = np.exp(0.003j * (3.5 / 0.003) ** across)
    assert 65 - 110 * down == pytest.approx(20 * np.log10(np.abs(0.1 * z / (z - 1) / (z - 0.9))), abs=0.15)


def corners(marks, style):
    """The places in the box along the one line of this style."""
    (path,) = (path for path, styles in marks if style in styles.split())
    return np.array(path.removeprefix("M").split(), dtype=float).reshape(-1, 2)


def test_gradient_descents_step_response_phase_margin_and_steep_coordinate_are_drawn_as_their_closed_forms():
    frame = LAB.frame("method=gradient-descent&step_size=0.2&kappa=4", complete=True)
    across, down = points(view(frame, "step")["late"][-1:], "measured").T / 1000
    assert 2.6 - 3.2 * down == pytest.approx(1 - 0.8 ** (100 * across), abs=0.002)
    degrees = -50 - 230 * corners(view(frame, "phase")["marks"], "bar")[:, 1] / 1000
    assert degrees == pytest.approx([-90 - math.degrees(math.asin(0.1)), -180], abs=0.12)
    heights = 500 - corners(view(frame, "iterate")["marks"], "run")[:, 1]
    assert heights - heights[-1] == pytest.approx((heights[0] - heights[-1]) * 0.8 ** np.arange(151), abs=1.5)


@pytest.mark.parametrize(("x1", "well"), [(1.5, 2), (-1.5, 0)])
def test_the_double_well_is_described_by_the_well_that_the_run_ends_in(x1, well):
    frame = LAB.frame(f"problem=double-well&method=gradient-descent&step_size=0.02&x1={x1}")
    bottom = np.sort(np.roots([4, 0, -4, 0.3]))[well]
    assert readings(frame)["Local rate"] == f"{1 - 0.02 * (12 * bottom**2 - 4):.4g}"
    assert float(readings(frame)["Final distance"]) < 1e-8


def test_a_run_that_is_closing_in_shows_no_rate_above_one():
    frame = LAB.frame("problem=rosenbrock&step_size=0.002&beta=0.9&views=error", complete=True)
    assessment = states.by_the_script(frame["script"])
    assert assessment.run.errors[-1] < assessment.run.errors[0] / 4
    assert readings(frame)["Observed rate"] == "–"


def test_the_diagram_has_a_block_for_a_delay():
    words = [[text for *_, text, _ in view(LAB.frame(f"delay={delay}"), "diagram")["words"]] for delay in (0, 2)]
    assert set(words[1]) - set(words[0]) == {"delay\n2 steps"}


def test_each_preset_opens_with_its_own_views_and_its_verdict():
    frames = {name: LAB.frame(f"preset={name}") for name in PRESETS}
    assert all(not frame["notices"] and len(frame["views"]) <= 5 for frame in frames.values())
    verdicts = {"zig-zag": "Ringing", "edge": "At the edge", "critical-damping": "Well damped", "game": "Unstable"}
    assert {name: re.split("[:.]", frames[name]["sentence"])[0] for name in verdicts} == verdicts
    assert "never settled" in frames["3-cycle"]["sentence"]


@pytest.mark.parametrize(
    "query",
    [
        "step_size=1e30&beta=1",
        "step_size=1e100&x1=1e12&delay=10",
        "problem=rosenbrock&step_size=1&method=pid",
        "problem=double-well&step_size=1e-100&beta=1.05&noise=1",
        "method=adam&beta=1.05",
        "method=clipped-momentum&extra=0",
        "x1=0&x2=0&kappa=1&method=gradient-descent",
        "problem=game&method=adam&noise=1",
    ],
)
def test_wild_settings_give_a_frame_that_a_browser_can_read(query):
    frame = LAB.frame(query, complete=True)
    assert json.loads(json.dumps(frame, allow_nan=False))["sentence"]


@pytest.mark.parametrize(
    "problem",
    [
        cm.Quadratic([-1.0, 2.0]),
        cm.Quadratic([0.0, 1.0, 3.0]),
        cm.Game([[0, 1, 0], [-1, 0.1, 0], [0, 0, 1]]),
        cm.LogisticRegression([[1.0], [-1.0]], [1, 0]),
        cm.Objective(lambda x: np.tanh(x - 1) * [1, 0.1], minimizer=[1, 1]),
    ],
    ids=["saddle", "flat", "game", "no minimum", "no value"],
)
def test_a_users_awkward_problem_gets_the_apis_verdict(problem):
    frame = Lab(Given(problem, "", "mine")).frame(complete=True)
    method = cm.HeavyBall(float(settings(frame)["step_size"]), float(settings(frame)["beta"]))
    assert (frame["notices"], frame["sentence"]) == ([], cm.assess(method, problem, steps=150).headline)


def test_the_editors_example_is_heavy_ball_in_every_view():
    own, built_in = Lab(own=typed_rule(EXAMPLE)).frame("step_size=1&beta=0.8"), LAB.frame()
    assert settings(own)["method"] == "own"
    for name in set(VIEWS) - {"map"}:
        assert view(own, name)["marks"] == view(built_in, name)["marks"]


@pytest.mark.parametrize(
    ("pinned", "edited", "stays"), [("own", True, False), ("own", False, True), ("pid", True, True)]
)
def test_a_pin_of_ones_own_rule_goes_when_the_rule_is_edited(pinned, edited, stays):
    frame = Lab(own=typed_rule(EXAMPLE)).frame(f"views=error&pin=method%3D{pinned}", {"type": "rule", "edited": edited})
    assert bool(frame["pin"]) == stays


def test_contours_of_a_bowl_are_whole_circles():
    axis = np.linspace(-1, 1, 41)
    x, y = contour_segments(axis, axis, axis**2 + axis[:, None] ** 2, np.array([0.3]))
    assert np.hypot(x, y) == pytest.approx(0.3**0.5, abs=1e-3)
    assert np.hypot(x[::2] - x[1::2], y[::2] - y[1::2]).sum() == pytest.approx(2 * math.pi * 0.3**0.5, rel=2e-3)


@pytest.mark.parametrize(
    ("function", "root"),
    [(lambda x: x**3 - 2, 2 ** (1 / 3)), (lambda x: 1e-9 - math.exp(-9 * x), math.log(10)), (lambda x: x - 1.5, 1.5)],
)
def test_roots_are_found_without_scipy(function, root):
    assert ridders_root(function, 0, 3, 1e-12, 0) == pytest.approx(root, abs=1e-12)


def test_the_step_slider_reaches_the_limit_of_an_own_rule_that_averages():
    slider = Lab(own=typed_rule(EXAMPLE)).frame("beta=0.99&views=error")["controls"][0]
    assert 10 ** slider["max"] > 2 * 1.99 / 0.01


def test_a_link_for_a_rule_that_has_not_run_says_only_that():
    (notice,) = LAB.frame("method=own&extra=0.5&batch_size=0&views=error")["notices"]
    assert "no rule of your own is running" in notice
