// What merging a branch or a pull request would change.
import "./preview.css";
import { usePages } from "../api/answers";
import { graphql, type ResultOf } from "../api/graphql";
import { COMPARISON, Comparison } from "../comparison/Comparison";
import { Difference } from "../comparison/Difference";
import { VALUE_CHANGE, ValueChanges } from "../comparison/ValueChanges";
import { Answered, Empty, Incomplete } from "../ui/Answered";
import { StaleNotice } from "../ui/Coverage";
import { counted, number, shortRevision, words } from "../ui/format";
import { AppLink } from "../ui/links";
import { Notice } from "../ui/Notice";
import { useRepositories } from "../ui/Repositories";
import { OpenInGraphiQL, Screen } from "../ui/Screen";
import { Badge } from "../ui/Status";
import { useView } from "../ui/view";
import { PreviewForm } from "./PreviewForm";

const PREVIEW = graphql(
  `
  query Preview($repoUrl: String!, $revision: String!, $base: String, $after: String, $prune: Boolean) {
    gitOpsPreview(repoUrl: $repoUrl, revision: $revision, base: $base) {
      baseCommit
      commit
      complete
      reason
      apps(first: 20, after: $after) {
        totalCount
        stale
        pageInfo { hasNextPage endCursor }
        nodes {
          plane
          namespace
          name
          difference
          environment
          automated
          app { id }
          risks { kind message }
          spec { ...ValueChange }
          changes { ...Comparison }
        }
      }
    }
  }
`,
  [COMPARISON, VALUE_CHANGE],
);

type Preview = ResultOf<typeof PREVIEW>;
type App = NonNullable<NonNullable<Preview["gitOpsPreview"]>["apps"]>["nodes"][number];

const appsOf = (data: Preview) => data.gitOpsPreview?.apps;
const isRisky = (app: App) => Boolean(app.risks?.length);

function AppPreview({ app }: { app: App }) {
  // Every setting and value of an added or removed app differs, which says nothing.
  const changes =
    app.changes && app.difference !== "MODIFIED" ? { ...app.changes, settings: null, values: null } : app.changes;
  return (
    <section className="card stack tight" aria-label={app.name}>
      <div className="row">
        <h2>{app.app ? <AppLink id={app.app.id}>{app.name}</AppLink> : app.name}</h2>
        <Difference value={app.difference} />
        {app.risks === null && <Badge tone="unknown">Risks not known</Badge>}
        <span className="muted grow">{[app.environment, app.plane].filter(Boolean).join(" · ")}</span>
        <span className="muted">{app.automated ? "Takes effect on merge" : "Waits for a sync by hand"}</span>
      </div>
      {app.risks?.map(({ kind, message }) => (
        <Notice key={kind + message} tone="warn" title={`Risk: ${words(kind).toLowerCase()}.`}>
          {message}
        </Notice>
      ))}
      {app.spec.length > 0 && (
        <details open={app.difference === "MODIFIED"}>
          <summary>The Application: {counted(app.spec.length, "field")}</summary>
          <ValueChanges changes={app.spec} />
        </details>
      )}
      <Comparison changes={changes} unknown="How this app would change could not be worked out." />
    </section>
  );
}

export function PreviewScreen() {
  const view = useView();
  const repositories = useRepositories();
  const variables = {
    repoUrl: view.get("repo") || (repositories?.[0] ?? ""),
    revision: view.get("revision"),
    base: view.get("base") || undefined,
  };
  const isAsked = Boolean(variables.repoUrl && variables.revision);
  const pages = usePages(PREVIEW, variables, appsOf, { live: false, enabled: isAsked });

  function body({ gitOpsPreview: preview }: Preview) {
    if (!preview?.apps) return null;
    const { totalCount, stale } = preview.apps;
    const risky = pages.nodes.filter(isRisky);
    const unjudged = pages.nodes.filter(({ risks }) => risks === null);
    return (
      <>
        <StaleNotice isStale={stale} />
        <Incomplete of={preview} />
        <p className="row">
          <strong>
            Merging <code>{shortRevision(preview.commit)}</code> into <code>{shortRevision(preview.baseCommit)}</code>{" "}
            would change {preview.complete || "at least "}
            {counted(totalCount, "app")}.
          </strong>
          {risky.length > 0 && <Badge tone="warn">{number(risky.length)} with a risk</Badge>}
          {unjudged.length > 0 && <Badge tone="unknown">{number(unjudged.length)} not judged</Badge>}
          {pages.hasMore && <Badge tone="unknown">{number(totalCount - pages.nodes.length)} not checked yet</Badge>}
        </p>
        {totalCount === 0 && <Empty>If you expected a change, check the base, and that the apps follow it.</Empty>}
        {[...risky, ...pages.nodes.filter((app) => !isRisky(app))].map((app) => (
          <AppPreview key={[app.plane, app.namespace, app.name].join("/")} app={app} />
        ))}
        {pages.hasMore && (
          <div>
            <button type="button" disabled={pages.isLoading} onClick={() => pages.loadMore()}>
              {pages.isLoading ? "Rendering…" : "Check more apps"}
            </button>
          </div>
        )}
      </>
    );
  }

  return (
    <Screen title="Preview" tools={<OpenInGraphiQL operation={PREVIEW} variables={variables} />}>
      <PreviewForm key={view.searchWith({})} onRepeat={pages.refresh} />
      {isAsked ? (
        <Answered answer={{ ...pages, isOutdated: pages.isLoading }} subject="the merge, and rendering its apps">
          {body}
        </Answered>
      ) : (
        <Empty>Enter a branch or paste a pull request's link, to see every app that it would change, and how.</Empty>
      )}
    </Screen>
  );
}
