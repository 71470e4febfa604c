import "./delivery.css";
import { type ComponentProps, type FC, lazy, type ReactNode, Suspense, useEffect, useState } from "react";
import { useAnswer } from "../api/answers";
import type { Scope } from "../api/graphql";
import { Answered, Empty } from "../ui/Answered";
import { CoverageNotice } from "../ui/Coverage";
import { Search, Select } from "../ui/controls";
import { number } from "../ui/format";
import { LongTable } from "../ui/LongTable";
import { ScopeFilters, scopeOf } from "../ui/ScopeFilters";
import { OpenInGraphiQL, Screen } from "../ui/Screen";
import { useView } from "../ui/view";
import { DELIVERY, FIGURES, figureText, type Row } from "./figures";
import { DAY, Legend, LINES } from "./series";

// The chart library is as large as the rest of the board, so only this screen loads it, while it waits for its figures.
const loadChart = () => import("./Chart");
const LazyChart = lazy(loadChart);

/** Gives the chart itself once it is loaded, since React holds back a lazy one for 300 ms even then. */
function useChart() {
  const [loaded, setLoaded] = useState<{ default: FC<ComponentProps<typeof LazyChart>> }>();
  useEffect(() => {
    loadChart().then(setLoaded, () => {}); // Drawing the lazy chart reports a failure.
  }, []);
  return loaded?.default ?? LazyChart;
}

const DAY_MS = 86_400_000;
const EACH_MINUTE = { live: false, everyMs: 60_000 };

const PERIODS = {
  month: { title: "Last 30 days", days: 30, interval: "DAY" },
  week: { title: "Last 7 days", days: 7, interval: "DAY" },
  quarter: { title: "Last 90 days", days: 90, interval: "WEEK" },
  year: { title: "Last year", days: 365, interval: "MONTH" },
} as const;

const GROUPINGS = {
  fleet: { title: "Whole fleet", by: undefined },
  team: { title: "By team", by: "LABEL" },
  service: { title: "By service", by: "SERVICE" },
  project: { title: "By project", by: "PROJECT" },
  environment: { title: "By environment", by: "ENVIRONMENT" },
} as const;

function optionsOf(choices: Record<string, { title: string }>): [string, string][] {
  return Object.entries(choices).map(([key, { title }]) => [key, title]);
}

/** Narrows the report over time to the charted groups, since a row for every service and day would be too many. */
function narrowedTo(grouping: keyof typeof GROUPINGS, label: string, groups: string[]): Scope {
  if (grouping === "fleet") return {};
  return grouping === "team" ? { labelSelector: `${label} in (${groups.join(",")})` } : { [grouping]: groups };
}

function Table({ label, rows, nameOf }: { label: string; rows: Row[]; nameOf: (row: Row) => ReactNode }) {
  return (
    <LongTable
      label={`Figures by ${label.toLowerCase()}`}
      headings={[label, "Deploys", ...FIGURES.map(({ title }) => title)]}
      rows={rows}
      total={rows.length}
      keyOf={(row) => `${row.group}/${row.since}`}
      cells={(row) => (
        <>
          <th scope="row">{nameOf(row)}</th>
          <td data-label="Deploys">{row.knownDays ? number(row.deploys) : "not known"}</td>
          {FIGURES.map((figure) => (
            <td key={figure.title} data-label={figure.title} className={figure.of(row) === null ? "muted" : undefined}>
              {figureText(figure, row)}
            </td>
          ))}
        </>
      )}
    />
  );
}

