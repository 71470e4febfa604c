// One line of a feed, which opens to show what it changed.
import type { ReactNode } from "react";
import { Link } from "wouter";
import { CommitLine } from "../comparison/Commits";
import { counted, shortRevision } from "../ui/format";
import { AppLink } from "../ui/links";
import { Status } from "../ui/Status";
import { Time } from "../ui/Time";
import { searchWith, useView } from "../ui/view";
import type { Deploy } from "./queries";

type Props = {
  /** Names the entry in the address while it is open. */
  id: string;
  at: string | null;
  /** Left out on the app's own screen. */
  app?: { id: string; name: string; plane: string };
  title: ReactNode;
  summary?: ReactNode;
  result?: ReactNode;
  details?: ReactNode;
};

export function Entry({ id, at, app, title, summary, result, details }: Props) {
  const view = useView();
  const isOpen = view.list("open")?.includes(id) ?? false;
  return (
    <li className="entry">
      <div className="when muted">{at ? <Time at={at} /> : "not known"}</div>
      <div className="what">
        <div className="row">
          {app && (
            <strong title={`On ${app.plane}`}>
              <AppLink id={app.id}>{app.name}</AppLink>
            </strong>
          )}
          <span>{title}</span>
        </div>
        {summary}
      </div>
      <div className="result row">
        {result}
        {details && (
          <button type="button" aria-expanded={isOpen} onClick={() => view.toggle("open", id)}>
            Diff
          </button>
        )}
      </div>
      {isOpen && details && (
        <div className="details stack tight">
          {details}
          {at && <Link href={`/${searchWith({ at })}`}>The fleet at that time</Link>}
        </div>
      )}
    </li>
  );
}

export function Starter({ of }: { of: { automated: boolean; initiatedBy: string | null } }) {
  const starter = of.initiatedBy ?? (of.automated ? "auto-sync" : "an unnamed user");
  return <span className="muted"> by {starter}</span>;
}

export function Revision({ of }: { of: { revision: string | null } }) {
  return of.revision && <code> {shortRevision(of.revision)}</code>;
}

function DeploySummary({ changes }: { changes: Deploy["changes"] }) {
  if (changes === undefined) return <p className="muted">Reading its commits…</p>;
  if (changes?.changed === false) return <p className="muted">It changed nothing in this app.</p>;
  const commit = changes?.commits?.[0] ?? changes?.removedCommits?.[0];
  if (!changes || !commit) {
    return <p className="muted">{changes?.commits ? "No commit lies behind it." : "Its commits are not known."}</p>;
  }
  const more = (changes.commitCount || changes.removedCommitCount || 1) - 1;
  return (
    <p>
      {!changes.commitCount && "Took out "}
      <CommitLine commit={commit} /> {more > 0 && <span className="muted">and {counted(more, "more commit")}</span>}
    </p>
  );
}

export function DeployEntry({ deploy, ...entry }: { deploy: Deploy } & Pick<Props, "id" | "at" | "app" | "details">) {
  const title = (
    <>
      {deploy.rollbackOf === null
        ? `Deploy #${deploy.deployId}`
        : `Rollback #${deploy.deployId} to #${deploy.rollbackOf}`}
      <Revision of={deploy} />
      <Starter of={deploy} />
    </>
  );
  const outcome = <Status value={deploy.outcome} absent="Not judged" />;
  return <Entry {...entry} title={title} summary={<DeploySummary changes={deploy.changes} />} result={outcome} />;
}
