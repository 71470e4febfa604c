import { graphql, type ResultOf } from "../api/graphql";
import { valueText } from "../ui/format";

export const VALUE_CHANGE = graphql(`
  fragment ValueChange on GitOpsValueChange { path before after changedBy }
`);

export type ValueChange = ResultOf<typeof VALUE_CHANGE>;

const sideText = (value: unknown) => (value === null ? "none" : valueText(value));

export function BeforeAndAfter({ before, after }: { before: string; after: string }) {
  return (
    <code className="wrap">
      <del>{before}</del> → <ins>{after}</ins>
    </code>
  );
}

export function ValueChanges({ changes }: { changes: ValueChange[] }) {
  return (
    <ul>
      {changes.map(({ path, before, after, changedBy }) => (
        <li key={path}>
          <code className="wrap">{path}: </code>
          <BeforeAndAfter before={sideText(before)} after={sideText(after)} />
          {changedBy && <span className="muted"> by {changedBy}</span>}
        </li>
      ))}
    </ul>
  );
}
