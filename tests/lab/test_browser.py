"""The page in Chromium, on the local server and as an exported site."""

import json
import os
import re
from urllib.parse import quote, urlsplit

import numpy as np
import pytest

import ctrl_momentum as cm
from ctrl_momentum.lab.readings import LEFT_OUT
from ctrl_momentum.lab.settings import VIEWS
from tests.lab import states
from tests.lab.conftest import DATA_NAME
from tests.lab.driving import PHONE, Tab, running_lab

pytestmark = pytest.mark.xdist_group("lab")
VALLEY = cm.Quadratic([1, 1 / 25])
#: Of heavy ball with s = 1 and β = 0.8, at curvature 1.
POLE = 0.4 + 0.8j
TONES = {True: "stable", False: "unstable", None: "unknown"}
ALL_THAT_IS_SHOWN = """() => {
  const lab = document.querySelector(".cm-lab"), sentence = lab.querySelector(".sentence")
  lab.querySelector(".copy").click()
  lab.querySelector(".close").click()
  const cells = [...lab.querySelectorAll(".readings > div")].map((cell) => [...cell.children].map((n) => n.textContent))
  return {
    sentence: sentence.textContent,
    tone: sentence.dataset.tone,
    notices: lab.querySelector(".notices").textContent,
    script: lab.querySelector(".script").textContent,
    readings: Object.fromEntries(cells.map(([name, value]) => [name.split(" (")[0], value])),
  }
}"""
LAYOUT = """() => {
  const sizes = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT)
  while (walker.nextNode()) {
    const parent = walker.currentNode.parentElement
    if (parent.checkVisibility()) sizes.push(parseFloat(getComputedStyle(parent).fontSize))
  }
  const areas = [...document.querySelectorAll(".area")].map((area) => area.getBoundingClientRect().width)
  return [Math.min(...sizes), document.documentElement.scrollWidth, Math.min(...areas)]
}"""


def assert_shows(tab, method, x0=(0.5, 1), **options):
    states.assert_reads_as(tab.readings(), cm.assess(method, VALLEY, x0, 150, **options))


def tuning(tab):
    return float(tab.settings["step_size"]), float(tab.settings["beta"])


def heavy_ball_with(pole):
    return abs(1 - pole) ** 2, abs(pole) ** 2


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_seeded_states_read_the_same_on_both_pages_in_their_scripts_and_in_the_api(
    first, open_tab, site_tab, data_file
):
    tabs = open_tab(), site_tab
    for seed in range(first, first + 50):
        state = states.seeded_state(seed)
        counts = [tab.follow(states.link_to(state, seed)) for tab in tabs]
        expected, scripts = states.by_the_api(state, data_file), {}
        for tab, count in zip(tabs, counts, strict=True):
            tab.settle(count)
            shown = tab.page.evaluate(ALL_THAT_IS_SHOWN)
            verdict = shown["sentence"], shown["tone"]
            assert verdict == (expected.headline, TONES[expected.stable]), (seed, tab is site_tab)
            named = re.sub(r"The link's '(\w+)=[^']*' was not used: [^.]*\.", r"\1", shown["notices"])
            assert named.split() == states.idle_keys(state)
            states.assert_reads_as(shown["readings"], expected)
            scripts[shown["script"]] = shown["readings"]
            certified = shown["readings"]["Certified rate"]
            if expected.certified_rate:
                assert certified == (LEFT_OUT if tab is site_tab else f"{expected.certified_rate:.4g}")
        for script, readings in scripts.items():
            copied = states.by_the_script(script)
            assert copied.headline == expected.headline
            states.assert_reads_as(readings, copied)


def test_a_finger_drags_a_pole_and_a_mere_touch_changes_nothing(open_tab):
    tab = open_tab(**PHONE)
    touches = tab.context.new_cdp_session(tab.page)

    def touch(kind, pole=None):
        points = [] if pole is None else [dict(zip("xy", tab.pole_pixel(pole), strict=True))]
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    # A finger lands beside the pole, which must move as the finger does and not jump to it.
    beside = 0.06 - 0.05j
    tab.page.touchscreen.tap(*tab.pole_pixel(POLE + beside))
    with tab.changing():
        touch("touchStart", POLE + beside)
        for pole in np.linspace(POLE, 0.1 + 0.6j, 6)[1:]:
            touch("touchMove", pole + beside)
        touch("touchEnd")
    assert "beta=" in tab.link
    assert tuning(tab) == pytest.approx(heavy_ball_with(0.1 + 0.6j), abs=0.01)
    assert tab.page.evaluate("scrollY") == 0
    assert_shows(tab, cm.HeavyBall(*tuning(tab)))


