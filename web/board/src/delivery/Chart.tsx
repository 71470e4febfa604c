import { CartesianGrid, Line, LineChart, ReferenceArea, Tooltip, XAxis, YAxis } from "recharts";
import type { Coverage } from "../ui/Coverage";
import { duration, number, unitFor } from "../ui/format";
import type { Figure, Row } from "./figures";
import { DAY, LINES, type Series } from "./series";

const TICK = { fill: "var(--muted)", fontSize: 11.5 };
const TOOLTIP = { background: "var(--surface)", border: "1px solid var(--line)", borderRadius: 6, fontSize: 12.5 };

/** Returns the times between `from` and `to` that the ledger did not watch. */
function unwatched(coverage: Coverage, from: number, to: number): [number, number][] {
  const before: [number, number] = [from, coverage.since ? Date.parse(coverage.since) : to];
  const gaps = coverage.gaps.map(({ since, until }): [number, number] => [Date.parse(since), Date.parse(until)]);
  const clipped = [before, ...gaps].map(([start, end]): [number, number] => [Math.max(start, from), Math.min(end, to)]);
  return clipped.filter(([start, end]) => start < end);
}

/** Durations are drawn in one unit, so that the axis has round numbers. */
function axisOf(figure: Figure, series: Series[]): { size: number; format: (value: number) => string } {
  if (figure.format !== duration) return { size: 1, format: figure.format };
  const values = series.flatMap(({ rows }) => rows.map((row) => figure.of(row) ?? 0));
  const { size, unit } = unitFor(Math.max(...values));
  return { size, format: (value) => `${number(value)}\u00a0${unit}` };
}

export default function Chart({ figure, series, coverage }: { figure: Figure; series: Series[]; coverage: Coverage }) {
  const intervals = series[0]?.rows ?? [];
  const from = Date.parse(intervals[0]?.since ?? "");
  const to = Date.parse(intervals.at(-1)?.until ?? "");
  const { size, format } = axisOf(figure, series);
  const scaled = (row: Row | undefined) => {
    const value = row && figure.of(row);
    return typeof value === "number" ? value / size : null;
  };
  const points = intervals.map(({ since }, index) => ({
    time: Date.parse(since),
    values: series.map(({ rows }) => scaled(rows[index])),
  }));
  const ticks = points.map(({ time }) => time);
  return (
    <LineChart
      className="chart"
      responsive
      data={points}
      title={`${figure.title} over time`}
      margin={{ top: 6, right: 14 }}
    >
      <CartesianGrid stroke="var(--line)" vertical={false} />
      <XAxis
        dataKey="time"
        type="number"
        domain={[from, to]}
        ticks={ticks}
        tickFormatter={(time) => DAY.format(time)}
        tick={TICK}
        minTickGap={28}
        stroke="var(--control-line)"
      />
      <YAxis
        allowDecimals={figure.format !== duration}
        tickFormatter={format}
        tick={TICK}
        width="auto"
        axisLine={false}
        tickLine={false}
      />
      {unwatched(coverage, from, to).map(([start, end], index) => (
        <ReferenceArea key={index} className="unwatched" x1={start} x2={end} fill="url(#unwatched)" fillOpacity={1} />
      ))}
      <Tooltip
        contentStyle={TOOLTIP}
        isAnimationActive={false}
        labelFormatter={(time) => DAY.format(Number(time))}
        formatter={(value) => figure.format(Number(value) * size)}
      />
      {series.map(({ name }, index) => (
        <Line
          key={name}
          name={name}
          dataKey={`values.${index}`}
          {...LINES[index]}
          strokeWidth={1.8}
          dot={{ r: 2, fill: LINES[index]?.stroke, strokeDasharray: "none" }}
          isAnimationActive={false}
        />
      ))}
    </LineChart>
  );
}
