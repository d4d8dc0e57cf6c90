// The page's fixed parts.

import { element } from "./dom.js";

export function createLayout(root) {
  const parts = {};
  const part = (name, tag, properties = {}, ...children) => {
    parts[name] = element(tag, { className: name, ...properties }, ...children);
    return parts[name];
  };
  const button = (name, textContent) => part(name, "button", { type: "button", textContent });
  root.classList.add("cm-lab");
  root.append(
    part(
      "layout",
      "div",
      {},
      part(
        "panel",
        "section",
        { ariaLabel: "Settings" },
        part("controls", "div"),
        part("buttons", "div", {}, button("pin", "Pin to compare"), button("copy", "Copy as Python")),
      ),
      part(
        "results",
        "section",
        { ariaLabel: "Results" },
        part("sentence", "p", { role: "status" }),
        part("status", "p", { role: "status" }),
        part("notices", "p", { role: "alert" }),
        part("fault", "p", { role: "alert" }),
        part("readings", "dl"),
        part("about", "p"),
        part("pin-summary", "p"),
        part("views", "div"),
        button("all-views", "Show every view"),
      ),
    ),
    part(
      "dialog",
      "dialog",
      { ariaLabel: "The script" },
      element("p", {}, "This script reproduces the numbers. It is on the clipboard, where the browser allows that."),
      part("script", "pre", { tabIndex: 0 }),
      button("close", "Close"),
    ),
  );
  parts["all-views"].hidden = true;
  return parts;
}
