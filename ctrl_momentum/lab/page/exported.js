// The static site: a frame that was worked out beforehand, and then Python in the browser.

import { followHistory, linkedCode, linkedQuery, rememberInAddress } from "./address.js";
import { mount } from "./app.js";
import { createEditor } from "./editor.js";
import { startPython } from "./python.js";

const fetchJson = async (name) => (await fetch(name)).json();
const site = await fetchJson("site.json");
let python = startPython(site);
// The last code that ran without a fault, and the code that a pin of the user's own rule was made with.
let running = "";
let lastRun = linkedCode();
// What was wrong with newer code than `running`.
let fault = "";
let isTrying = false;

/** Faulty code is only reported: the rule before it stays. */
async function tryRule(asked, { code, ...event }, query) {
  lab.setStatus("Your rule is running…", false);
  isTrying = true;
  const frame = await asked.ask({ query, event: { ...event, edited: code !== lastRun } }, code).finally(() => {
    isTrying = false;
  });
  fault = frame.fault && `${frame.fault}${running ? "\nThe views show the last rule that ran." : ""}`;
  if (fault) return asked.ask({ query }, running);
  running = lastRun = code;
  return frame;
}

async function ask(request) {
  const asked = python;
  try {
    const isNewRule = request.event?.type === "rule";
    const frame = await (isNewRule ? tryRule(asked, request.event, request.query) : asked.ask(request, running));
    frame.fault ||= fault;
    if (!request.complete) lab.setStatus("");
    if (frame.fault) editor.reveal();
    return frame;
  } catch (error) {
    if (asked === python) throw error;
    // It was stopped, so the new workers answer in its place, without the code that was stopped.
    return ask({ ...request, event: undefined });
  }
}

const lab = mount(document.getElementById("lab"), {
  query: linkedQuery(),
  ask,
  remember: (query, event) => rememberInAddress(query, event, query.includes("own") ? running || lastRun : ""),
});

function awaitPython(status, isStale) {
  const awaited = python;
  lab.setStatus(status, isStale);
  awaited.ready.catch((error) => {
    if (awaited === python) lab.setStatus(`Python could not be loaded from ${site.runtime}. ${error.message}`);
  });
  lab.refresh();
}

const editor = createEditor(lab.parts, site.example, {
  run: (code) => lab.send({ type: "rule", code }),
  stop() {
    // Unless new code was being tried, it is the rule on show that does not end.
    if (!isTrying) running = "";
    fault = `it was stopped.\nThe views show ${running ? "the last rule that ran" : "a built-in method"}.`;
    python.stop();
    python = startPython(site);
    awaitPython("Your rule was stopped. Python is starting again…", true);
    return Boolean(running);
  },
});

if (lastRun) editor.offer(lastRun);
followHistory((query) => {
  // A link that differs only in its code does not load the page again, and that code too must wait.
  if (linkedCode() && linkedCode() !== lastRun) {
    running = fault = "";
    lastRun = linkedCode();
    editor.offer(lastRun);
  }
  lab.open(query);
});

const preset = site.presets.find((name) => linkedQuery() === `preset=${name}`);
const isFirstFrameLinked = Boolean(preset) || !linkedQuery();
lab.show(await fetchJson(`first/${preset ?? "usual"}.json`));
awaitPython(
  isFirstFrameLinked ? "Python is loading. The controls answer in a moment." : "Python is loading this link's setting…",
  !isFirstFrameLinked,
);
