// Python in two workers, so that slow figures never hold up a slider. Ending them is what stops an endless loop.

function startWorker(site) {
  const worker = new Worker("worker.js", { type: "module" });
  const unanswered = new Set();

  function call(message) {
    return new Promise((resolve, reject) => {
      const { port1, port2 } = new MessageChannel();
      unanswered.add(reject);
      port1.onmessage = ({ data }) => {
        unanswered.delete(reject);
        port1.close();
        if ("error" in data) reject(new Error(data.error));
        else resolve(data.answer);
      };
      worker.postMessage(message, [port2]);
    });
  }

  function end(reason) {
    worker.terminate();
    for (const reject of unanswered) reject(new Error(reason));
  }

  worker.addEventListener("error", () => end("The worker could not be started."));
  return { call, end, ready: call({ start: site }) };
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
      return JSON.parse(await (request.complete ? slow : quick).call({ request: JSON.stringify(request), code }));
    },
    stop() {
      for (const worker of [quick, second]) worker?.end("It was stopped.");
    },
  };
}
