// Numbers, durations and revisions as people read them.

const DURATION_UNITS = [
  [86_400 * 2, 86_400, "d"],
  [3_600 * 2, 3_600, "h"],
  [60, 60, "min"],
] as const;

// Making a format takes far longer than using it.
const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });

export function number(value: number): string {
  return NUMBER.format(value);
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function percent(share: number): string {
  return PERCENT.format(share);
}

/** Returns the unit in which such a duration is best read, with its size in seconds. */
export function unitFor(seconds: number): { size: number; unit: string } {
  const [, size, unit] = DURATION_UNITS.find(([from]) => seconds >= from) ?? [0, 1, "s"];
  return { size, unit };
}

export function duration(seconds: number): string {
  const { size, unit } = unitFor(seconds);
  return `${Math.round(seconds / size)} ${unit}`;
}

/** Shortens a commit id or a digest, and leaves a chart's version whole. */
export function shortRevision(revision: string): string {
  return revision.replace(/^((?:sha256:)?[0-9a-f]{7})[0-9a-f]{33,}$/, "$1");
}

/** Turns an enum's value, such as SYNC_WINDOW, into "Sync window". */
export function words(constant: string): string {
  return constant.charAt(0) + constant.slice(1).toLowerCase().replaceAll("_", " ");
}

/** Writes a value as JSON, so that 2 differs from "2". A string of several lines keeps its lines. */
export function valueText(value: unknown): string {
  return typeof value === "string" && value.includes("\n") ? value : JSON.stringify(value);
}

/** Gives one of the gateway's reasons a capital, unless it begins with a name or a path. */
export function sentence(reason: string | null): string | null {
  return reason?.replace(/^(the|some|an?|its?|no|this)\b(?= )/, (word) => words(word.toUpperCase())) ?? null;
}
