// The editor for a rule of one's own. Nothing in it runs until the user asks.

import { element, setText } from "./dom.js";

export function createEditor(parts, example, { run, stop }) {
  const text = element("textarea", { value: example, rows: 9, spellcheck: false, wrap: "off", ariaLabel: "Your rule" });
  text.setAttribute("autocapitalize", "off");
  const warning = element("p", { className: "warning", role: "alert" });
  const runButton = element("button", { type: "button", className: "run-rule" }, "Run this rule");
  const stopButton = element("button", { type: "button", className: "stop-rule", disabled: true }, "Stop");
  const editor = element(
    "details",
    { className: "editor" },
    element("summary", {}, "Your own rule"),
    warning,
    element("div", { className: "beside" }, text, element("div", {}, runButton, stopButton, parts.fault)),
  );
  parts.views.before(editor);

  runButton.addEventListener("click", () => {
    setText(warning, "");
    stopButton.disabled = false;
    run(text.value);
  });
  stopButton.addEventListener("click", () => {
    runButton.focus();
    const hasRuleLeft = stop();
    stopButton.disabled = !hasRuleLeft;
  });
  text.addEventListener("keydown", (press) => {
    if (press.key === "Enter" && (press.ctrlKey || press.metaKey)) runButton.click();
  });

  return {
    offer(code) {
      text.value = code;
      text.rows = Math.max(text.rows, code.split("\n").length);
      editor.open = true;
      setText(warning, "This code came with the link, and has not run. Read it, and run it only if you trust it.");
    },
    reveal() {
      editor.open = true;
    },
  };
}