export function DeliveryScreen() {
  const Chart = useChart();
  const view = useView();
  const { days, interval } = PERIODS[view.choice("period", PERIODS)];
  const grouping = view.choice("by", GROUPINGS);
  const { by } = GROUPINGS[grouping];
  const label = view.get("label").trim() || "team";
  const since = new Date((Math.floor(Date.now() / DAY_MS) - days + 1) * DAY_MS).toISOString();
  const whole = { since, where: scopeOf(view) };
  const grouped = { ...whole, by, label: by === "LABEL" ? label : undefined };

  const totals = useAnswer(DELIVERY, whole, EACH_MINUTE);
  const perGroup = useAnswer(DELIVERY, grouped, EACH_MINUTE);
  const groups = perGroup.reply?.data.gitOpsDeliveryMetrics?.rows.toSorted((a, b) => b.deploys - a.deploys) ?? [];
  const charted = (view.list("chart") ?? groups.flatMap(({ group }) => group ?? [])).slice(0, LINES.length);
  const isCharted = by === undefined || charted.length > 0;
  const overTimeVariables = {
    ...grouped,
    where: { ...whole.where, ...narrowedTo(grouping, label, charted) },
    interval,
  };
  const overTime = useAnswer(DELIVERY, overTimeVariables, { ...EACH_MINUTE, enabled: isCharted, keepsPrevious: true });

  function groupName({ group }: Row) {
    if (group === null) return <span className="muted">None</span>;
    const isOn = charted.includes(group);
    const toggled = isOn ? charted.filter((each) => each !== group) : [group, ...charted].slice(0, LINES.length);
    return (
      <label className="row">
        <input type="checkbox" checked={isOn} onChange={() => view.update({ chart: toggled })} />
        {group}
      </label>
    );
  }

  function charts(total: Row | undefined) {
    return (
      <Answered answer={overTime} subject="the figures over time">
        {({ gitOpsDeliveryMetrics: report }) => {
          if (!report) return null;
          const names = [...new Set(report.rows.map(({ group }) => group))];
          const series = names.map((name) => ({
            name: name ?? "All apps",
            rows: report.rows.filter(({ group }) => group === name),
          }));
          return (
            <>
              <Legend series={series.slice(0, LINES.length)} />
              <div className="charts">
                {FIGURES.map((figure) => (
                  <figure key={figure.title} className="card">
                    <figcaption>
                      <h2>{figure.title}</h2>
                      <strong>{total ? figureText(figure, total) : "no data"}</strong>{" "}
                      <span className="muted">{total && (by ? "overall, " : "") + figure.basis(total)}</span>
                    </figcaption>
                    <Suspense fallback={<div className="chart" />}>
                      <Chart figure={figure} series={series.slice(0, LINES.length)} coverage={report.coverage} />
                    </Suspense>
                  </figure>
                ))}
              </div>
              {!by && (
                <Table label="From" rows={report.rows.toReversed()} nameOf={(row) => DAY.format(new Date(row.since))} />
              )}
            </>
          );
        }}
      </Answered>
    );
  }

  return (
    <Screen title="Delivery" tools={<OpenInGraphiQL operation={DELIVERY} variables={overTimeVariables} />}>
      <search className="row">
        <Select name="period" label="Period" options={optionsOf(PERIODS)} />
        <Select name="by" label="Grouping" options={optionsOf(GROUPINGS)} resets={{ chart: null, label: null }} />
        {by === "LABEL" && <Search name="label" label="Label" placeholder="The label that names the team: team" />}
        <ScopeFilters />
      </search>
      <Answered answer={totals} subject="the figures">
        {({ gitOpsDeliveryMetrics: report }) =>
          report && (
            <>
              <CoverageNotice coverage={report.coverage} reason={report.reason} />
              {isCharted && charts(report.rows[0])}
              {by && (
                <Answered answer={perGroup} subject="each group's figures">
                  {() => (
                    <>
                      {!isCharted && (
                        <Empty>No deploy in this period belongs to such a group. Try another grouping or label.</Empty>
                      )}
                      {groups.length > 0 && <Table label={`Charted ${grouping}`} rows={groups} nameOf={groupName} />}
                    </>
                  )}
                </Answered>
              )}
            </>
          )
        }
      </Answered>
    </Screen>
  );
}
