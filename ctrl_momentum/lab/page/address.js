// The address bar. Settings are in its query; a rule's code is in its fragment, which no server is sent.

// Browsers refuse a page that rewrites its address for every frame.
const SETTLE_MS = 100;
let pending;

export function linkedQuery() {
  return location.search.slice(1);
}

export function linkedCode() {
  return new URLSearchParams(location.hash.slice(1)).get("rule");
}

export function rememberInAddress(query, code) {
  clearTimeout(pending);
  const fragment = code ? `#${new URLSearchParams({ rule: code })}` : "";
  pending = setTimeout(() => history.replaceState(null, "", `?${query}${fragment}`), SETTLE_MS);
}
