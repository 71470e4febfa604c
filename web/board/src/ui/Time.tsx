import { useSyncExternalStore } from "react";
import { duration } from "./format";

const TICK_MS = 10_000;
const CLOCK_PARTS = {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
} as const;
const CLOCK = new Intl.DateTimeFormat("en", CLOCK_PARTS);
const CLOCK_WITH_YEAR = new Intl.DateTimeFormat("en", { ...CLOCK_PARTS, year: "numeric", second: undefined });
const IN_FULL = new Intl.DateTimeFormat("en", { dateStyle: "full", timeStyle: "long", hourCycle: "h23" });

function onTick(listener: () => void) {
  const timer = setInterval(listener, TICK_MS);
  return () => clearInterval(timer);
}

/** A time in the reader's zone. Its tooltip has the year and the zone. */
export function Time({ at, children }: { at: string | number; children?: string }) {
  const date = new Date(at);
  if (Number.isNaN(date.getTime())) return String(at);
  return (
    <time dateTime={date.toISOString()} title={IN_FULL.format(date)}>
      {children ?? (date.getFullYear() === new Date().getFullYear() ? CLOCK : CLOCK_WITH_YEAR).format(date)}
    </time>
  );
}

/** Tells whether a time has passed, and renders again once it has. */
export function useHasPassed(time: number): boolean {
  return useSyncExternalStore(onTick, () => Date.now() > time);
}

export function Ago({ at }: { at: string }) {
  const text = useSyncExternalStore(onTick, () => {
    const seconds = (Date.now() - Date.parse(at)) / 1000;
    if (Math.abs(seconds) < 60) return "just now";
    return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
  });
  return <Time at={at}>{text}</Time>;
}
