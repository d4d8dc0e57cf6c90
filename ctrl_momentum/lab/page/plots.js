// Draws the views that Python describes, and reports where the pointer is as shares of a view.

import { element, fill, place, setAttributes, setText, svgElement } from "./dom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
// A press that moves by fewer pixels than this is no drag.
const LEAST_DRAG = 3;

function span() {
  return element("span");
}

function drawMarks(group, marks) {
  fill(
    group,
    marks,
    () => svgElement("path"),
    (path, [d, style]) => setAttributes(path, { d, class: style }),
  );
}

function drawTicks(axis, ticks) {
  fill(axis, ticks, span, (tick, [share, text]) => {
    place(tick, share, share);
    setText(tick, text);
  });
}

function sharesOf(pointer, box) {
  return [(pointer.clientX - box.left) / box.width, (pointer.clientY - box.top) / box.height];
}

function followDrag(area, press, actions) {
  const box = area.getBoundingClientRect();
  const send = actions.beginDrag();
  const listening = new AbortController();
  let hasMoved = false;
  const onMove = (move) => {
    if (move.pointerId !== press.pointerId) return;
    hasMoved ||= Math.hypot(move.clientX - press.clientX, move.clientY - press.clientY) >= LEAST_DRAG;
    if (hasMoved) send({ type: "drag", from: sharesOf(press, box), to: sharesOf(move, box) });
  };
  area.setPointerCapture(press.pointerId);
  area.addEventListener("pointermove", onMove, { signal: listening.signal });
  area.addEventListener("lostpointercapture", () => listening.abort(), { signal: listening.signal });
}

function listen(area, name, actions) {
  area.addEventListener("pointerdown", (press) => {
    if (press.isPrimary && press.button === 0 && press.target.matches(".handle")) followDrag(area, press, actions);
  });
  area.addEventListener("click", (click) => {
    if (area.dataset.action !== "click") return;
    actions.send({ type: "click", view: name, at: sharesOf(click, area.getBoundingClientRect()) });
  });
  area.addEventListener("keydown", (press) => {
    if (!(area.dataset.action && press.key in ARROWS)) return;
    press.preventDefault();
    actions.send({ type: "nudge", view: name, by: ARROWS[press.key] });
  });
}

function createPlot(name, actions) {
  const part = (className, tag = "div") => element(tag, { className });
  const [title, note, key] = [element("h2"), part("note", "p"), part("key", "ul")];
  const [xTicks, yTicks, xLabel, yLabel] = ["x-ticks", "y-ticks", "x-label", "y-label"].map((style) => part(style));
  const [words, handles] = [part("words"), part("handles")];
  const [svg, marks, late] = ["svg", "g", "g"].map(svgElement);
  setAttributes(svg, { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", "aria-hidden": true });
  late.classList.add("late");
  const area = element("div", { className: "area" }, svg, words, handles);
  const enlarge = element("button", { type: "button", className: "enlarge", textContent: "⤢", ariaPressed: "false" });
  const axes = element("div", { className: "axes" }, yLabel, yTicks, area, xTicks, xLabel);
  const figure = element("figure", {}, element("figcaption", {}, title, enlarge), axes, key, note);
  figure.dataset.view = name;
  enlarge.addEventListener("click", () => {
    enlarge.ariaPressed = String(figure.classList.toggle("enlarged"));
    figure.scrollIntoView({ block: "nearest" });
  });
  listen(area, name, actions);
  let lateKey;
  const shown = {};

  function whenChanged(what, value, draw) {
    const text = JSON.stringify(value);
    if (shown[what] !== text) draw(value);
    shown[what] = text;
  }

  function show(view) {
    // A view that was off the screen comes only by name, and keeps what it had.
    figure.classList.toggle("stale", !view.marks);
    if (!view.marks) return;
    whenChanged("frame", [view.title, view.shape, view.action], () => {
      setText(title, view.title);
      figure.dataset.shape = view.shape;
      enlarge.ariaLabel = `Enlarge: ${view.title}`;
      setAttributes(area, {
        "data-action": view.action,
        role: view.action ? "application" : "img",
        "aria-label": view.action ? `${view.title}, or use the arrow keys` : view.title,
      });
      if (view.action) area.tabIndex = 0;
      else area.removeAttribute("tabindex");
      svg.replaceChildren(...(view.shape === "map" ? [late, marks] : [marks, late]));
    });
    whenChanged("axes", [view.x, view.y], () => {
      setText(xLabel, view.x.label);
      setText(yLabel, view.y.label);
      drawTicks(xTicks, view.x.ticks);
      drawTicks(yTicks, view.y.ticks);
    });
    whenChanged("key", view.key, (entries) => {
      key.replaceChildren(...entries.map(([style, text]) => element("li", {}, part(style, "i"), text)));
    });
    fill(words, view.words, span, (word, [across, down, text, style]) => {
      place(word, across, down);
      setAttributes(word, { class: style });
      setText(word, text);
    });
    fill(
      handles,
      view.handles,
      () => part("handle"),
      (handle, [across, down]) => place(handle, across, down),
    );
    setText(note, view.note);
    drawMarks(marks, view.marks);
    if (view.late) {
      drawMarks(late, view.late);
      lateKey = view.late_key;
    }
    late.classList.toggle("stale", lateKey !== view.late_key);
  }

  return { figure, show };
}

/** `show` puts a frame's views in `grid`, and `unseen` names those that are off the screen. */
export function createPlots(grid, actions) {
  const plots = new Map();
  const unseen = new Set();
  const screen = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) {
      if (isIntersecting) unseen.delete(target.dataset.view);
      else unseen.add(target.dataset.view);
    }
  });

  function show(views) {
    const figures = views.map((view) => {
      if (!plots.has(view.name)) plots.set(view.name, createPlot(view.name, actions));
      plots.get(view.name).show(view);
      return plots.get(view.name).figure;
    });
    if (figures.length !== grid.children.length || figures.some((figure, index) => figure !== grid.children[index])) {
      grid.replaceChildren(...figures);
      screen.disconnect();
      unseen.clear();
      for (const figure of figures) screen.observe(figure);
    }
    setAttributes(grid, { "data-count": views.filter((view) => view.name !== "diagram").length });
  }

  return { show, unseen };
}
