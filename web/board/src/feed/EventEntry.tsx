import { useAnswer } from "../api/answers";
import { Comparison } from "../comparison/Comparison";
import { ValueChanges } from "../comparison/ValueChanges";
import { Answered } from "../ui/Answered";
import { Notice } from "../ui/Notice";
import { Badge, Status } from "../ui/Status";
import { DeployEntry, Entry, Revision, Starter } from "./Entry";
import { EVENT_CHANGES, type Event, secondOf } from "./queries";

const TITLES: Record<Event["kind"], string> = {
  CREATED: "Created",
  DELETED: "Deleted",
  DEPLOYED: "Deployed",
  SYNC_FAILED: "Sync",
  SYNC_WITHOUT_DEPLOY: "Partial sync",
  HEALTH_CHANGED: "Health",
  SYNC_STATUS_CHANGED: "Sync status",
  SPEC_CHANGED: "Application edited",
  PALETTE_CHANGED: "Palette counterpart changed",
};

export const NO_EARLIER_STATE = "The state before it is not known, as for an app's first deploy.";

function EventChanges({ event }: { event: Event }) {
  const variables = { app: event.subject.appId, kind: event.kind, ...secondOf(event.at) };
  return (
    <Answered answer={useAnswer(EVENT_CHANGES, variables, { live: false })} subject="what it changed">
      {({ gitOpsEvents }) => {
        const found = gitOpsEvents?.nodes.find(({ id }) => id === event.id);
        const failed = found?.operation?.resources.filter((resource) => resource.failed) ?? [];
        return (
          <>
            {failed.map(({ kind, name, message }) => (
              <Notice key={kind + name} tone="warn" title={`${kind}/${name} failed.`}>
                {message}
              </Notice>
            ))}
            <Comparison changes={(found?.deploy ?? found?.operation)?.changes} unknown={NO_EARLIER_STATE} />
          </>
        );
      }}
    </Answered>
  );
}

export function EventEntry({ event, namesApp }: { event: Event; namesApp: boolean }) {
  const { id, at, kind, subject, deploy, operation, changes } = event;
  const entry = { id, at, app: namesApp ? { ...subject, id: subject.appId } : undefined };
  const details = <EventChanges event={event} />;
  if (deploy) return <DeployEntry {...entry} deploy={deploy} details={details} />;

  if (operation) {
    const title = (
      <>
        {operation.dryRun ? "Dry run" : TITLES[kind]}
        <Revision of={operation} />
        <Starter of={operation} />
      </>
    );
    const summary = operation.phase !== "Succeeded" && <p className="wrap">{operation.message}</p>;
    const result = <Status value={operation.phase} />;
    return <Entry {...entry} title={title} summary={summary} result={result} details={!operation.dryRun && details} />;
  }

  const [change] = changes;
  if (change && (kind === "HEALTH_CHANGED" || kind === "SYNC_STATUS_CHANGED")) {
    const title = `${TITLES[kind]} changed from ${change.before ?? "none"}`;
    return <Entry {...entry} title={title} result={<Status value={change.after as string | null} />} />;
  }
  const result = kind === "DELETED" && <Badge tone="warn">Deleted</Badge>;
  return <Entry {...entry} title={TITLES[kind]} summary={<ValueChanges changes={changes} />} result={result} />;
}
