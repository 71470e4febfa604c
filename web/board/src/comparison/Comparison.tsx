// How two states of an app differ. Deploys, syncs, promotions and previews all show this.
import "./comparison.css";
import type { ReactNode } from "react";
import { graphql, type ResultOf } from "../api/graphql";
import { Incomplete } from "../ui/Answered";
import { counted } from "../ui/format";
import { Notice } from "../ui/Notice";
import { Fact, Facts } from "../ui/Screen";
import { COMMIT, Commits } from "./Commits";
import { OBJECT_CHANGE, Objects } from "./Objects";
import { BeforeAndAfter, VALUE_CHANGE, ValueChanges } from "./ValueChanges";

/** An operation that uses this declares `$prune: Boolean`. */
export const COMPARISON = graphql(
  `
  fragment Comparison on GitOpsComparison {
    changed
    complete
    reason
    commitCount
    commits(first: 20) { ...Commit }
    removedCommitCount
    removedCommits(first: 20) { ...Commit }
    images(prune: $prune) { repository before after }
    settings { ...ValueChange }
    values { ...ValueChange }
    objects(prune: $prune) { ...ObjectChange }
    files { path difference }
  }
`,
  [COMMIT, VALUE_CHANGE, OBJECT_CHANGE],
);

export type Changes = ResultOf<typeof COMPARISON>;

function Part<Item>(props: { name: string; items: Item[] | null; children: (items: Item[]) => ReactNode }) {
  return <Fact name={props.name}>{props.items?.length ? props.children(props.items) : null}</Fact>;
}

function Images({ changes }: { changes: NonNullable<Changes["images"]> }) {
  return (
    <ul>
      {changes.map(({ repository, before, after }, index) => {
        const version = (image: string | null) =>
          image?.replace(repository, "").replace(/^[:@]/, "") || image || "none";
        return (
          <li key={index}>
            <code>{repository} </code>
            <BeforeAndAfter before={version(before)} after={version(after)} />
          </li>
        );
      })}
    </ul>
  );
}

function Files({ changes }: { changes: NonNullable<Changes["files"]> }) {
  return (
    <details>
      <summary>{counted(changes.length, "file")}</summary>
      <ul>
        {changes.map(({ path, difference }, index) => (
          <li key={index}>
            <code>{path}</code> <span className="muted">{difference.toLowerCase()}</span>
          </li>
        ))}
      </ul>
    </details>
  );
}

/** `unknown` says what it means if there is no comparison. */
export function Comparison({ changes, unknown }: { changes: Changes | null | undefined; unknown: string }) {
  if (!changes) {
    return (
      <Notice tone="unknown" title="Not known.">
        {unknown}
      </Notice>
    );
  }
  const { commits, removedCommits, images, settings, values, objects, files } = changes;
  const isEmpty = ![commits, removedCommits, images, settings, values, objects, files].some((list) => list?.length);
  return (
    <div className="comparison stack tight">
      <Incomplete of={changes} />
      {isEmpty && changes.complete && <p>Nothing differs.</p>}
      <Facts>
        <Part name="Commits" items={commits}>
          {(items) => <Commits commits={items} count={changes.commitCount} />}
        </Part>
        <Part name="Taken out" items={removedCommits}>
          {(items) => <Commits commits={items} count={changes.removedCommitCount} />}
        </Part>
        <Part name="Images" items={images}>
          {(items) => <Images changes={items} />}
        </Part>
        <Part name="Settings" items={settings}>
          {(items) => <ValueChanges changes={items} />}
        </Part>
        <Part name="Values" items={values}>
          {(items) => <ValueChanges changes={items} />}
        </Part>
        <Part name="Objects" items={objects}>
          {(items) => <Objects changes={items} />}
        </Part>
        <Fact name="Objects">{!isEmpty && objects?.length === 0 && changes.complete && "None differs."}</Fact>
        <Part name="Files" items={files}>
          {(items) => <Files changes={items} />}
        </Part>
      </Facts>
    </div>
  );
}
