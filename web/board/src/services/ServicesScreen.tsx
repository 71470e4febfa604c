// A row for each service, and a column for each environment.
import "./services.css";
import { Link } from "wouter";
import { usePages } from "../api/answers";
import { useRefreshOnAppChange } from "../api/live";
import { Answered, Empty } from "../ui/Answered";
import { StaleNotice } from "../ui/Coverage";
import { Search, Tabs } from "../ui/controls";
import { counted, number } from "../ui/format";
import { LongTable } from "../ui/LongTable";
import { ScopeFilters, scopeOf } from "../ui/ScopeFilters";
import { OpenInGraphiQL, Screen } from "../ui/Screen";
import { searchWith, useView } from "../ui/view";
import { EnvironmentCell, mayDiffer } from "./EnvironmentCell";
import { PromotionDialog } from "./PromotionDialog";
import { SERVICES, type Service, type Services } from "./query";

const servicesOf = (data: Services) => data.gitOpsServices;

const MOST_FITTING_COLUMNS = 5;
const TABS = { all: "Every service", differing: "Versions differ" };

export function ServicesScreen() {
  const view = useView();
  const variables = { where: { ...scopeOf(view), search: view.get("q").trim() || undefined } };
  const pages = usePages(SERVICES, variables, servicesOf, { keepsPrevious: true });
  useRefreshOnAppChange();

  const onlyDiffering = view.get("show") === "differing";
  const hasDifference = (service: Service) => service.environments.some((each) => mayDiffer(service, each));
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
                {environment && <EnvironmentCell service={service} environment={environment} />}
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
            className={columns.length > MOST_FITTING_COLUMNS ? "services wide" : "services"}
            headings={["Service", ...columns.map(titleOf)]}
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
