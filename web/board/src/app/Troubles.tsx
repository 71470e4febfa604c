// What is wrong with an app, and what stands in the way of a fix.
import type { ReactNode } from "react";
import { useAnswer } from "../api/answers";
import { graphql } from "../api/graphql";
import { COMMIT, CommitLine } from "../comparison/Commits";
import { Revision, Starter } from "../feed/Entry";
import { Answered } from "../ui/Answered";
import { ViewLink } from "../ui/controls";
import { counted, words } from "../ui/format";
import type { Tone } from "../ui/Notice";
import { Badge, toneOf } from "../ui/Status";
import { Ago, Time } from "../ui/Time";
import type { App } from "./query";

const SHOWN_OBJECTS = 5;

const FINDINGS = graphql(
  `
  query Findings($id: ID!, $isUnwell: Boolean!) {
    gitOpsApp(id: $id) {
      findings { kind message }
      live @include(if: $isUnwell) { resources(unhealthy: true) { kind name health message } }
      lastDeploy @include(if: $isUnwell) {
        deployId
        deployedAt
        outcome
        changes { commitCount commits(first: 1) { ...Commit } }
      }
    }
  }
`,
  [COMMIT],
);

/** Shortens a message that quotes the app's cause or its sync's message, which stand above it. */
function withoutRepeats(message: string, { cd, operation }: App): string {
  const said = [cd.message, operation?.phase === "Succeeded" ? null : operation?.message];
  return said.reduce<string>((text, each) => (each ? text.replace(each, "see above") : text), message);
}

function Trouble({ tone, title, children }: { tone: Tone; title: string; children?: ReactNode }) {
  return (
    <div className="trouble">
      <Badge tone={tone}>{title}</Badge>
      <p className="wrap">{children}</p>
    </div>
  );
}

function Cause({ app }: { app: App }) {
  const { health, healthChangedAt, cd } = app;
  if (health === "Healthy")
    return (
      cd.message && (
        <Trouble tone="warn" title="Error">
          {cd.message}
        </Trouble>
      )
    );
  if (!health)
    return (
      <Trouble tone="unknown" title="Not assessed">
        Argo CD has not reported on this app yet.
      </Trouble>
    );
  return (
    <Trouble tone={toneOf(health)} title={health}>
      <strong>{cd.message ?? "Argo CD gives no cause."}</strong>{" "}
      {healthChangedAt && (
        <span className="muted">
          (<Ago at={healthChangedAt} />)
        </span>
      )}
    </Trouble>
  );
}

function LastSync({ app }: { app: App }) {
  const { operation } = app;
  const isRunning = operation?.phase === "Running" || operation?.phase === "Terminating";
  if (app.operationRequested && !isRunning)
    return (
      <Trouble tone="busy" title="Sync requested">
        Argo CD has not started it yet.
      </Trouble>
    );
  if (!operation || operation.phase === "Succeeded") return null;
  const at = operation.finishedAt ?? operation.startedAt;
  return (
    <Trouble
      tone={toneOf(operation.phase)}
      title={`${operation.dryRun ? "Dry run" : "Sync"} ${operation.phase.toLowerCase()}`}
    >
      {at && <Ago at={at} />}
      <Revision of={operation} />
      <Starter of={operation} />
      {operation.message !== app.cd.message && `\n${operation.message ?? ""}`}
    </Trouble>
  );
}

/** The part that waits for git and for Argo CD's API. */
function Findings({ app, isQuiet }: { app: App; isQuiet: boolean }) {
  const answer = useAnswer(FINDINGS, { id: app.id, isUnwell: app.health !== "Healthy" }, { keepsPrevious: true });
  return (
    <Answered answer={answer} subject="what git and Palette say">
      {({ gitOpsApp: found }) => {
        const objects = found?.live?.resources?.filter(({ message }) => message && message !== app.cd.message) ?? [];
        const deploy = found?.lastDeploy;
        const commit = deploy?.changes?.commits?.[0];
        const isAllWell = isQuiet && found?.findings?.length === 0 && !answer.reply?.errors && !answer.failure;
        return (
          <>
            {deploy && (deploy.outcome === "DEGRADED" || deploy.outcome === "STALLED") && (
              <Trouble tone="bad" title="Bad deploy">
                Deploy #{deploy.deployId} turned out badly
                {commit ? ": " : "."}
                {commit && <CommitLine commit={commit} />}
                {(deploy.changes?.commitCount ?? 0) > 1 && " and earlier commits"}
              </Trouble>
            )}
            {objects.slice(0, SHOWN_OBJECTS).map(({ kind, name, health, message }) => (
              <Trouble key={kind + name} tone={toneOf(health)} title={kind}>
                {message} {!message?.includes(name) && <span className="muted">{name}</span>}
              </Trouble>
            ))}
            {objects.length > SHOWN_OBJECTS && (
              <p className="muted">
                And {counted(objects.length - SHOWN_OBJECTS, "more object")}, which Argo CD lists.
              </p>
            )}
            {found?.findings?.map(({ kind, message }) => (
              <Trouble key={kind + message} tone="warn" title={words(kind)}>
                {withoutRepeats(message, app)}{" "}
                {kind === "PALETTE_DRIFT" && <ViewLink changes={{ tab: "palette" }}>See the counterpart</ViewLink>}
              </Trouble>
            ))}
            {isAllWell && (
              <Trouble tone="good" title="Nothing">
                It is Healthy and Synced, with no blocker and no finding.
              </Trouble>
            )}
          </>
        );
      }}
    </Answered>
  );
}

export function Troubles({ app }: { app: App }) {
  const { blockers, operation } = app;
  const conditions = app.conditions.filter(({ message }) => message !== app.cd.message);
  const isWell = app.health === "Healthy" && app.sync === "Synced" && !app.stale && !app.cd.message;
  const isIdle = !app.operationRequested && (!operation || operation.phase === "Succeeded");
  const isQuiet = isWell && isIdle && blockers?.length === 0 && !conditions.length;
  return (
    <section className="troubles card stack" aria-labelledby="troubles">
      <h2 id="troubles">What is wrong</h2>
      <Cause app={app} />
      <LastSync app={app} />
      {blockers === null && (
        <Trouble tone="unknown" title="Blockers">
          Whether anything stops a sync is not known.
        </Trouble>
      )}
      {blockers?.map(({ kind, message, until }) => (
        <Trouble key={kind + message} tone="warn" title={words(kind)}>
          {withoutRepeats(message, app)}{" "}
          {until && (
            <>
              Until <Time at={until} />.
            </>
          )}
        </Trouble>
      ))}
      {app.sync !== "Synced" && (
        <Trouble tone={toneOf(app.sync)} title={app.sync === "OutOfSync" ? app.sync : "Sync status unknown"}>
          <ViewLink changes={{ tab: "pending" }}>See what is not applied</ViewLink>
        </Trouble>
      )}
      {conditions.map(({ type, message }, index) => (
        <Trouble key={index} tone="warn" title="Condition">
          {type}: {message}
        </Trouble>
      ))}
      <Findings app={app} isQuiet={isQuiet} />
    </section>
  );
}
