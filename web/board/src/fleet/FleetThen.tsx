// The fleet as it was, from the ledger.
import { usePages } from "../api/answers";
import { graphql, type ResultOf } from "../api/graphql";
import { Answered, Empty } from "../ui/Answered";
import { COVERAGE, CoverageNotice, StaleNotice } from "../ui/Coverage";
import { Search } from "../ui/controls";
import { counted, shortRevision } from "../ui/format";
import { LongTable } from "../ui/LongTable";
import { AppLink } from "../ui/links";
import { Notice } from "../ui/Notice";
import { ScopeFilters, scopeOf } from "../ui/ScopeFilters";
import { OpenInGraphiQL, Screen } from "../ui/Screen";
import { Status } from "../ui/Status";
import { Time } from "../ui/Time";
import { useView } from "../ui/view";
import { StatusCounts } from "./Counts";
import { NO_STATUS, SEARCHES, STATUSES } from "./filters";
import { TimeControl } from "./TimeControl";

const FLEET_THEN = graphql(
  `
  query FleetThen(
    $time: DateTime!
    $where: GitOpsScope
    $search: String
    $health: [String]
    $sync: [String]
    $after: String
  ) {
    gitOpsAppsAt(time: $time, where: $where, search: $search, health: $health, sync: $sync, first: 200, after: $after) {
      totalCount
      stale
      coverage { ...Coverage }
      pageInfo { hasNextPage endCursor }
      nodes { appId name plane project health sync appliedRevision app { health } }
    }
    gitOpsCountsAt(time: $time, where: $where, search: $search) { health sync count }
  }
`,
  [COVERAGE],
);

type Fleet = ResultOf<typeof FLEET_THEN>;
type PastApp = NonNullable<Fleet["gitOpsAppsAt"]>["nodes"][number];

const appsOf = (fleet: Fleet) => fleet.gitOpsAppsAt;

const HEADINGS = ["App", "Health then", "Sync then", "Revision then", "Project", "Plane", "Health now"];

function cells(app: PastApp) {
  return (
    <>
      <th scope="row">
        <AppLink id={app.appId}>{app.name}</AppLink>
      </th>
      <td>
        <Status value={app.health} />
      </td>
      <td>
        <Status value={app.sync} />
      </td>
      <td>{app.appliedRevision ? <code>{shortRevision(app.appliedRevision)}</code> : "not known"}</td>
      <td className="muted">{app.project ?? "default"}</td>
      <td className="muted">{app.plane}</td>
      <td data-label="Now">{app.app ? <Status value={app.app.health} /> : "gone, or hidden"}</td>
    </>
  );
}

export function FleetThen({ at }: { at: string }) {
  const view = useView();
  const statuses = (name: string) => view.list(name)?.map((value) => (value === NO_STATUS ? null : value));
  const search = view.get("q").trim() || undefined;
  const variables = { time: at, where: scopeOf(view), search, health: statuses("health"), sync: statuses("sync") };
  const pages = usePages(FLEET_THEN, variables, appsOf, { keepsPrevious: true });
  const total = pages.reply?.data.gitOpsAppsAt?.totalCount;

  function body({ gitOpsAppsAt: apps, gitOpsCountsAt }: Fleet) {
    if (!apps) return null;
    const counts = (name: "health" | "sync") => gitOpsCountsAt?.map((each) => ({ ...each, value: each[name] })) ?? null;
    return (
      <>
        <StaleNotice isStale={apps.stale} />
        <CoverageNotice coverage={apps.coverage} />
        <div className="counts">
          <StatusCounts
            name="health"
            title="Health"
            counts={counts("health")}
            values={STATUSES.health}
            absent="Not known"
          />
          <StatusCounts name="sync" title="Sync" counts={counts("sync")} values={STATUSES.sync} absent="Not known" />
        </div>
        {apps.totalCount === 0 ? (
          <Empty>No app is known to match at that time. Try a later time, or fewer filters.</Empty>
        ) : (
          <LongTable
            label="Apps"
            className="fleet"
            headings={HEADINGS}
            rows={pages.nodes}
            total={apps.totalCount}
            pages={pages}
            keyOf={(app) => app.appId}
            cells={cells}
          />
        )}
      </>
    );
  }

  return (
    <Screen
      title="Fleet"
      beside={total !== undefined && <output className="muted">{counted(total, "app")}</output>}
      tools={<OpenInGraphiQL operation={FLEET_THEN} variables={variables} />}
    >
      <search className="row">
        <Search name="q" label="Search" placeholder={SEARCHES.name.hint} asTyped />
        <ScopeFilters />
        <TimeControl />
      </search>
      {Date.parse(at) > Date.now() ? (
        <Notice tone="warn" title="That time has not come yet.">
          The apps are shown as they were last recorded.
        </Notice>
      ) : (
        <Notice tone="busy" title="This is the past.">
          The apps are shown as they were at <Time at={at} />.
        </Notice>
      )}
      <Answered answer={pages} subject="the ledger">
        {body}
      </Answered>
    </Screen>
  );
}
