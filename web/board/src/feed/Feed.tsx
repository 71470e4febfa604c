// What happened, newest first.
import "./feed.css";
import type { ReactNode } from "react";
import { type Answer, type Pages, useAnswer, usePages } from "../api/answers";
import type { AppFilter, EventKind, Operation, ResultOf, Scope } from "../api/graphql";
import { Comparison } from "../comparison/Comparison";
import { Answered, Empty } from "../ui/Answered";
import { type Coverage, CoverageNotice, StaleNotice } from "../ui/Coverage";
import { Problems } from "../ui/Problems";
import { DeployEntry } from "./Entry";
import { EventEntry, NO_EARLIER_STATE } from "./EventEntry";
import {
  DEPLOY_CHANGES,
  DEPLOY_COMMITS,
  DEPLOYS,
  type Deploy,
  EVENT_COMMITS,
  EVENTS,
  type Outcome,
  secondOf,
} from "./queries";

const eventsOf = (data: ResultOf<typeof EVENTS>) => data.gitOpsEvents;
const deploysOf = (data: ResultOf<typeof DEPLOYS>) => data.gitOpsDeploys;

/** Asks for the commits of the entries that are shown. That is a request apart, so that slow git holds up no entry. */
function useCommits<Data, Variables>(
  operation: Operation<Data, Variables & { first: number }>,
  variables: Variables,
  pages: Pages<unknown, unknown>,
): Answer<Data> {
  const first = pages.nodes.length;
  return useAnswer(operation, { ...variables, first }, { enabled: first > 0, keepsPrevious: true });
}

/** Returns the deploy with its commits: undefined while they are on their way, and null if they have not come. */
function withCommits<Item extends Deploy>(
  deploy: Item,
  same: Pick<Deploy, "changes"> | null | undefined,
  commits: Answer<unknown>,
): Item {
  return { ...deploy, changes: same ? same.changes : commits.failure ? null : undefined };
}

function CommitProblems({ commits: { reply, failure } }: { commits: Answer<unknown> }) {
  const errors = failure ? [failure] : reply?.errors?.filter(({ path }) => path?.includes("changes"));
  return <Problems reply={{ data: null, errors }} />;
}

type ListProps = {
  connection: { stale: boolean; coverage: Coverage };
  pages: Pages<unknown, unknown>;
  commits: Answer<unknown>;
  /** Why entries may be missing, if the ledger's coverage is not the only cause. */
  doubt?: string;
  children: ReactNode;
};

function List({ connection, pages, commits, doubt, children }: ListProps) {
  const coverage = <CoverageNotice coverage={connection.coverage} reason={doubt} />;
  // Time before the ledger began concerns only a reader who has reached the end.
  const concernsTop = connection.coverage.gaps.length > 0 || doubt !== undefined;
  return (
    <>
      <StaleNotice isStale={connection.stale} />
      {concernsTop && coverage}
      <CommitProblems commits={commits} />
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

function idOf({ app, deployId, deployedAt }: Pick<Deploy, "deployId" | "deployedAt"> & { app: { id: string } }) {
  return [app.id, deployId, deployedAt].join("@");
}

export function DeployFeed({ where, outcome }: { where: AppFilter; outcome?: Outcome[] }) {
  const variables = { where, outcome };
  const pages = usePages(DEPLOYS, variables, deploysOf);
  const commits = useCommits(DEPLOY_COMMITS, variables, pages);
  const detailed = new Map(commits.reply?.data.gitOpsDeploys?.nodes.map((deploy) => [idOf(deploy), deploy]));
  const doubt = outcome && "A deploy that is not judged yet, or that the gateway did not see, is left out.";
  const entries = pages.nodes.map((deploy) => {
    const id = idOf(deploy);
    const shown = withCommits(deploy, detailed.get(id), commits);
    const details = <DeployChanges app={deploy.app.id} deploy={deploy} />;
    const app = where.id ? undefined : deploy.app;
    return <DeployEntry key={id} id={id} at={deploy.deployedAt} app={app} deploy={shown} details={details} />;
  });
  return (
    <Answered answer={pages} subject="the deploys">
      {({ gitOpsDeploys }) =>
        gitOpsDeploys && (
          <List connection={gitOpsDeploys} pages={pages} commits={commits} doubt={doubt}>
            {entries}
          </List>
        )
      }
    </Answered>
  );
}

/** The ledger's events. If they cannot be read, it says why, and lists the deploys that Argo CD remembers. */
export function EventFeed({ where, kind }: { where: Scope; kind?: EventKind[] }) {
  const variables = { where, kind };
  const pages = usePages(EVENTS, variables, eventsOf);
  const commits = useCommits(EVENT_COMMITS, variables, pages);
  const detailed = new Map(commits.reply?.data.gitOpsEvents?.nodes.map(({ id, deploy }) => [id, deploy]));
  const entries = pages.nodes.map((event) => {
    const deploy = event.deploy && withCommits(event.deploy, detailed.get(event.id), commits);
    return <EventEntry key={event.id} event={{ ...event, deploy }} namesApp={!where.id} />;
  });
  return (
    <Answered answer={pages} subject="the ledger">
      {({ gitOpsEvents }) =>
        gitOpsEvents ? (
          <List connection={gitOpsEvents} pages={pages} commits={commits}>
            {entries}
          </List>
        ) : (
          <DeployFeed where={where} />
        )
      }
    </Answered>
  );
}