@pytest.mark.parametrize(
    ("device", "width"),
    [(PHONE, 390), ({"viewport": {"width": 683, "height": 384}, "device_scale_factor": 2}, 683)],
    ids=["a phone upright", "200 % zoom"],
)
def test_a_narrow_page_has_no_small_text_and_no_sideways_scroll(open_tab, device, width):
    tab = open_tab("problem=file&delay=1&batch_size=2&nonsense=" + "x" * 300, **device)
    with tab.changing() as page:
        page.click(".pin")
    tab.page.click("[data-view=poles] .enlarge")
    smallest_text, page_width, narrowest_plot = tab.page.evaluate(LAYOUT)
    assert (smallest_text >= 12, page_width, narrowest_plot >= 150) == (True, width, True)


def test_the_keyboard_alone_works_every_control_and_view(open_tab):
    tab = open_tab("problem=valley&step_size=1&method=general-momentum&views=poles,path,map")
    page = tab.page

    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    def press(selector, key):
        tab_to(selector)
        with tab.changing():
            page.keyboard.press(key)

    for name, key in (
        ("step_size", "ArrowLeft"),
        ("beta", "ArrowLeft"),
        ("extra", "ArrowRight"),
        ("delay", "ArrowRight"),
    ):
        press(f"[name={name}]", key)
    assert_shows(tab, cm.GeneralMomentum(0.9772, 0.795, 0.51), delay=1)
    slider = page.get_by_role("slider", name="step size s", exact=True)
    assert slider.get_attribute("aria-valuetext") == "0.9772"
    assert page.get_by_role("slider", name="batch size").is_disabled()
    press(".pin", "Enter")
    tab_to(".copy")
    page.keyboard.press("Enter")
    assert "GeneralMomentum(step_size=0.9772" in page.locator("dialog[open] pre").text_content()
    page.keyboard.press("Escape")
    tab_to("[data-view=path] .enlarge")
    before = page.locator("[data-view=path] .area").bounding_box()["width"]
    page.keyboard.press("Enter")
    assert page.locator("[data-view=path] .area").bounding_box()["width"] > 2 * before
    press("[data-view=path] .area", "ArrowLeft")
    assert (float(tab.settings["x1"]) < 0.5, float(tab.settings["x2"])) == (True, 1)
    press("[data-view=map] .area", "ArrowDown")
    assert tab.settings["beta"] == "0.775"
    press(".all-views", "Enter")
    assert page.locator("figure").count() == 11


def test_only_clicks_within_a_plot_count_and_the_link_brings_them_back_with_the_pin(open_tab):
    tab = open_tab()
    pinned, before = tab.readings(), tab.settings
    for part in ("h2", ".x-ticks", ".y-label", ".key"):
        for view in ("map", "path", "poles"):
            tab.page.click(f"[data-view={view}] {part}")
    with tab.changing() as page:
        page.click(".pin")
    assert tab.settings.items() > before.items()
    for view, shares in ("map", (0.5, 0.5)), ("path", (0.25, 0.3)):
        with tab.changing() as page:
            page.mouse.click(*tab.pixel(view, *shares))
    assert tuning(tab) == pytest.approx((2.1, 0.5), abs=0.03)
    method, start = cm.HeavyBall(*tuning(tab)), [float(tab.settings[name]) for name in ("x1", "x2")]
    tab.open(tab.link)
    assert_shows(tab, method, start)
    assert (tab.readings(pinned=True), "step_size=1, beta=0.8" in tab.text("pin-summary")) == (pinned, True)
    assert tab.page.locator("path.pinned").count() > 0
    with tab.changing() as page:
        page.select_option("[name=problem]", "rosenbrock")
    assert (tab.page.locator("path.pinned").count(), tab.text("pin-summary")) == (0, "")
    with tab.changing() as page:
        page.go_back()
    assert_shows(tab, method, start)


def test_a_burst_of_moves_skips_frames_and_marks_the_slow_figures_stale(open_tab):
    tab = open_tab()
    with tab.changing() as page:
        frames, stale = page.evaluate(
            """async () => {
              const lab = document.querySelector(".cm-lab"), slider = lab.querySelector("[name=beta]")
              const before = lab.dataset.frames
              for (let i = 1; i <= 100; i++) {
                slider.value = i / 200
                slider.dispatchEvent(new Event("input"))
              }
              await new Promise((done) => new MutationObserver(() => lab.dataset.query.includes("beta=0.5&") && done())
                .observe(lab, { attributes: true }))
              return [lab.dataset.frames - before, lab.querySelectorAll("dd.stale, [data-view=poles] .stale").length]
            }"""
        )
    assert (frames, stale, tab.page.locator(".stale").count()) == (2, 3, 0)
    assert_shows(tab, cm.HeavyBall(1, 0.5))


