import type { ReactNode } from "react";

export type Tone = "good" | "warn" | "bad" | "busy" | "unknown" | "quiet";

/** A message beside what it concerns. Its title says in words what its colour says. */
export function Notice({ tone, title, children }: { tone: Tone; title: string; children?: ReactNode }) {
  return (
    <div className={`notice tone-${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <strong>{title}</strong> {children}
    </div>
  );
}
