import { useAnswer } from "../api/answers";
import { graphql } from "../api/graphql";

const REPOSITORIES = graphql(`
  query Repositories {
    gitOpsRepositories { value }
  }
`);

/** Returns the fleet's git repositories, the most used first, or undefined until the gateway has answered. */
export function useRepositories(): string[] | undefined {
  const { reply, failure } = useAnswer(REPOSITORIES, {}, { live: false });
  if (!reply && !failure) return undefined;
  return reply?.data.gitOpsRepositories?.flatMap(({ value }) => value ?? []) ?? [];
}

/** Suggestions for an input whose `list` is "repositories". */
export function RepositoryList() {
  return (
    <datalist id="repositories">
      {useRepositories()?.map((url) => (
        <option key={url} value={url} />
      ))}
    </datalist>
  );
}

/** Returns the fleet's spelling of the repository whose web page has this address, or else the address itself. */
export function repositoryAt(page: string, repositories: string[] = []): string {
  const place = (url: string) =>
    url
      .toLowerCase()
      .replace(/^(\w+:\/\/)?([^@/]*@)?([^:/]+)(:\d+(?=\/))?[:/]/, "$3/")
      .replace(/(\.git)?\/?$/, "");
  return repositories.find((url) => place(url) === place(page)) ?? page;
}
