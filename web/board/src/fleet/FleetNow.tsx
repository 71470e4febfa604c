// The fleet as it is now.
import { memo } from "react";
import { Link } from "wouter";
import { usePages } from "../api/answers";
import { graphql, type ResultOf } from "../api/graphql";
import { useRefreshOnAppChange } from "../api/live";
import { Answered, Empty } from "../ui/Answered";
import { Search, Select } from "../ui/controls";
import { counted } from "../ui/format";
import { LongTable } from "../ui/LongTable";
import { AppLink } from "../ui/links";
import { ScopeFilters } from "../ui/ScopeFilters";
import { OpenInGraphiQL, Screen } from "../ui/Screen";
import { Badge, Status, toneOf } from "../ui/Status";
import { Ago } from "../ui/Time";
import { useView, type View } from "../ui/view";
import { CountButton, CountGroup, StatusCounts } from "./Counts";
import { filtersOf, SEARCHES, STATUSES } from "./filters";
import { TimeControl } from "./TimeControl";

const FLEET = graphql(`
  query Fleet(
    $where: GitOpsAppFilter
    $counted: GitOpsAppFilter
    $troubled: GitOpsAppFilter
    $orderBy: GitOpsAppOrder
    $withCounts: Boolean! = true
    $after: String
  ) {
    gitOpsApps(where: $where, orderBy: $orderBy, first: 200, after: $after) {
      totalCount
      pageInfo { hasNextPage endCursor }
      nodes { id name plane project environment health sync stale versions appliedAt cd { message phase operationMessage } }
    }
    all: gitOpsApps(where: $counted, first: 0) @include(if: $withCounts) { totalCount }
    troubled: gitOpsApps(where: $troubled, first: 0) @include(if: $withCounts) { totalCount }
    health: gitOpsCounts(by: HEALTH, where: $counted) @include(if: $withCounts) { value count }
    sync: gitOpsCounts(by: SYNC, where: $counted) @include(if: $withCounts) { value count }
    phase: gitOpsCounts(by: PHASE, where: $counted) @include(if: $withCounts) { value count }
    gitOpsPlanes { name }
  }
`);

type Fleet = ResultOf<typeof FLEET>;
type App = NonNullable<Fleet["gitOpsApps"]>["nodes"][number];

const appsOf = (fleet: Fleet) => fleet.gitOpsApps;

// Each order with the direction that it has at first. What is most urgent comes first unless another is chosen.
const ORDERS = {
  URGENCY: "descending",
  HEALTH: "descending",
  NAME: "ascending",
  PROJECT: "ascending",
  SYNC: "ascending",
  DEPLOYED_AT: "descending",
};
const SHOWN_PHASES = ["Failed", "Error", "Running", "Terminating"];
const NO_STATUS_FILTER = { attention: null, health: null, sync: null, phase: null };

function orderOf(view: View) {
  const field = view.choice("sort", ORDERS);
  return { field, descending: (view.get("order") || ORDERS[field]) === "descending" };
}

function SortHeading({ field, children }: { field: keyof typeof ORDERS; children: string }) {
  const view = useView();
  const { field: current, descending } = orderOf(view);
  const [direction, reverse] = descending
    ? (["descending", "ascending"] as const)
    : (["ascending", "descending"] as const);
  const isCurrent = field === current;
  return (
    <th className={field.toLowerCase()} aria-sort={isCurrent ? direction : undefined}>
      <button type="button" onClick={() => view.update({ sort: field, order: isCurrent ? reverse : null })}>
        {children}
        <span aria-hidden="true">{isCurrent && (descending ? "↓" : "↑")}</span>
      </button>
    </th>
  );
}

const Cells = memo(function Cells({ app, showsPlane }: { app: App; showsPlane: boolean }) {
  const { phase, operationMessage } = app.cd;
  const showsPhase = phase !== null && SHOWN_PHASES.includes(phase);
  const message = app.cd.message ?? (showsPhase ? operationMessage : null);
  const place = [app.environment, showsPlane && app.plane].filter(Boolean).join(" · ");
  return (
    <>
      <th scope="row">
        <AppLink id={app.id}>{app.name}</AppLink>
      </th>
      <td>
        <Status value={app.health} absent="Not assessed" />
      </td>
      <td>
        <Status value={app.sync} absent="Not compared" />
      </td>
      <td className="cause" title={message ?? undefined}>
        {app.stale && <Badge tone="warn">Stale</Badge>}
        {showsPhase && <Badge tone={toneOf(phase)}>Sync {phase.toLowerCase()}</Badge>}
        {message}
      </td>
      <td title={app.versions.join(", ")}>{app.versions.length > 0 && <code>{app.versions.join(", ")}</code>}</td>
      <td className="muted">{app.project ?? "default"}</td>
      <td className="muted" title={place}>
        {place}
      </td>
      <td className="muted">{app.appliedAt ? <Ago at={app.appliedAt} /> : "not known"}</td>
    </>
  );
});

