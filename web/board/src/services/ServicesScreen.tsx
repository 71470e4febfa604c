// A row for each service, and a column for each environment.
import "./services.css";
import { Link } from "wouter";
import { usePages } from "../api/answers";
import { graphql, type ResultOf } from "../api/graphql";
import { useRefreshOnAppChange } from "../api/live";
import { Answered, Empty } from "../ui/Answered";
import { StaleNotice } from "../ui/Coverage";
import { Search, Tabs, ViewLink } from "../ui/controls";
import { counted, number } from "../ui/format";
import { LongTable } from "../ui/LongTable";
import { ScopeFilters, scopeOf } from "../ui/ScopeFilters";
import { OpenInGraphiQL, Screen } from "../ui/Screen";
import { Badge, Status } from "../ui/Status";
import { searchWith, useView } from "../ui/view";
import { PromotionDialog } from "./PromotionDialog";

const SERVICES = graphql(`
  query Services($where: GitOpsAppFilter, $after: String) {
    gitOpsServices(where: $where, first: 300, after: $after) {
      totalCount
      stale
      pageInfo { hasNextPage endCursor }
      nodes { name environments { name health versions apps { id sync } } }
    }
    gitOpsEnvironments
  }
`);

type Services = ResultOf<typeof SERVICES>;
type Service = NonNullable<Services["gitOpsServices"]>["nodes"][number];
type Environment = Service["environments"][number];

const servicesOf = (data: Services) => data.gitOpsServices;

const TABS = { all: "Every service", differing: "Awaiting promotion" };

/** Returns the environment from which a promotion would come. */
function previousOf(service: Service, environment: Environment): Environment | undefined {
  return environment.name === null ? undefined : service.environments[service.environments.indexOf(environment) - 1];
}

function differs(service: Service, environment: Environment): boolean {
  const previous = previousOf(service, environment);
  return previous !== undefined && previous.versions.toSorted().join() !== environment.versions.toSorted().join();
}

function Cell({ service, environment }: { service: Service; environment: Environment }) {
  const { name, health, versions, apps } = environment;
  const previous = previousOf(service, environment);
  const unsynced = apps.filter(({ sync }) => sync !== "Synced");
  const target =
    apps.length === 1
      ? `/app${searchWith({ id: apps[0]?.id })}`
      : `/${searchWith({ service: service.name, environment: name })}`;
  const promotion = { promote: service.name, from: previous?.apps[0]?.id, to: apps[0]?.id };
  return (
    <div className="environment row">
      <Link href={target}>{versions.length ? <code>{versions.join(", ")}</code> : "not known"}</Link>
      {apps.length > 1 && <span className="muted">{counted(apps.length, "app")}</span>}
      <Status value={health} absent="Not assessed" />
      {unsynced.length > 0 && (
        <Badge tone="warn">{apps.length > 1 ? `${unsynced.length} not synced` : "Not synced"}</Badge>
      )}
      {previous && (
        <ViewLink changes={promotion} className={differs(service, environment) ? "promotion differs" : "promotion"}>
          {differs(service, environment) ? `Differs from ${previous.name}` : "Compare"}
        </ViewLink>
      )}
    </div>
  );
}

export function ServicesScreen() {
  const view = useView();
  const variables = { where: { ...scopeOf(view), search: view.get("q").trim() || undefined } };
  const pages = usePages(SERVICES, variables, servicesOf, { keepsPrevious: true });
  useRefreshOnAppChange();

  const onlyDiffering = view.get("show") === "differing";
  const hasDifference = (service: Service) => service.environments.some((each) => differs(service, each));
  const services = onlyDiffering ? pages.nodes.filter(hasDifference) : pages.nodes;
  const total = pages.reply?.data.gitOpsServices?.totalCount;
  const share = onlyDiffering ? `${number(services.length)}${pages.hasMore ? " or more" : ""} of ` : "";

  function body({ gitOpsServices, gitOpsEnvironments }: Services) {
    if (!gitOpsServices) return null;
    const present = new Set(services.flatMap(({ environments }) => environments.map(({ name }) => name)));
    const columns = [...new Set([...(gitOpsEnvironments ?? []), ...present])].filter((name) => present.has(name));
    const titleOf = (name: string | null) => name ?? "No environment";

    function cells(service: Service) {
      const byName = new Map(service.environments.map((each) => [each.name, each]));
      return (
        <>
          <th scope="row">
            <Link href={`/changes${searchWith({ service: service.name })}`}>{service.name}</Link>
          </th>
          {columns.map((name) => {
            const environment = byName.get(name);
            return (
              <td key={name} data-label={titleOf(name)}>
                {environment && <Cell service={service} environment={environment} />}
              </td>
            );
          })}
        </>
      );
    }

    return (
      <>
        <StaleNotice isStale={gitOpsServices.stale} />
        {services.length || pages.hasMore ? (
          <LongTable
            label="Services"
            className="services"
            headings={["Service", ...columns.map(titleOf)].map((heading, index) => <th key={index}>{heading}</th>)}
            rows={services}
            total={onlyDiffering ? -1 : gitOpsServices.totalCount}
            pages={pages}
            keyOf={({ name }) => name}
            cells={cells}
          />
        ) : (
          <Empty>
            {onlyDiffering ? "No service's versions differ between environments." : "No service matches."} Change the
            search or the filters.
          </Empty>
        )}
        {gitOpsEnvironments?.length === 0 && (
          <p className="muted">
            No app has an environment. Give apps or clusters a label that --environment-key names.
          </p>
        )}
      </>
    );
  }

  return (
    <Screen
      title="Services"
      beside={total !== undefined && <output className="muted">{share + counted(total, "service")}</output>}
      tools={<OpenInGraphiQL operation={SERVICES} variables={variables} />}
    >
      <search className="row">
        <Search name="q" label="Search" placeholder="Part of an app's name" asTyped />
        <ScopeFilters />
      </search>
      <Tabs name="show" label="Services shown" titles={TABS} />
      <Answered answer={pages} subject="the services">
        {body}
      </Answered>
      {view.get("promote") && <PromotionDialog service={view.get("promote")} />}
    </Screen>
  );
}
