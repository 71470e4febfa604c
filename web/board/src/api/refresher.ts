// Turns any number of changes into a few requests.
import type { Query, QueryClient } from "@tanstack/react-query";

const SHORTEST_PAUSE_MS = 1_000;
const LONGEST_PAUSE_MS = 10_000;
// The pause also grows with the time that the replies took, so that one open page never keeps the gateway busy.
const PAUSE_PER_REPLY_TIME = 4;

const LIVE = { type: "active", predicate: (query: Query) => query.meta?.live === true } as const;

/** Returns a function to call after each change. The live queries then run again, at once or after a pause. */
export function makeRefresher(queries: QueryClient): () => void {
  let isWanted = false;
  let isRunning = false;

  async function run() {
    isRunning = true;
    // A hidden page asks again when it is shown.
    while (isWanted && !document.hidden) {
      // A request that is on its way may be older than the change.
      const joinsRequest = queries.isFetching(LIVE) > 0;
      isWanted = joinsRequest;
      const started = performance.now();
      await queries.refetchQueries(LIVE, { cancelRefetch: false });
      const took = joinsRequest ? 0 : performance.now() - started;
      const pause = Math.min(Math.max(SHORTEST_PAUSE_MS, PAUSE_PER_REPLY_TIME * took), LONGEST_PAUSE_MS);
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
    isRunning = false;
  }

  return () => {
    isWanted = true;
    if (!isRunning) run();
  };
}
