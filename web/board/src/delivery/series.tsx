// What the screen knows of its charts without loading their library.
import type { Row } from "./figures";

// Lines differ in their dashes as well as their colours.
export const LINES = [
  { stroke: "var(--series-1)", strokeDasharray: undefined },
  { stroke: "var(--series-2)", strokeDasharray: "7 3" },
  { stroke: "var(--series-3)", strokeDasharray: "2 3" },
  { stroke: "var(--series-4)", strokeDasharray: "10 3 2 3" },
  { stroke: "var(--series-5)", strokeDasharray: "4 6" },
];

// The gateway's intervals are days in UTC.
export const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

export type Series = { name: string; rows: Row[] };

/** Names the lines, and defines the hatching with which every chart marks unwatched time. */
export function Legend({ series }: { series: Series[] }) {
  return (
    <ul className="legend row">
      {series.map(({ name }, index) => (
        <li key={name}>
          <svg viewBox="0 0 28 12" aria-hidden="true">
            <path d="M0 6h28" strokeWidth={2} {...LINES[index]} />
          </svg>
          {name}
        </li>
      ))}
      <li className="muted">
        <svg viewBox="0 0 28 12" aria-hidden="true">
          <pattern id="unwatched" width={6} height={6} patternUnits="userSpaceOnUse" patternTransform="rotate(45)">
            <path d="M0 0v6" stroke="var(--hatch)" strokeWidth={2} />
          </pattern>
          <rect width={28} height={12} fill="url(#unwatched)" />
        </svg>
        Not watched, so failures may be missing
      </li>
    </ul>
  );
}