function Counts({ fleet }: { fleet: Fleet }) {
  const view = useView();
  const isFiltered = Object.keys(NO_STATUS_FILTER).some((name) => view.get(name));
  const wantsAttention = Boolean(view.get("attention"));
  const toggleAttention = () => view.update({ ...NO_STATUS_FILTER, attention: wantsAttention ? null : "1" });
  if (!fleet.all || !fleet.troubled) return null;
  return (
    <div className="counts">
      <CountGroup title="Apps">
        <CountButton count={fleet.all.totalCount} isPressed={!isFiltered} onClick={() => view.update(NO_STATUS_FILTER)}>
          <span>in all</span>
        </CountButton>
        <CountButton count={fleet.troubled.totalCount} isPressed={wantsAttention} onClick={toggleAttention}>
          <span>need attention</span>
        </CountButton>
      </CountGroup>
      <StatusCounts name="health" title="Health" counts={fleet.health} values={STATUSES.health} absent="Not assessed" />
      <StatusCounts name="sync" title="Sync" counts={fleet.sync} values={STATUSES.sync} absent="Not compared" />
      <StatusCounts name="phase" title="Last sync" counts={fleet.phase} values={SHOWN_PHASES} />
    </div>
  );
}

function NoApps({ isInDoubt }: { isInDoubt: boolean }) {
  if (!location.search) {
    return (
      <Empty>There is no app that you may see. If you expect some, ask for the right to get them in Argo CD.</Empty>
    );
  }
  return (
    <Empty>
      {isInDoubt ? "No app is known to match." : "No app matches."} Change the search, or{" "}
      <Link href="/">clear the filters</Link>.
    </Empty>
  );
}

export function FleetNow() {
  const view = useView();
  const filters = filtersOf(view);
  const variables = { ...filters, troubled: { ...filters.counted, needsAttention: true }, orderBy: orderOf(view) };
  const pages = usePages(FLEET, variables, appsOf, { keepsPrevious: true, onLaterPages: { withCounts: false } });
  useRefreshOnAppChange();

  const by = view.choice("by", SEARCHES);
  const total = pages.reply?.data.gitOpsApps?.totalCount;
  const showsPlane = pages.reply?.data.gitOpsPlanes?.length !== 1;
  const headings = (
    <>
      <SortHeading field="NAME">App</SortHeading>
      <SortHeading field="HEALTH">Health</SortHeading>
      <SortHeading field="SYNC">Sync</SortHeading>
      <SortHeading field="URGENCY">Attention</SortHeading>
      <th className="version">Version</th>
      <SortHeading field="PROJECT">Project</SortHeading>
      <th className="place">{showsPlane ? "Environment, plane" : "Environment"}</th>
      <SortHeading field="DEPLOYED_AT">Deployed</SortHeading>
    </>
  );

  return (
    <Screen
      title="Fleet"
      beside={total !== undefined && <output className="muted">{counted(total, "app")}</output>}
      tools={<OpenInGraphiQL operation={FLEET} variables={variables} />}
    >
      <search className="row">
        <Select
          name="by"
          label="Search by"
          options={Object.entries(SEARCHES).map(([key, { title }]) => [key, title])}
        />
        <Search key={by} name="q" label="Search" placeholder={SEARCHES[by].hint} asTyped={by === "name"} />
        <ScopeFilters />
        <TimeControl />
      </search>
      <Answered answer={pages} subject="the apps">
        {(fleet) => (
          <>
            <Counts fleet={fleet} />
            {total === 0 && <NoApps isInDoubt={Boolean(pages.reply?.errors?.length)} />}
            {total ? (
              <LongTable
                label="Apps"
                className="fleet"
                headings={headings}
                rows={pages.nodes}
                total={total}
                pages={pages}
                keyOf={(app) => app.id}
                cells={(app) => <Cells app={app} showsPlane={showsPlane} />}
              />
            ) : null}
          </>
        )}
      </Answered>
    </Screen>
  );
}
