import type { ReactNode } from "react";
import { words } from "./format";
import type { Tone } from "./Notice";

// Each tone has a shape of its own, so that colour is never the only signal.
const SHAPES: Record<Tone, string> = {
  good: "M3 8.5l3.2 3.2L13 4.8",
  warn: "M8 2.2l6.2 11.3H1.8zM8 6.8v2.6M8 11.4v.1",
  bad: "M4 4l8 8M12 4l-8 8",
  busy: "M13.5 8A5.5 5.5 0 1 1 11.7 4M12.2 1.2v3.2H9",
  unknown: "M5.3 5.6a2.7 2.7 0 1 1 4 2.4C8.4 8.5 8 9 8 10M8 13v.1",
  quiet: "M4 8h8",
};

const VALUES: Record<Exclude<Tone, "unknown">, string[]> = {
  good: ["Healthy", "Synced", "Succeeded", "GOOD", "APPLIED"],
  warn: ["OutOfSync", "Missing", "WAITING"],
  bad: ["Degraded", "Failed", "Error", "DEGRADED", "STALLED", "UNDONE"],
  busy: ["Progressing", "Running", "Terminating", "PENDING"],
  quiet: ["Suspended", "NO_CHANGE", "UNAFFECTED"],
};
const TONES = new Map(Object.entries(VALUES).flatMap(([tone, values]) => values.map((value) => [value, tone as Tone])));

/** Returns the tone of a status, a phase or an outcome. Whatever is not known never gets a calm one. */
export function toneOf(value: string | null): Tone {
  return TONES.get(value ?? "") ?? "unknown";
}

export function Badge({ tone, children }: { tone: Tone; children: ReactNode }) {
  return (
    <span className={`badge tone-${tone}`}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <path d={SHAPES[tone]} />
      </svg>
      {children}
    </span>
  );
}

/** A status as Argo CD writes it, or an enum's value in words. `absent` is what null means here. */
export function Status({ value, absent = "Not known" }: { value: string | null; absent?: string }) {
  const text = value && /^[A-Z_]+$/.test(value) ? words(value) : value;
  return <Badge tone={toneOf(value)}>{text ?? absent}</Badge>;
}

export function YesOrNo({ value, yes, no }: { value: boolean | null; yes: string; no: string }) {
  if (value === null) return <Badge tone="unknown">{yes}: not known</Badge>;
  return value ? <Badge tone="good">{yes}</Badge> : <Badge tone="bad">{no}</Badge>;
}
