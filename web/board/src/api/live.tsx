// Keeps the page current. An event only says that something changed: the screen's queries then give the new state,
// so nothing is lost with a missed event, and the page holds no copy of the fleet.
import { print } from "@0no-co/graphql.web";
import { useQueryClient } from "@tanstack/react-query";
import type { Client } from "graphql-ws";
import { createContext, type ReactNode, use, useEffect, useMemo, useState } from "react";
import { type AppFilter, graphql, type Operation, type Scope } from "./graphql";
import { makeRefresher } from "./refresher";
import { openSocket } from "./socket";

const RESUBSCRIBE_MS = 15_000;

export type Connection = { state: "connecting" | "open" } | { state: "lost"; since: number };

type Live = { connection: Connection; socket?: Client; refresh: () => void };

const LiveContext = createContext<Live>({ connection: { state: "connecting" }, refresh() {} });

export function LiveProvider({ children }: { children: ReactNode }) {
  const queries = useQueryClient();
  const refresh = useMemo(() => makeRefresher(queries), [queries]);
  const [connection, setConnection] = useState<Connection>({ state: "connecting" });
  const [socket, setSocket] = useState<Client>();

  useEffect(() => {
    const opened = openSocket((isOpen) => {
      if (isOpen) refresh();
      setConnection((before) => {
        if (isOpen) return { state: "open" };
        return before.state === "lost" ? before : { state: "lost", since: Date.now() };
      });
    });
    setSocket(opened);
    return () => void opened.dispose();
  }, [refresh]);

  const live = useMemo(() => ({ connection, socket, refresh }), [connection, socket, refresh]);
  return <LiveContext value={live}>{children}</LiveContext>;
}

export function useConnection(): Connection {
  return use(LiveContext).connection;
}

/** Refreshes the page after each event. While the subscription is refused, only the regular refresh remains. */
function useRefreshOn<Variables>(subscription: Operation<unknown, Variables>, variables: Variables) {
  const { socket, refresh } = use(LiveContext);
  const encoded = JSON.stringify(variables);

  useEffect(() => {
    let stop: (() => void) | undefined;
    let timer: number | undefined;
    let isMounted = true;

    function subscribeLater() {
      if (isMounted) timer = setTimeout(subscribe, RESUBSCRIBE_MS);
    }

    function subscribe() {
      const payload = { query: print(subscription), variables: JSON.parse(encoded) };
      stop = socket?.subscribe(payload, { next: refresh, error: subscribeLater, complete: subscribeLater });
    }

    subscribe();
    return () => {
      isMounted = false;
      clearTimeout(timer);
      stop?.();
    };
  }, [socket, refresh, subscription, encoded]);
}

const APP_CHANGED = graphql(`
  subscription AppChanged($where: GitOpsAppFilter) {
    gitOpsAppChanged(where: $where) { type }
  }
`);

const EVENT_RECORDED = graphql(`
  subscription EventRecorded($where: GitOpsScope) {
    gitOpsEventRecorded(where: $where) { cursor }
  }
`);

export function useRefreshOnAppChange(where?: AppFilter) {
  useRefreshOn(APP_CHANGED, { where });
}

export function useRefreshOnEvent(where?: Scope) {
  useRefreshOn(EVENT_RECORDED, { where });
}
