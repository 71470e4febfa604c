import type { SubmitEvent } from "react";
import { RepositoryList, repositoryAt, useRepositories } from "../ui/Repositories";
import { useView } from "../ui/view";

// A pull request's page on GitHub or Gitea, or a merge request's on GitLab.
const REQUEST_LINK = /^(https?:\/\/.+?)\/(pulls?|-\/merge_requests)\/(\d+)/i;

/** `onRepeat` is called if the same preview is asked for again, as after a new push. */
export function PreviewForm({ onRepeat }: { onRepeat: () => void }) {
  const view = useView();
  const repositories = useRepositories();

  function submit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const typed = (name: string) => String(form.get(name)).trim();
    const [, page, kind = "", number] = typed("revision").match(REQUEST_LINK) ?? [];
    const wanted = {
      repo: page ? repositoryAt(page, repositories) : typed("repo") || repositories?.[0],
      revision: page ? `refs/${kind.startsWith("-") ? "merge-requests" : "pull"}/${number}/head` : typed("revision"),
      base: typed("base"),
    };
    const isSame = Object.entries(wanted).every(([name, value]) => view.get(name) === value);
    if (isSame) onRepeat();
    else view.update(wanted);
  }

  return (
    <form className="preview-form row" onSubmit={submit}>
      <label className="field">
        Branch, commit or pull request's link
        <input name="revision" required spellCheck={false} defaultValue={view.get("revision")} />
      </label>
      <label className="field">
        Repository
        <input
          name="repo"
          list="repositories"
          required={!repositories?.length}
          spellCheck={false}
          placeholder={repositories?.[0]}
          defaultValue={view.get("repo")}
        />
        <RepositoryList />
      </label>
      <label className="field base">
        Merged into
        <input name="base" spellCheck={false} placeholder="the default branch" defaultValue={view.get("base")} />
      </label>
      <button type="submit" className="primary">
        Preview
      </button>
    </form>
  );
}
