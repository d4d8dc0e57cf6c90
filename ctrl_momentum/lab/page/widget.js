// The notebook's widget, whose frames come from the kernel.

import { mount } from "./app.js";
import { createCalls } from "./calls.js";

// A kernel answers only between cells.
const PATIENCE_MS = 2000;

function render({ model, el }) {
  const calls = createCalls((text) => {
    try {
      model.send(text);
    } catch {
      throw new Error("The kernel has stopped; run this cell again.");
    }
  });
  let known = model.get("query");

  function remember(query) {
    known = query;
    model.set("query", query);
    model.save_changes();
  }

  async function ask(request) {
    const warn = () => lab.setStatus("The kernel is busy. The page goes on as soon as it is free.");
    const timer = request.complete ? undefined : setTimeout(warn, PATIENCE_MS);
    try {
      return await calls.ask(request);
    } finally {
      clearTimeout(timer);
      lab.setStatus("");
    }
  }

  // JupyterLab would take arrows and letters for its own commands, which add and delete cells.
  el.addEventListener("keydown", (press) => {
    if (!(press.ctrlKey || press.metaKey || press.key === "Enter")) press.stopPropagation();
  });
  const lab = mount(el.appendChild(document.createElement("div")), { query: known, ask, remember });
  model.on("msg:custom", calls.receive);
  model.on("change:query", () => {
    if (model.get("query") === known) return;
    known = model.get("query");
    lab.open(known);
  });
  lab.refresh();
}

export default { render };
