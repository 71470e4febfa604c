// What happened, newest first.
import "./feed.css";
import type { ReactNode } from "react";
import { type Pages, useAnswer, usePages } from "../api/answers";
import type { AppFilter, EventKind, Operation, ResultOf, Scope } from "../api/graphql";
import { Comparison } from "../comparison/Comparison";
import { Answered, Empty } from "../ui/Answered";
import { type Coverage, CoverageNotice, StaleNotice } from "../ui/Coverage";
import { DeployEntry } from "./Entry";
import { EventEntry, NO_EARLIER_STATE } from "./EventEntry";
import { DEPLOY_CHANGES, DEPLOYS, type Deploy, EVENTS, type Outcome, secondOf } from "./queries";

const eventsOf = (data: ResultOf<typeof EVENTS>) => data.gitOpsEvents;
const deploysOf = (data: ResultOf<typeof DEPLOYS>) => data.gitOpsDeploys;

/** Gives the entries without their commits until those have come, so that a slow git host holds up nothing. */
function useFeed<Data, Variables extends { withGit: boolean; after?: string | null }, Node>(
  operation: Operation<Data, Variables>,
  variables: NoInfer<Variables>,
  connectionOf: Parameters<typeof usePages<Data, Variables, Node>>[2],
): Pages<Data, Node> {
  const full = usePages(operation, variables, connectionOf);
  const brief = usePages(operation, { ...variables, withGit: false }, connectionOf, { enabled: !full.reply });
  return full.reply ? full : brief;
}

type ListProps = {
  connection: { stale: boolean; coverage: Coverage };
  pages: Pages<unknown, unknown>;
  /** Why entries may be missing, if the ledger's coverage is not the only cause. */
  doubt?: string;
  children: ReactNode;
};

function List({ connection, pages, doubt, children }: ListProps) {
  const coverage = <CoverageNotice coverage={connection.coverage} reason={doubt} />;
  // Time before the ledger began concerns only a reader who has reached the end.
  const concernsTop = connection.coverage.gaps.length > 0 || doubt !== undefined;
  return (
    <>
      <StaleNotice isStale={connection.stale} />
      {concernsTop && coverage}
      {pages.nodes.length ? (
        <ol className="feed card flush">{children}</ol>
      ) : (
        <Empty>Nothing of this kind is recorded. Widen the filters, or leave this page open to see what comes.</Empty>
      )}
      {pages.hasMore && (
        <div>
          <button type="button" onClick={() => pages.loadMore()}>
            Show older
          </button>
        </div>
      )}
      {!concernsTop && coverage}
    </>
  );
}

function DeployChanges({ app, deploy }: { app: string; deploy: Deploy }) {
  const answer = useAnswer(DEPLOY_CHANGES, { app, ...secondOf(deploy.deployedAt) }, { live: false });
  return (
    <Answered answer={answer} subject="what it changed">
      {({ gitOpsDeploys }) => {
        const found = gitOpsDeploys?.nodes.find(({ deployId }) => deployId === deploy.deployId);
        return <Comparison changes={found?.changes} unknown={NO_EARLIER_STATE} />;
      }}
    </Answered>
  );
}

export function DeployFeed({ where, outcome }: { where: AppFilter; outcome?: Outcome[] }) {
  const pages = useFeed(DEPLOYS, { where, outcome, withGit: true }, deploysOf);
  const doubt = outcome && "A deploy that is not judged yet, or that the gateway did not see, is left out.";
  const entries = pages.nodes.map((deploy) => {
    const id = [deploy.app.id, deploy.deployId, deploy.deployedAt].join("@");
    const details = <DeployChanges app={deploy.app.id} deploy={deploy} />;
    const app = where.id ? undefined : deploy.app;
    return <DeployEntry key={id} id={id} at={deploy.deployedAt} app={app} deploy={deploy} details={details} />;
  });
  return (
    <Answered answer={pages} subject="the deploys">
      {({ gitOpsDeploys }) =>
        gitOpsDeploys && (
          <List connection={gitOpsDeploys} pages={pages} doubt={doubt}>
            {entries}
          </List>
        )
      }
    </Answered>
  );
}

/** The ledger's events. If they cannot be read, it says why, and lists the deploys that Argo CD remembers. */
export function EventFeed({ where, kind }: { where: Scope; kind?: EventKind[] }) {
  const pages = useFeed(EVENTS, { where, kind, withGit: true }, eventsOf);
  return (
    <Answered answer={pages} subject="the ledger">
      {({ gitOpsEvents }) =>
        gitOpsEvents ? (
          <List connection={gitOpsEvents} pages={pages}>
            {pages.nodes.map((event) => (
              <EventEntry key={event.id} event={event} namesApp={!where.id} />
            ))}
          </List>
        ) : (
          <DeployFeed where={where} />
        )
      }
    </Answered>
  );
}