def test_views_off_the_screen_are_stale_during_a_move_and_then_catch_up(open_tab):
    tab = open_tab()
    curve = tab.page.locator("[data-view=iterate] path.run")
    before = curve.get_attribute("d")
    with tab.changing() as page:
        stale = page.evaluate(
            """async () => {
              const lab = document.querySelector(".cm-lab"), slider = lab.querySelector("[name=beta]")
              await new Promise((done) => requestAnimationFrame(() => setTimeout(done, 50)))
              slider.value = 0.3
              slider.dispatchEvent(new Event("input"))
              await new Promise((done) => new MutationObserver(done).observe(lab, { attributes: true }))
              return [...lab.querySelectorAll("figure.stale")].map((figure) => figure.dataset.view)
            }"""
        )
    below = [view for view in VIEWS if page.locator(f"[data-view={view}]").bounding_box()["y"] > 768]
    assert (stale, "diagram" in below, page.locator(".stale").count()) == (below, True, 0)
    assert curve.get_attribute("d") != before


def test_the_views_follow_a_saved_rule_and_a_restart_of_the_server_loses_nothing(chromium, tmp_path):
    file, arguments = tmp_path / "rules.py", ("--method", "rules.py:Mine", "--lr", 0.5, "--host", "localhost")

    def save(gain, time):
        draft = file.with_name("draft")
        draft.write_text(states.RULE_FILE.format(gain=gain))
        os.utime(draft, (time, time))
        draft.replace(file)

    save(1, time=1)
    with running_lab(*arguments, cwd=tmp_path) as url:
        tab = Tab(chromium, url.replace("localhost", "127.0.0.1"))
        copied = states.by_the_script(tab.page.evaluate(ALL_THAT_IS_SHOWN)["script"])
        assert (urlsplit(url).hostname, tab.readings()["Local rate"], copied.predicted_rate) == (
            "localhost",
            "0.98",
            0.98,
        )
        for time, (gain, fault) in enumerate([(2, ""), ("gain", "line 10: NameError"), ("(", "SyntaxError"), (2, "")]):
            with tab.changing():
                save(gain, time + 2)
            assert (tab.readings()["Local rate"], bool(tab.text("fault"))) == ("0.96", bool(fault))
            assert fault in tab.text("fault")
        tab.settle(tab.follow("method=heavy-ball&step_size=1&beta=0.5&pin=method%3Dnesterov%26beta%3D0.3"))
    tab.page.press("[name=beta]", "ArrowRight")
    tab.wait_until("lab.textContent.includes('The server does not answer')")
    with tab.changing(), running_lab(*arguments, port=urlsplit(url).port, cwd=tmp_path):
        tab.wait_until("lab.dataset.query.includes('beta=0.505') && lab.dataset.complete == 'true'")
        assert_shows(tab, cm.HeavyBall(1, 0.505))
        assert ("beta=0.3" in tab.text("pin-summary"), tab.text("status")) == (True, "")
    tab.close()


def test_text_from_a_file_or_a_link_stays_text(open_tab, site_tab):
    query = f"problem=file&{quote('<img src=x>')}=1&method={quote('<b>x</b>')}"
    site_tab.settle(site_tab.follow(query))
    for tab in open_tab(query), site_tab:
        assert DATA_NAME in tab.text("about")
        assert "<b>c</b>" in tab.text("about")
        assert "<img src=x>" in tab.text("notices")
        assert tab.page.locator("img, .about *, .notices *, option *").count() == 0


def test_the_self_contained_site_asks_no_other_host_and_is_under_25_megabytes(site_tab, exported, tmp_path_factory):
    site_tab.wait_until("document.body.dataset.workers == 2")
    assert any(request.endswith(".wasm") for request in site_tab.requests)
    assert [request for request in site_tab.requests if not request.startswith(exported)] == []
    (folder,) = tmp_path_factory.getbasetemp().glob("site0/course")
    assert sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) < 25e6


