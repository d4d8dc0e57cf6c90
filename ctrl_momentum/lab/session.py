"""One browser tab: its state, its layout, and the flow of frames."""

import contextlib
import functools
from concurrent.futures import Executor, Future
from importlib.resources import files
from typing import Any

from bokeh.core.properties import Dict, Int, String
from bokeh.events import DocumentReady, Pan, PanEnd, PanStart, Tap
from bokeh.model import DataModel
from bokeh.models import CustomJS, GridBox
from bokeh.models.layouts import Column

import ctrl_momentum as cm
from ctrl_momentum.lab.controls import Controls
from ctrl_momentum.lab.frames import Frame, rate_map
from ctrl_momentum.lab.scenes import Given, Scene, scene_for
from ctrl_momentum.lab.settings import METHODS, PRESETS, PROBLEMS, Settings, from_query
from ctrl_momentum.lab.views import Views

_PAUSE_MS = 200
# A hidden tab paints nothing, so its answer is not waited for longer than this.
_PATIENCE_MS = 1000
_GRAB_DISTANCE, _SNAP_TO_AXIS = 0.25, 0.03


class Status(DataModel):
    """The text of the page, which `page.js` writes outside Bokeh's layout, and the handshake for frames."""

    words = Dict(String, String, default={})
    sent = Int(default=0)
    painted = Int(default=0)
    width = Int(default=1366)


