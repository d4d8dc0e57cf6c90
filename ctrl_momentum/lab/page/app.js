// The lab's page, for any home. It draws frames and forwards events, and holds no mathematics.

import { showControls } from "./controls.js";
import { element, fill, setAttributes, setText } from "./dom.js";
import { createLayout } from "./layout.js";
import { createPlots } from "./plots.js";
import { createRequests } from "./requests.js";

/** A slow figure keeps its last value, marked as stale, until the new one comes. */
function showReading(cell, value) {
  if (value !== null) setText(cell, value);
  else if (!cell.textContent) setText(cell, "…");
  cell.classList.toggle("stale", value === null);
  setAttributes(cell, { "aria-busy": value === null });
}

function showReadings(list, frame) {
  fill(
    list,
    [...frame.labels.keys()],
    () => element("div", {}, element("dt"), element("dd"), element("dd", { className: "pinned" })),
    ({ children: [label, now, pinned] }, index) => {
      setText(label, frame.labels[index]);
      showReading(now, frame.readings[index]);
      showReading(pinned, frame.pin ? frame.pin.readings[index] : "");
    },
  );
}

/** `ask` turns a request into a frame, and `remember` is told the query after each change. */
export function mount(root, { query, ask, remember }) {
  const parts = createLayout(root);
  const requests = createRequests(query, askForSeen, show, fail);
  const plots = createPlots(parts.views, requests);
  let script = "";
  let count = 0;

  /** While something is being moved, views that are off the screen wait for the slow figures. */
  function askForSeen(request) {
    const isMove = request.event?.type === "drag" || typeof request.event?.value === "number";
    return ask(isMove ? { ...request, unseen: [...plots.unseen] } : request);
  }

  function show(frame, moved = [], event = undefined) {
    showControls(parts.controls, frame.controls, requests.send, moved);
    plots.show(frame.views);
    showReadings(parts.readings, frame);
    setText(parts.sentence, frame.sentence);
    setAttributes(parts.sentence, { "data-tone": frame.tone });
    setText(parts.notices, frame.notices.join(" "));
    setText(parts.fault, frame.fault && `Your rule: ${frame.fault}`);
    setText(parts.about, frame.about);
    setText(parts["pin-summary"], frame.pin?.summary ?? "");
    setText(parts.pin, frame.pin ? "Unpin" : "Pin to compare");
    parts["all-views"].toggleAttribute("hidden", !frame.has_more_views);
    script = frame.script;
    count += 1;
    Object.assign(root.dataset, { frames: count, complete: frame.complete, query: frame.query });
    if (event) remember(frame.query, event);
  }

  function fail(error) {
    setText(parts.notices, `That could not be worked out, so the page shows the setting before it. ${error.message}`);
  }

  /** Say why the page is out of date, or with "" that it no longer is. */
  function setStatus(text, isStale = Boolean(text)) {
    setText(parts.status, text);
    root.classList.toggle("waiting", isStale);
  }

  parts.pin.addEventListener("click", () => requests.send({ type: "pin" }));
  parts["all-views"].addEventListener("click", () => requests.send({ type: "all-views" }));
  parts.close.addEventListener("click", () => parts.dialog.close());
  parts.copy.addEventListener("click", () => {
    setText(parts.script, script);
    parts.dialog.showModal();
    // The dialog holds the script for a browser that refuses.
    navigator.clipboard?.writeText(script).catch(() => {});
  });
  return { parts, show, setStatus, send: requests.send, open: requests.open, refresh: requests.refresh };
}