def test_the_first_frame_is_painted_without_python(chromium, exported):
    tab = Tab(chromium)
    tab.context.route("**/worker.js", lambda route: route.fulfill(content_type="text/javascript", body=""))
    tab.page.goto(f"{exported}?preset=ringing")
    tab.wait_until("lab.querySelector('.status').textContent.includes('Python is loading')")
    assert tab.readings()["Local rate"] == f"{0.9**0.5:.4g}"
    assert tab.page.locator("figure").count() == 3
    tab.close()


def run_rule(tab, code):
    tab.page.fill("textarea", code)
    with tab.changing() as page:
        page.click(".run-rule")


def test_a_linked_rule_waits_for_a_click_errors_show_beside_it_and_an_endless_loop_can_be_stopped(site_tab):
    tab, page = site_tab, site_tab.page
    optimistic = (
        'states = ("x", "last")\n'
        "def update(self, state, gradient):  # <b>\n"
        "    g = gradient(state[0])\n"
        "    return state[0] - self.step_size * (2 * g - state[1]), g\n"
    )
    tab.settle(tab.follow(f"problem=valley&method=own&step_size=0.3#rule={quote(optimistic)}"))
    assert (page.input_value("textarea"), tab.settings["method"]) == (optimistic, "heavy-ball")
    assert "has not run" in tab.text("warning")
    with tab.changing():
        page.click(".run-rule")
    assert_shows(tab, cm.OptimisticGradient(0.3))
    assert page.is_disabled("[name=beta]")
    assert "rule=states" in tab.link
    copied = states.by_the_script(page.evaluate(ALL_THAT_IS_SHOWN)["script"])
    states.assert_reads_as(tab.readings(), copied)

    for code, fault in [
        ("def update(self, state gradient):", "line 1: SyntaxError"),
        ("def update(self, state, gradient):\n    return (slope,)", "line 2: NameError"),
    ]:
        run_rule(tab, code)
        assert fault in page.locator(".editor .fault").text_content()
        assert_shows(tab, cm.OptimisticGradient(0.3))
    with tab.changing():
        page.press("[name=delay]", "ArrowRight")
    assert_shows(tab, cm.OptimisticGradient(0.3), delay=1)
    assert ("NameError" in tab.text("fault"), "rule=states" in tab.link) == (True, True)

    page.fill("textarea", "while True:\n    pass")
    page.click(".run-rule")
    assert "is running" in tab.text("status")
    with tab.changing():
        page.click(".stop-rule")
    assert_shows(tab, cm.OptimisticGradient(0.3), delay=1)
    assert "it was stopped" in tab.text("fault")
    # The rule on show may itself hang at another setting, so it can be stopped too.
    with tab.changing():
        page.click(".stop-rule")
    with tab.changing():
        page.press("[name=beta]", "ArrowLeft")
    assert_shows(tab, cm.HeavyBall(0.3, 0.795), delay=1)


def test_the_widget_shows_the_users_method_and_keeps_its_state_in_the_kernel(chromium):
    pytest.importorskip("anywidget")
    widget, sent = cm.lab_widget(cm.TorchSGD(0.5, 0.9), VALLEY, [0.5, 1]), []
    widget.send = sent.append

    def to_kernel(message):
        widget._handle_custom_msg(message, [])
        return sent.pop()

    tab = Tab(chromium)
    tab.page.expose_function("toKernel", to_kernel)
    tab.page.expose_function("save", lambda query: setattr(widget, "query", query))
    tab.page.add_style_tag(content=widget._css)
    tab.page.add_script_tag(
        type="module",
        content=f"""
        const code = URL.createObjectURL(new Blob([{json.dumps(widget._esm)}], {{ type: "text/javascript" }}))
        const listeners = {{}}, state = {{ query: {json.dumps(widget.query)} }}
        const model = {{
          get: (name) => state[name],
          set: (name, value) => {{ state[name] = value }},
          save_changes: () => save(state.query),
          on: (name, listener) => {{ listeners[name] = listener }},
          send: async (message) => listeners["msg:custom"](await toKernel(message)),
        }};
        (await import(code)).default.render({{ model, el: document.body }})""",
    )
    tab.settle(after=0)
    tab.page.evaluate("window.commands = []; addEventListener('keydown', (press) => commands.push(press.key))")
    with tab.changing() as page:
        page.press("[name=beta]", "ArrowLeft")
    assert_shows(tab, cm.TorchSGD(0.5, 0.895))
    # A notebook cuts the cell on an x, and saves on Ctrl-S.
    for key in "x", "Control+s":
        page.press("[name=method]", key)
    assert page.evaluate("commands") == ["Control", "s"]
    assert ("beta=0.895" in widget.query, tab.errors) == (True, [])
    tab.close()