class Session:
    """A change only marks the state. A frame of the latest state goes out once the browser has painted the last."""

    def __init__(self, document: Any, given: Given | None, background: Executor) -> None:
        self.document, self.given, self.background = document, given, background
        self.problems = (*PROBLEMS, "file") if given else PROBLEMS
        arguments = document.session_context.request.arguments
        query = {name: values[-1].decode(errors="replace") for name, values in arguments.items()}
        self.settings, refused = from_query(
            query, self._on_problem(Settings(), "file") if given else Settings(), self.problems
        )
        self.notice = f"The link's {', '.join(refused)} could not be used. " if refused else ""
        self.frame = self._frame_or(Settings())
        self.views, self.controls = Views(self.frame.curves), Controls(self.problems, self._on_widget)
        self.status = Status(name="status")
        self.pinned: Frame | None = None
        self._held: str | None = None
        self._grabbed: tuple[float, float | None] | None = None
        self._map_key: tuple[Any, ...] = ()
        self._stale = self._awaited = self._scheduled = self._busy = False
        self._build()
        self._send(new_scene=True)

    def _scene(self, settings: Settings) -> Scene:
        return scene_for(settings.problem, settings.kappa, self.given)

    def _frame_or(self, fallback: Settings) -> Frame:
        """The frame of the present settings or, with a notice, of `fallback` if the API refuses them."""
        try:
            return Frame(self.settings, self._scene(self.settings)).computed()
        except cm.InputError as error:
            self.settings, self._held, self.notice = fallback, None, f"That cannot be shown: {error}. "
            return Frame(fallback, self._scene(fallback))

    def _build(self) -> None:
        views, controls, status = self.views, self.controls, self.status
        bode = GridBox(
            children=[(views.gain, 0, 0), (views.phase, 1, 0)], rows=["5fr", "6fr"], sizing_mode="stretch_both"
        )
        rows = [[views.poles, views.path, views.error, views.map], [views.step, bode, views.nyquist, views.signals]]
        cells = [(plot, i, j) for i, row in enumerate(rows) for j, plot in enumerate(row)]
        grid = GridBox(
            children=cells, rows="minmax(0, 1fr)", cols="minmax(0, 1fr)", sizing_mode="stretch_both", name="plots"
        )
        panel = Column(
            children=[*controls.widgets.values(), controls.pin, controls.copy],
            sizing_mode="stretch_width",
            name="controls",
        )
        self.document.title = "ctrl_momentum lab"
        self.document.template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        page = CustomJS(
            args={"status": status, "copy": controls.copy},
            code=files(__package__).joinpath("page.js").read_text(encoding="utf-8"),
        )
        status.js_on_change("words", page)
        status.js_on_change("sent", page)
        controls.copy.js_on_click(page)
        self.document.js_on_event(DocumentReady, page)
        status.on_change("painted", lambda attribute, old, new: self._release(new))
        status.on_change("width", lambda attribute, old, new: views.fit_text(new))
        controls.pin.on_click(self._toggle_pin)
        views.path.on_event(Tap, lambda event: self._change(self.settings.changed(x1=event.x, x2=event.y)))
        views.map.on_event(Tap, self._on_map)
        views.poles.on_event(PanStart, self._grab)
        views.poles.on_event(Pan, self._drag)
        views.poles.on_event(PanEnd, self._drag)
        # Last, because a model subscribes to its events as it joins the document.
        for root in (grid, panel, views.diagram):
            self.document.add_root(root)

    def _on_problem(self, settings: Settings, name: str) -> Settings:
        """Another problem has another scale, so it starts from a safe tuning."""
        settings = settings.changed(problem=name, x1=None, x2=None)
        scene = self._scene(settings)
        fixed = {name: value for name, value in settings.optimizer.parameters.items() if name != "step_size"}
        with contextlib.suppress(cm.InputError):
            return settings.tuned_as(
                cm.tune(type(settings.optimizer), scene.problem, scene.start, settings.delay, **fixed)
            )
        return settings

    def _on_widget(self, name: str, value: Any) -> None:
        if name == "preset":
            self._change(PRESETS.get(value, self.settings))
        elif name == "problem":
            self._change(self._on_problem(self.settings, value) if value in self.problems else self.settings)
        elif name != "method" or value in METHODS:
            self._change(self.settings.changed(**{name: value}), held=name)

    def _on_map(self, event: Any) -> None:
        if event.x > 0:
            method = "heavy-ball" if self.settings.method == "gradient-descent" else self.settings.method
            self._change(
                self.settings.changed(method=method, step_size=float(f"{event.x:.4g}"), beta=round(event.y, 3))
            )

    def _grab(self, event: Any) -> None:
        place, self._grabbed = complex(event.x, event.y), None
        loop, index = min(
            ((loop, i) for loop in self.frame.loops[::-1] for i in range(len(loop.poles))),
            key=lambda pair: abs(pair[0].poles[pair[1]] - place),
        )
        if abs(loop.poles[index] - place) < _GRAB_DISTANCE:
            # A real pole slides along the axis and leaves its partner in place.
            partner = loop.poles[int(index == 0)] if len(loop.poles) > 1 else 1j
            self._grabbed = loop.curvature, None if abs(partner.imag) > 1e-6 else float(partner.real)

    def _drag(self, event: Any) -> None:
        if self._grabbed:
            curvature, partner = self._grabbed
            pole = complex(event.x, event.y if abs(event.y) > _SNAP_TO_AXIS else 0)
            with contextlib.suppress(cm.InputError):
                placed = cm.place_poles(self.frame.method, pole, curvature, partner, self.settings.delay)
                self._change(self.settings.tuned_as(placed))

    def _toggle_pin(self) -> None:
        self.pinned = None if self.pinned else self.frame
        self.controls.pin.label = "Unpin" if self.pinned else "Pin to compare"
        self.views.show_pinned(self.pinned.curves if self.pinned else None)
        self._change(self.settings)

    def _change(self, settings: Settings, held: str | None = None) -> None:
        self.settings, self._held, self._stale, self.notice = settings, held, True, ""
        self._schedule()

    def _release(self, frame_number: int) -> None:
        if frame_number == self.status.sent:
            self._awaited = False
            self._schedule()

    def _schedule(self) -> None:
        if self._stale and not (self._awaited or self._scheduled):
            self._scheduled = True
            self.document.add_next_tick_callback(self._draw)

    def _draw(self) -> None:
        self._stale = self._scheduled = False
        former, self.frame = self.frame, self._frame_or(self.frame.settings)
        self._send(new_scene=self.frame.scene is not former.scene)

    def _send(self, new_scene: bool) -> None:
        frame = self.frame
        self.document.hold("combine")
        try:
            self.controls.show(frame.settings, frame.scene, but=self._held)
            if new_scene:
                self.views.show_scene(frame.scene)
            self.views.show_curves(frame.curves)
            self.views.show_cascade(frame.cascade)
            self._say(frame.sentence, "…")
            self.status.sent += 1
        finally:
            self.document.unhold()
        self._awaited = True
        self.document.add_timeout_callback(functools.partial(self._release, self.status.sent), _PATIENCE_MS)
        self.document.add_timeout_callback(functools.partial(self._think, frame), _PAUSE_MS)

    def _say(self, sentence: str, certified: str) -> None:
        frame, pinned = self.frame, self.pinned.numbers if self.pinned else {}
        self.status.words = {
            "sentence": self.notice + sentence,
            "stable": str(frame.assessment.stable),
            "query": frame.settings.query,
            "script": frame.script,
            "now Certified rate": certified,
            **{f"now {name}": value for name, value in frame.numbers.items()},
            **{f"pinned {name}": value for name, value in pinned.items()},
        }

    def _think(self, frame: Frame) -> None:
        """Once the user pauses, do the slow work off the event loop, one frame at a time."""
        if frame is self.frame and not (self._busy or self._stale):
            self._busy = True
            future = self.background.submit(lambda: (rate_map(*frame.map_key), frame.slow_figures()))
            future.add_done_callback(functools.partial(self._hand_back, frame))

    def _hand_back(self, frame: Frame, future: Future[Any]) -> None:
        # Bokeh refuses the callback if the tab has closed in the meantime.
        with contextlib.suppress(RuntimeError, AttributeError):
            self.document.add_next_tick_callback(functools.partial(self._show_slow_figures, frame, future))

    def _show_slow_figures(self, frame: Frame, future: Future[Any]) -> None:
        self._busy = False
        if frame is not self.frame:
            self._think(self.frame)
            return
        try:
            image, later = future.result()
        except cm.InputError:
            self._say(frame.sentence, "–")
            return
        if frame.map_key != self._map_key:
            self._map_key = frame.map_key
            self.views.show_map(image)
        if "predicted" in later:
            self.views.show_curves({**frame.curves, "predicted": later["predicted"]})
        self._say(later["sentence"], later["certified"])
