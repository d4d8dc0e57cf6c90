// Text only ever goes in as text, so nothing from a file or a link can become markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function svgElement(tag) {
  return document.createElementNS("http://www.w3.org/2000/svg", tag);
}

// Writing a value that is already there would still make the browser lay out and paint again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (node.getAttribute(name) !== String(value)) node.setAttribute(name, value);
  }
}

/** Give `parent` one child for each item, keeping the children that it has. */
export function fill(parent, items, make, update) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  items.forEach((item, index) => {
    update(parent.children[index] ?? parent.appendChild(make(item)), item);
  });
}

export function place(node, across, down) {
  node.style.setProperty("--across", `${across}%`);
  node.style.setProperty("--down", `${down}%`);
}
