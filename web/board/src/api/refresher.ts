// Turns any number of changes into a few requests.
import type { Query, QueryClient } from "@tanstack/react-query";

const SHORTEST_PAUSE_MS = 1_000;
const LONGEST_PAUSE_MS = 10_000;
// The pause also grows with the time that the reply took, so that one open page never keeps the gateway busy.
const PAUSE_PER_REPLY_TIME = 4;

/**
 * Returns a function to call after each change. Each live query then runs again, at once or after a pause.
 * Each has its own pace, so that one which waits for git holds up no other.
 */
export function makeRefresher(queries: QueryClient): () => void {
  const wanted = new WeakSet<Query>();
  const running = new WeakSet<Query>();

  async function run(query: Query) {
    running.add(query);
    // A hidden page asks again when it is shown.
    while (wanted.delete(query) && query.isActive() && !document.hidden) {
      // A request that is on its way may be older than the change, so another must follow it.
      const joinsRequest = query.state.fetchStatus === "fetching";
      if (joinsRequest) wanted.add(query);
      const started = performance.now();
      await queries.refetchQueries({ predicate: (each) => each === query }, { cancelRefetch: false });
      const took = joinsRequest ? 0 : performance.now() - started;
      const pause = Math.min(Math.max(SHORTEST_PAUSE_MS, PAUSE_PER_REPLY_TIME * took), LONGEST_PAUSE_MS);
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
    running.delete(query);
  }

  return () => {
    for (const query of queries.getQueryCache().getAll()) {
      if (!query.meta?.live) continue;
      wanted.add(query);
      if (!running.has(query)) run(query);
    }
  };
}
