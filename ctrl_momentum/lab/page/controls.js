// Native sliders and menus. A slider's position means nothing here: Python says what it stands for.

import { element, fill, setAttributes, setText } from "./dom.js";

function createControl(control, send) {
  const { name } = control;
  const input = control.options ? element("select", { name }) : element("input", { name, type: "range" });
  input.addEventListener("input", () => {
    send({ type: "set", name, value: control.options ? input.value : input.valueAsNumber });
  });
  const reading = element("b", { ariaHidden: "true" });
  return element("label", { className: "control" }, element("span"), reading, input);
}

function showOption(option, [value, text]) {
  setAttributes(option, { value });
  setText(option, text);
}

/** `moved` names the controls that the user has moved since this frame was asked for, which stay where they are. */
export function showControls(panel, controls, send, moved) {
  fill(
    panel,
    controls,
    (control) => createControl(control, send),
    (label, control) => {
      const [title, reading, input] = label.children;
      setText(title, control.label);
      setAttributes(input, { "aria-label": control.label });
      if (control.options) {
        fill(input, control.options, () => element("option"), showOption);
      } else {
        setText(reading, control.text);
        setAttributes(input, { "aria-valuetext": control.text });
        // A range that changed under the pointer would move the slider by itself.
        if (!input.matches(":active")) setAttributes(input, { min: control.min, max: control.max, step: control.step });
        input.toggleAttribute("disabled", control.disabled);
        label.classList.toggle("dead", control.disabled);
      }
      if (!moved.includes(control.name) && input.value !== String(control.value)) input.value = control.value;
    },
  );
}
