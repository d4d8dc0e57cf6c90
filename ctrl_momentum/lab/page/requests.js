// The flow of frames: one quick request at a time, then the slow figures once the user pauses.

const PAUSE_MS = 120;

function supersedes(event, earlier) {
  return event && earlier && event.type === earlier.type && event.name === earlier.name && /set|drag/.test(event.type);
}

/**
 * `ask` turns a request into a frame. The state is the link's query, which each frame hands back.
 * Events wait in order, and a newer move of a slider or a pole replaces the one before it.
 */
export function createRequests(firstQuery, ask, show, fail) {
  let query = firstQuery;
  let waiting = [];
  let isAsking = false;
  let isCompleting = false;
  let latest;
  let timer;

  async function complete() {
    if (isCompleting || isAsking || !latest || latest.complete) return;
    const quick = latest;
    isCompleting = true;
    try {
      const frame = await ask({ query: quick.query, complete: true });
      if (latest === quick && !isAsking) {
        // What was said of the link, the event or a drag still holds.
        const views = frame.views.map((view, index) => ({ ...view, note: view.note || quick.views[index]?.note }));
        latest = { ...frame, views, notices: [...quick.notices, ...frame.notices], fault: quick.fault || frame.fault };
        show(latest, []);
      }
    } catch (error) {
      if (latest === quick) fail(error);
    }
    isCompleting = false;
    // The user moved meanwhile, and has paused since.
    if (latest !== quick && timer === undefined) complete();
  }

  function completeAfter(pause) {
    timer = setTimeout(() => {
      timer = undefined;
      complete();
    }, pause);
  }

  async function drain() {
    if (isAsking) return;
    isAsking = true;
    let pause = 0;
    while (waiting.length) {
      const { event, drag } = waiting.shift();
      pause = event ? PAUSE_MS : 0;
      // Each move of a drag starts from the setting that the drag began with.
      if (drag) drag.query ??= query;
      try {
        latest = await ask({ query: drag?.query ?? query, event });
        if (event) query = latest.query;
        show(
          latest,
          waiting.map((next) => next.event?.name),
          event,
        );
      } catch (error) {
        fail(error);
      }
    }
    isAsking = false;
    clearTimeout(timer);
    completeAfter(pause);
  }

  function send(event, drag) {
    const last = waiting.at(-1);
    if (last?.drag === drag && supersedes(event, last?.event)) waiting.pop();
    waiting.push({ event, drag });
    drain();
  }

  return {
    send: (event) => send(event),
    beginDrag() {
      const drag = {};
      return (event) => send(event, drag);
    },
    /** Show the present link afresh. */
    refresh: () => send(),
    open(linked) {
      query = linked;
      waiting = [];
      send();
    },
  };
}
