// How far one commit has come, in every app that it changes.
import { useAnswer } from "../api/answers";
import { graphql, type ResultOf } from "../api/graphql";
import { Answered, Empty } from "../ui/Answered";
import { Select } from "../ui/controls";
import { counted, number, shortRevision } from "../ui/format";
import { LongTable } from "../ui/LongTable";
import { AppLink } from "../ui/links";
import { Notice } from "../ui/Notice";
import { repositoryAt, useRepositories } from "../ui/Repositories";
import { scopeOf } from "../ui/ScopeFilters";
import { OpenInGraphiQL } from "../ui/Screen";
import { Badge, Status } from "../ui/Status";
import { useView } from "../ui/view";

const PROGRESS = graphql(`
  query CommitProgress($repoUrl: String!, $commit: String!, $where: GitOpsAppFilter) {
    gitOpsCommitProgress(repoUrl: $repoUrl, commit: $commit, where: $where) {
      state
      reason
      tracked
      app { id name environment health stale }
    }
    gitOpsAwaitedApps(repoUrl: $repoUrl, commit: $commit, where: $where) { name }
  }
`);

type Progress = NonNullable<ResultOf<typeof PROGRESS>["gitOpsCommitProgress"]>[number];

// A commit's page on GitHub, GitLab, Gitea or Bitbucket, also within a pull request.
const COMMIT_LINK = /^(https?:\/\/.+?)(?:\/-)?(?:\/pull\/\d+)?\/commits?\/([0-9a-f]+)/i;
const HEADINGS = ["App", "Environment", "The commit is", "Why", "Health"];

function cells({ app, state, reason, tracked }: Progress) {
  return (
    <>
      <th scope="row">
        <AppLink id={app.id}>{app.name}</AppLink>
      </th>
      <td className="muted">{app.environment}</td>
      <td>
        <Status value={state} /> {app.stale && <Badge tone="warn">Stale</Badge>}
      </td>
      <td>{reason ?? (tracked ? null : "Only a promotion would bring it.")}</td>
      <td>
        <Status value={app.health} absent="Not assessed" />
      </td>
    </>
  );
}

function Apps({ progress }: { progress: Progress[] }) {
  const isFiltered = Object.values(scopeOf(useView())).some(Boolean);
  const unknown = progress.filter(({ state }) => state === null).length;
  if (!progress.length) return <Empty>It changes no app that you may see. Check the repository and the filters.</Empty>;
  const isApplied = (each: Progress) => each.state === "APPLIED";
  const applied = progress.filter(isApplied);
  return (
    <>
      <p className="row">
        <progress value={applied.length} max={progress.length} aria-label="Apps that run it" />
        It {unknown ? "is known to run" : "runs"} in {number(applied.length)} of the {counted(progress.length, "app")}{" "}
        that it {unknown ? "may change" : "changes"}
        {isFiltered && <strong>among those that the filters above keep</strong>}
        {unknown > 0 && <Badge tone="unknown">Not known for {number(unknown)}</Badge>}
      </p>
      <LongTable
        label="Apps that the commit changes"
        headings={HEADINGS}
        rows={[...progress.filter((each) => !isApplied(each)), ...applied]}
        total={progress.length}
        keyOf={({ app }) => app.id}
        cells={cells}
      />
    </>
  );
}

export function CommitProgress() {
  const view = useView();
  const repositories = useRepositories();
  const pasted = view.get("commit").trim();
  const [, page, commit = pasted] = pasted.match(COMMIT_LINK) ?? [];
  const repoUrl = page ? repositoryAt(page, repositories) : view.get("repo") || (repositories?.[0] ?? "");
  const variables = { repoUrl, commit, where: scopeOf(view) };
  const answer = useAnswer(PROGRESS, variables, { enabled: repositories !== undefined });
  return (
    <section className="stack">
      <div className="row">
        <h2>
          Commit <code>{shortRevision(commit)}</code> in
        </h2>
        {page ? (
          repoUrl
        ) : (
          <Select name="repo" label="Repository" options={repositories?.map((url) => [url, url]) ?? []} />
        )}
        <span className="grow" />
        <OpenInGraphiQL operation={PROGRESS} variables={variables} />
      </div>
      <Answered answer={answer} subject="the commit">
        {({ gitOpsCommitProgress: progress, gitOpsAwaitedApps: awaited }) => (
          <>
            {progress && <Apps progress={progress} />}
            {!progress && !page && <Empty>If it belongs to another repository, choose that one above.</Empty>}
            {awaited?.length ? (
              <Notice tone="busy" title="Not created yet.">
                {awaited.map(({ name }) => name).join(", ")}
              </Notice>
            ) : null}
          </>
        )}
      </Answered>
    </section>
  );
}
