import { StaleNotice } from "../ui/Coverage";
import { Notice } from "../ui/Notice";
import type { App } from "./query";

/** Says where a write would land, since apps on several planes may share a name, and what may refuse it. */
export function Target({ app }: { app: App }) {
  const { name, server, namespace } = app.destination;
  const obstacles = app.blockers?.filter(({ kind }) => kind === "SYNC_WINDOW" || kind === "OPERATION_RUNNING") ?? [];
  return (
    <>
      <p className="muted">
        On the plane {app.plane}, to the cluster {name ?? server}
        {namespace && `, in the namespace ${namespace}`}.
      </p>
      <StaleNotice isStale={app.stale} />
      {obstacles.map(({ message }) => (
        <Notice key={message} tone="warn" title="This may be refused.">
          {message}
        </Notice>
      ))}
    </>
  );
}
