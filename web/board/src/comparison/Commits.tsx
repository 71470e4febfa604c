import { Link } from "wouter";
import { graphql, type ResultOf } from "../api/graphql";
import { counted, shortRevision } from "../ui/format";
import { OutsideLink } from "../ui/links";
import { searchWith } from "../ui/view";

export const COMMIT = graphql(`
  fragment Commit on GitOpsCommit { sha author message url pullRequestUrl }
`);

export type Commit = ResultOf<typeof COMMIT>;

export function CommitLine({ commit }: { commit: Commit }) {
  return (
    <span className="commit">
      <OutsideLink url={commit.url}>
        <code>{shortRevision(commit.sha)}</code>
      </OutsideLink>{" "}
      <bdi title={commit.message}>{commit.message.split("\n", 1)}</bdi>{" "}
      <bdi className="muted" title={commit.author ?? undefined}>
        {commit.author?.replace(/(?<=.) <.*>$/, "")}
      </bdi>{" "}
      {commit.pullRequestUrl && <OutsideLink url={commit.pullRequestUrl}>Pull request</OutsideLink>}
    </span>
  );
}

/** `count` is the length of the whole list, of which `commits` is the start. */
export function Commits({ commits, count }: { commits: Commit[]; count: number | null }) {
  const more = (count ?? 0) - commits.length;
  return (
    <ul>
      {commits.map((commit) => (
        <li key={commit.sha}>
          <CommitLine commit={commit} />{" "}
          <Link className="aside" href={`/changes${searchWith({ commit: commit.url ?? commit.sha })}`}>
            Where does it run?
          </Link>
        </li>
      ))}
      {more > 0 && <li className="muted">and {counted(more, "older commit")}</li>}
    </ul>
  );
}
