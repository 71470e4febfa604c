// Says, on every screen, when the page or the gateway has lost touch.
import { useAnswer } from "../api/answers";
import { graphql } from "../api/graphql";
import { useConnection } from "../api/live";
import { Notice } from "../ui/Notice";
import { Badge } from "../ui/Status";
import { Time } from "../ui/Time";

const PLANES = graphql(`
  query Planes {
    gitOpsPlanes { name installed stale reason lastContactAt }
  }
`);

export function ConnectionBadge() {
  const { state } = useConnection();
  if (state === "open") return <Badge tone="good">Connected</Badge>;
  return state === "lost" ? <Badge tone="bad">Not connected</Badge> : <Badge tone="quiet">Connecting</Badge>;
}

export function Freshness() {
  const connection = useConnection();
  const planes = useAnswer(PLANES, {}).reply?.data.gitOpsPlanes ?? [];
  const troubled = planes.filter((plane) => plane.stale || plane.installed === false);
  return (
    <div className="freshness stack tight">
      {connection.state === "lost" && (
        <Notice tone="bad" title="Not live.">
          The connection to the gateway has been down since <Time at={connection.since} />, so this page may be out of
          date. It reconnects by itself.
        </Notice>
      )}
      {troubled.map(({ name, stale, reason, lastContactAt }) => (
        <Notice
          key={name}
          tone="warn"
          title={stale ? `The plane ${name} is stale.` : `The plane ${name} has no Argo CD.`}
        >
          {stale && lastContactAt && (
            <>
              Its apps are shown as of <Time at={lastContactAt} />.{" "}
            </>
          )}
          {stale && !lastContactAt && "Its apps are missing from every list and count. "}
          {reason}
        </Notice>
      ))}
    </div>
  );
}
