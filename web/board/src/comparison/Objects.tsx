import { useState } from "react";
import { graphql, type ResultOf } from "../api/graphql";
import { Difference } from "./Difference";

export const OBJECT_CHANGE = graphql(`
  fragment ObjectChange on GitOpsObjectChange { kind namespace name difference keptBecause hookType previousName diff }
`);

type ObjectChange = ResultOf<typeof OBJECT_CHANGE>;

// More than this starts folded, so that the list of objects can be seen whole.
const MOST_OPEN_OBJECTS = 5;
const MOST_OPEN_LINES = 60;

const WHY_KEPT = {
  PRUNE_OFF: "stays in the cluster until a sync prunes",
  PRUNE_FALSE: "stays in the cluster, since it has Prune=false",
  PRUNE_CONFIRM: "is deleted only once someone confirms that",
};
const LINE_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "muted" };

function Diff({ lines }: { lines: string[] }) {
  return (
    <pre className="diff">
      {lines.map((line, index) => (
        <div key={index} className={LINE_CLASSES[line.charAt(0)]}>
          {line}
        </div>
      ))}
    </pre>
  );
}

function ChangedObject({ change, isOneOfFew }: { change: ObjectChange; isOneOfFew: boolean }) {
  const { kind, namespace, name, difference, keptBecause, hookType, previousName, diff } = change;
  const lines = diff
    ?.replace(/^--- .*\n\+\+\+ .*\n/, "")
    .trimEnd()
    .split("\n");
  const [isOpen, setOpen] = useState(
    isOneOfFew && difference === "MODIFIED" && (lines?.length ?? 0) <= MOST_OPEN_LINES,
  );
  const remarks = [
    namespace && `in ${namespace}`,
    previousName && `was ${previousName}`,
    hookType && `${hookType} hook`,
    keptBecause && WHY_KEPT[keptBecause],
  ];
  return (
    <details open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <Difference value={difference} /> {kind}/{name}{" "}
        <span className="muted">{remarks.filter(Boolean).join(", ")}</span>
      </summary>
      {isOpen && (lines ? <Diff lines={lines} /> : <p className="muted">Its diff is not known.</p>)}
    </details>
  );
}

export function Objects({ changes }: { changes: ObjectChange[] }) {
  return (
    <div className="stack tight">
      {changes.map((change) => (
        <ChangedObject
          key={[change.kind, change.namespace, change.name].join("/")}
          change={change}
          isOneOfFew={changes.length <= MOST_OPEN_OBJECTS}
        />
      ))}
    </div>
  );
}
