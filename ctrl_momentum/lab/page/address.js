// The address bar. Settings are in its query; a rule's code is in its fragment, which no server is sent.

// Rewriting the address costs a browser more than a frame does, so it waits until the user rests.
const REST_MS = 400;
let pending;
let timer;

export function linkedQuery() {
  return location.search.slice(1);
}

export function linkedCode() {
  return new URLSearchParams(location.hash.slice(1)).get("rule");
}

function flush() {
  if (pending) history.replaceState(null, "", pending);
  pending = undefined;
}

/** A new preset or problem replaces every setting, so Back undoes it. */
export function rememberInAddress(query, event, code = "") {
  const address = `?${query}${code ? `#${new URLSearchParams({ rule: code })}` : ""}`;
  clearTimeout(timer);
  if (event.name === "preset" || event.name === "problem") {
    flush();
    history.pushState(null, "", address);
  } else {
    pending = address;
    timer = setTimeout(flush, REST_MS);
  }
}

export function followHistory(open) {
  addEventListener("popstate", () => {
    pending = undefined;
    open(linkedQuery());
  });
}
