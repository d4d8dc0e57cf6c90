// The page of `ctrl-momentum lab`, whose frames come from that server.

import { followHistory, linkedCode, linkedQuery, rememberInAddress } from "./address.js";
import { mount } from "./app.js";

const RETRY_MS = 400;
const usualStatus = linkedCode() ? "This link holds a rule's code, which only an exported lab runs." : "";

async function post(request) {
  const response = await fetch("frame", { method: "POST", body: JSON.stringify(request) });
  return [response, await response.text()];
}

/** The server keeps nothing, so a request is simply made again until one answers. */
async function ask(request) {
  for (;;) {
    const [response, text] = await post(request).catch(() => []);
    if (response) {
      lab.setStatus(usualStatus, false);
      if (!response.ok) throw new Error(`The server says: ${response.statusText}.`);
      return JSON.parse(text);
    }
    lab.setStatus("The server does not answer. The page goes on as soon as it is back.");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

const lab = mount(document.getElementById("lab"), { query: linkedQuery(), ask, remember: rememberInAddress });
followHistory(lab.open);
// Coming back from an editor shows the rule as its file now has it.
addEventListener("focus", () => lab.open());
lab.open();
