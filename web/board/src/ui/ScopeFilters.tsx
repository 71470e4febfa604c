// The filters that every list shares.
import { useAnswer } from "../api/answers";
import { graphql } from "../api/graphql";
import { Select } from "./controls";
import { useView, type View } from "./view";

const CHOICES = graphql(`
  query Choices {
    plane: gitOpsCounts(by: PLANE) { value }
    project: gitOpsCounts(by: PROJECT) { value }
    environment: gitOpsCounts(by: ENVIRONMENT) { value }
  }
`);

const TERMS = { plane: "Plane", project: "Project", environment: "Environment" } as const;

/** Returns the terms that both a filter of today's apps and a scope of the ledger take. */
export function scopeOf(view: View) {
  return {
    plane: view.list("plane"),
    project: view.list("project"),
    environment: view.list("environment"),
    service: view.list("service"),
  };
}

/** A menu for each term, left out where the fleet offers no choice. */
export function ScopeFilters() {
  const view = useView();
  const choices = useAnswer(CHOICES, {}, { live: false }).reply?.data;
  return (
    <>
      {Object.entries(TERMS).map(([name, label]) => {
        const values = choices?.[name as keyof typeof TERMS]?.flatMap(({ value }) => value ?? []) ?? [];
        const options = values.sort().map((value): [string, string] => [value, value]);
        const isUseful = values.length > 1 || view.get(name);
        return isUseful && <Select key={name} name={name} label={label} options={[["", `Any ${name}`], ...options]} />;
      })}
      {view.get("service") && <Select name="service" label="Service" options={[["", "Any service"]]} />}
    </>
  );
}
