// The notebook's widget, whose frames come from the kernel.

import { mount } from "./app.js";
import { createCalls } from "./calls.js";

function render({ model, el }) {
  const calls = createCalls((text) => model.send(text));
  let known = model.get("query");

  function remember(query) {
    known = query;
    model.set("query", query);
    model.save_changes();
  }

  // JupyterLab would take the arrow keys for itself.
  el.addEventListener("keydown", (press) => press.key.startsWith("Arrow") && press.stopPropagation());
  const lab = mount(el.appendChild(document.createElement("div")), { query: known, ask: calls.ask, remember });
  model.on("msg:custom", calls.receive);
  model.on("change:query", () => {
    if (model.get("query") === known) return;
    known = model.get("query");
    lab.open(known);
  });
  lab.refresh();
}

export default { render };
