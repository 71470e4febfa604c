// Turns the Fleet screen's address into filters.
import type { AppFilter } from "../api/graphql";
import { scopeOf } from "../ui/ScopeFilters";
import type { View } from "../ui/view";

/** Stands in the address for a status that is null. */
export const NO_STATUS = "none";

export const STATUSES = {
  health: ["Degraded", "Missing", "Unknown", "Progressing", "Suspended", "Healthy"],
  sync: ["OutOfSync", "Unknown", "Synced"],
};

/** Reads "nginx", "nginx:1.25", "nginx@sha256:…" or "nginx <1.25". A registry's port is no version. */
function versionTerm(text: string) {
  const [, name, version] =
    text.match(/^(\S+)\s+(.+)$/) ?? text.match(/^(.+?)(?::[^/@]+)?@(.+)$/) ?? text.match(/^(.+):([^/]+)$/) ?? [];
  return { name: name ?? text, version };
}

/** Reads "image.tag" or "replicas=2". A value that reads as JSON also matches that same text. */
function valueFilter(text: string, term: "value" | "deployedValue"): AppFilter {
  const [, path, written] = text.match(/^((?:[^=\\]|\\.)+?)\s*=\s*(.*)$/) ?? [];
  if (path === undefined || written === undefined) return { [term]: { path: text } };
  const asText = { [term]: { path, equals: written } };
  try {
    return { anyOf: [asText, { [term]: { path, equals: JSON.parse(written) } }] };
  } catch {
    return asText;
  }
}

export const SEARCHES = {
  name: { title: "Name", hint: "Part of an app's name", filter: (text: string) => ({ search: text }) },
  image: {
    title: "Image",
    hint: "nginx, nginx:1.25 or nginx <1.25, then Enter",
    filter: (text: string) => ({ usesImage: versionTerm(text) }),
  },
  chart: {
    title: "Chart",
    hint: "redis or redis <18, then Enter",
    filter: (text: string) => ({ usesChart: versionTerm(text) }),
  },
  value: {
    title: "Value in git",
    hint: "image.tag or replicaCount=2, then Enter",
    filter: (text: string) => valueFilter(text, "value"),
  },
  deployed: {
    title: "Deployed value",
    hint: "image.tag or replicaCount=2, then Enter",
    filter: (text: string) => valueFilter(text, "deployedValue"),
  },
} satisfies Record<string, { title: string; hint: string; filter: (text: string) => AppFilter }>;

function statusFilter(view: View, name: keyof typeof STATUSES): AppFilter {
  const values = view.list(name);
  if (!values?.includes(NO_STATUS)) return { [name]: values };
  return { not: { [name]: STATUSES[name].filter((status) => !values.includes(status)) } };
}

/** Joins filters with "and". Those whose terms do not clash are merged, so that the query stays readable. */
function allOf(...filters: AppFilter[]): AppFilter {
  const terms = filters.flatMap(Object.entries).filter(([, value]) => value !== undefined);
  const merged: AppFilter = Object.fromEntries(terms);
  if (Object.keys(merged).length === terms.length) return merged;
  return { not: { anyOf: terms.map(([name, value]) => ({ not: { [name]: value } })) } };
}

/** Returns the filter of the list, and that of the counts, which leaves out what the counts themselves choose. */
export function filtersOf(view: View): { where: AppFilter; counted: AppFilter } {
  const text = view.get("q").trim();
  const counted = allOf(scopeOf(view), text ? SEARCHES[view.choice("by", SEARCHES)].filter(text) : {});
  const attention = { needsAttention: view.get("attention") ? true : undefined };
  const statuses = [statusFilter(view, "health"), statusFilter(view, "sync"), { phase: view.list("phase") }];
  return { where: allOf(counted, attention, ...statuses), counted };
}
