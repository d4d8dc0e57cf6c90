// Pairs Python's replies with the requests that they answer, whatever carries them.

/** `post` takes a request's text to Python, and `receive` is to be given each text that comes back. */
export function createCalls(post) {
  const unanswered = new Map();
  // Every view of a notebook's widget hears every reply.
  const caller = Math.random().toString(36);
  let count = 0;

  return {
    ask(request) {
      count += 1;
      const id = `${caller}-${count}`;
      const text = JSON.stringify({ ...request, id });
      return new Promise((resolve, reject) => {
        unanswered.set(id, { text, resolve, reject });
        post(text);
      });
    },
    receive(text) {
      const reply = JSON.parse(text);
      const call = unanswered.get(reply.id);
      unanswered.delete(reply.id);
      if (reply.frame) call?.resolve(reply.frame);
      else call?.reject(new Error(reply.error));
      return reply;
    },
    askAgain() {
      for (const { text } of unanswered.values()) post(text);
    },
    giveUp(reason) {
      for (const { reject } of unanswered.values()) reject(new Error(reason));
      unanswered.clear();
    },
  };
}
