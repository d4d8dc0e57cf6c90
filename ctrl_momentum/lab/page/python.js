// Python in two workers, so that slow figures never hold up a slider. Ending them is what stops an endless loop.

import { createCalls } from "./calls.js";

function startWorker(site) {
  const worker = new Worker("worker.js", { type: "module" });
  const calls = createCalls((text) => worker.postMessage(text));
  let failToStart;

  function fail(reason) {
    failToStart(new Error(reason));
    calls.giveUp(reason);
  }

  function end(reason) {
    worker.terminate();
    fail(reason);
  }

  const ready = new Promise((resolve, reject) => {
    failToStart = reject;
    worker.addEventListener("message", ({ data }) => {
      if (data.started) resolve();
      else if (data.failure) fail(data.failure);
      else calls.receive(data);
    });
  });
  worker.addEventListener("error", () => end("The worker could not be started."));
  worker.postMessage({ start: site });
  return { ask: calls.ask, end, ready };
}

export function startPython(site) {
  const quick = startWorker(site);
  let second;
  let slow = quick;
  // The second starts only once the first is live. If a small device cannot hold it, the first does all the work.
  quick.ready
    .then(async () => {
      second = startWorker(site);
      await second.ready;
      slow = second;
      document.body.dataset.workers = 2;
    })
    .catch(() => {});
  return {
    ready: quick.ready,
    async ask(request, code) {
      await quick.ready;
      return (request.complete ? slow : quick).ask({ ...request, code });
    },
    stop() {
      for (const worker of [quick, second]) worker?.end("It was stopped.");
    },
  };
}
