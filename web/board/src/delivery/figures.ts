// DORA's five figures, and how each is read from a row of the report.
import { graphql, type ResultOf } from "../api/graphql";
import { COVERAGE } from "../ui/Coverage";
import { counted, duration, number, percent } from "../ui/format";

const ROW = graphql(`
  fragment Row on GitOpsDeliveryMetrics {
    group
    since
    until
    knownDays
    deploys
    deploysPerDay
    failedDeploys
    changeFailRate
    reworkRate
    leadTime { count medianSeconds }
    recoveryTime { count medianSeconds }
  }
`);

export const DELIVERY = graphql(
  `
  query Delivery($since: DateTime!, $where: GitOpsScope, $by: GitOpsGrouping, $label: String, $interval: GitOpsInterval) {
    gitOpsDeliveryMetrics(since: $since, where: $where, by: $by, label: $label, interval: $interval) {
      reason
      coverage { ...Coverage }
      rows { ...Row }
    }
  }
`,
  [COVERAGE, ROW],
);

export type Row = ResultOf<typeof ROW>;

export type Figure = {
  title: string;
  /** Null if the row has nothing from which to work it out. */
  of: (row: Row) => number | null;
  format: (value: number) => string;
  basis: (row: Row) => string;
};

// From less than about an hour, a daily rate means nothing.
const LEAST_KNOWN_DAYS = 0.05;

export const FIGURES: Figure[] = [
  {
    title: "Deploys a day",
    of: (row) => (row.knownDays >= LEAST_KNOWN_DAYS ? row.deploysPerDay : null),
    format: number,
    basis: (row) => `${counted(row.deploys, "deploy")} in ${counted(Number(row.knownDays.toFixed(1)), "known day")}`,
  },
  {
    title: "Lead time",
    of: (row) => row.leadTime.medianSeconds,
    format: duration,
    basis: (row) => `median of ${counted(row.leadTime.count, "commit")}`,
  },
  {
    title: "Change fail rate",
    of: (row) => row.changeFailRate,
    format: percent,
    basis: (row) => `${number(row.failedDeploys)} of ${counted(row.deploys, "deploy")}`,
  },
  {
    title: "Recovery time",
    of: (row) => row.recoveryTime.medianSeconds,
    format: duration,
    basis: (row) => `median of ${counted(row.recoveryTime.count, "failure")}`,
  },
  {
    title: "Rework rate",
    of: (row) => row.reworkRate,
    format: percent,
    basis: () => "deploys that undid or mended another",
  },
];

export function figureText(figure: Figure, row: Row): string {
  const value = figure.of(row);
  return value === null ? "no data" : figure.format(value);
}
