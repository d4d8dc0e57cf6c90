// The notebook's widget, whose frames come from the kernel.

import { mount } from "./app.js";

function render({ model, el }) {
  const unanswered = new Map();
  // Every view of a widget hears every answer.
  const viewName = Math.random().toString(36);
  let asked = 0;
  let known = model.get("query");

  function ask(request) {
    asked += 1;
    const id = `${viewName}-${asked}`;
    return new Promise((resolve, reject) => {
      unanswered.set(id, ({ frame, error }) => (frame ? resolve(JSON.parse(frame)) : reject(new Error(error))));
      model.send({ id, request: JSON.stringify(request) });
    });
  }

  function remember(query) {
    known = query;
    model.set("query", query);
    model.save_changes();
  }

  // JupyterLab would take the arrow keys for itself.
  el.addEventListener("keydown", (press) => press.key.startsWith("Arrow") && press.stopPropagation());
  const lab = mount(el.appendChild(document.createElement("div")), { query: known, ask, remember });
  model.on("msg:custom", (message) => {
    unanswered.get(message.id)?.(message);
    unanswered.delete(message.id);
  });
  model.on("change:query", () => {
    if (model.get("query") === known) return;
    known = model.get("query");
    lab.open(known);
  });
  lab.open();
}

export default { render };
