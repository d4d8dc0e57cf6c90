"""From a move of the mouse to the painted frame, timed in Chromium: on the local server and in the exported site."""

import numpy as np

from benchmarks.timing import SCRATCH, header, row, span, timed
from ctrl_momentum.lab.export import export
from tests.lab.driving import HAS_RUNTIME, RUNTIME, Tab, browser, running_lab, static_host

MOVES = 60
# The gaps between moves. The longer is just enough for the slow figures to be under way at the next move.
GAP_MS, PAUSE_MS = 60, 145
# The clock starts at the browser's own stamp on the oldest move that is not yet shown. A message that is posted from an
# animation frame arrives once that frame has been painted.
STOPWATCH = """() => {
  const lab = document.querySelector(".cm-lab")
  let moved, began
  window.restart = () => { window.times = []; began = undefined }
  restart()
  addEventListener("pointermove", (move) => { moved = move.timeStamp }, true)
  addEventListener("input", () => { began ??= moved }, true)
  addEventListener("pointermove", (move) => { if (move.buttons && move.target.closest(".area")) began ??= moved })
  new MutationObserver(() => {
    if (began === undefined || lab.dataset.complete == "true") return
    const from = began, channel = new MessageChannel()
    began = undefined
    channel.port1.onmessage = () => times.push(performance.now() - from)
    requestAnimationFrame(() => channel.port2.postMessage(0))
  }).observe(lab, { attributeFilter: ["data-frames"] })
}"""
EVERY_VIEW = "problem=valley"
#: What is moved, on which link, and between which shares of its slider.
CASES = [
    ("step size, into instability", EVERY_VIEW, "step_size", (0.5, 0.98)),
    ("momentum", EVERY_VIEW, "beta", (0.1, 0.95)),
    ("third parameter", "method=general-momentum&step_size=0.5", "extra", (0.05, 0.9)),
    ("condition number", EVERY_VIEW, "kappa", (0.05, 0.95)),
    ("delay", "step_size=0.01&beta=0.5", "delay", (0.05, 0.95)),
    ("noise", EVERY_VIEW, "noise", (0.05, 0.95)),
    ("batch size", "problem=regression&step_size=0.1", "batch_size", (0.05, 0.95)),
    ("a pole", EVERY_VIEW, None, None),
    ("momentum, a lesson's three views", "preset=ringing", "beta", (0.1, 0.95)),
    ("momentum, delay 10", "delay=10&step_size=0.005", "beta", (0.1, 0.85)),
    ("momentum, Rosenbrock", "problem=rosenbrock&step_size=0.001", "beta", (0.1, 0.9)),
    (
        "step size, extragradient on the game",
        "problem=game&method=extragradient&step_size=0.5",
        "step_size",
        (0.5, 0.9),
    ),
]


def route(tab: Tab, slider: str | None, shares: tuple[float, float]) -> list[tuple[float, float]]:
    if slider is None:
        return [tab.pole_pixel(pole) for pole in (0.4 + 0.8j) * np.geomspace(1, 0.7 * np.exp(1.9j), MOVES + 1)]
    box = tab.page.locator(f"input[name={slider}]").bounding_box()
    # The delay has only eleven positions, so its slider goes to and fro.
    places = np.resize(np.r_[0:10, 10:0:-1] / 10, MOVES + 1) if slider == "delay" else np.linspace(0, 1, MOVES + 1)
    return [
        (box["x"] + box["width"] * share, box["y"] + box["height"] / 2) for share in np.interp(places, (0, 1), shares)
    ]


def frame_times(tab: Tab, slider: str | None, shares: tuple[float, float]) -> np.ndarray:
    page, (first, *places) = tab.page, route(tab, slider, shares)
    page.mouse.move(*first)
    page.mouse.down()
    page.wait_for_timeout(300)
    page.evaluate("restart()")
    for move, place in enumerate(places):
        page.mouse.move(*place)
        page.wait_for_timeout(PAUSE_MS if move % 5 == 4 else GAP_MS)
    page.mouse.up()
    tab.settle(after=0)
    return np.array(page.evaluate("times")) / 1e3


def measure(chromium, home: str, url: str) -> None:
    tab = Tab(chromium, url, watch_requests=False)
    if home == "exported":
        tab.wait_until("document.body.dataset.workers == 2")
    tab.page.evaluate(STOPWATCH)
    for label, query, slider, shares in CASES:
        tab.settle(tab.follow(query))
        times = frame_times(tab, slider, shares)
        row(home, label, len(times), *map(span, np.quantile(times, [0.5, 0.95])))
    tab.close()


def start_up(chromium, url: str) -> None:
    tab = Tab(chromium)
    first, _ = timed(lambda: (tab.page.goto(url), tab.wait_until("lab.dataset.frames > 0")))
    rest, _ = timed(lambda: tab.wait_until("lab.dataset.frames > 1"))
    size = sum(path.stat().st_size for path in (SCRATCH / "site").rglob("*") if path.is_file())
    header("Exported site, with its runtime", "First frame", "Live")
    row(f"{size / 1e6:.1f} MB", span(first), span(first + rest))
    tab.close()


def main() -> None:
    header("Home", "Moved", "Frames", "Median", "95th percentile")
    with browser() as chromium:
        with running_lab() as url:
            measure(chromium, "local", url)
        if not HAS_RUNTIME:
            print("\nThe exported site was not timed; run `make runtime` first.")
            return
        export(SCRATCH / "site", runtime=RUNTIME)
        with static_host(SCRATCH / "site") as url:
            measure(chromium, "exported", url)
            print()
            start_up(chromium, url)
