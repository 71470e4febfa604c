import type { ReactNode } from "react";
import { Link } from "wouter";
import { searchWith } from "./view";

/** A link to an address that came from a cluster or a commit. Anything but http and https stays text. */
export function OutsideLink({ url, children }: { url: string | null; children: ReactNode }) {
  if (!url || !/^https?:\/\//i.test(url)) return <span>{children}</span>;
  return (
    <a href={url} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

export function AppLink({ id, children }: { id: string; children: ReactNode }) {
  return <Link href={`/app${searchWith({ id })}`}>{children}</Link>;
}
