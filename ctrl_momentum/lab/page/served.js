// The page of `ctrl-momentum lab`, whose frames come from that server.

import { followHistory, linkedCode, linkedQuery, rememberInAddress } from "./address.js";
import { mount } from "./app.js";
import { createCalls } from "./calls.js";

const RETRY_MS = 400;
const usualStatus = linkedCode() ? "This link holds a rule's code, which only an exported lab runs." : "";
let socket;

const calls = createCalls((text) => socket.readyState === WebSocket.OPEN && socket.send(text));
const lab = mount(document.getElementById("lab"), {
  query: linkedQuery(),
  ask: calls.ask,
  remember: rememberInAddress,
});

/** The server keeps nothing, so after a restart the requests are simply made again. */
function connect() {
  socket = new WebSocket(`ws://${location.host}/frames`);
  socket.addEventListener("open", () => {
    lab.setStatus(usualStatus, false);
    calls.askAgain();
    lab.refresh();
  });
  socket.addEventListener("message", ({ data }) => calls.receive(data).saved && lab.refresh());
  socket.addEventListener("close", () => {
    lab.setStatus("The server does not answer. The page goes on as soon as it is back.");
    setTimeout(connect, RETRY_MS);
  });
}

followHistory(lab.open);
connect();
