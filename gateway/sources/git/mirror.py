"""Reads a local clone in place of a remote."""

from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from gateway.sources.git.disk import Clone
from gateway.sources.git.processes import Job
from gateway.sources.git.repositories import GitResources, Repository
from gateway.sources.git.revisions import parse_refs


class Mirror(Repository):
    """A local clone that is read in place of a remote. It is never fetched or written."""

    def __init__(self, url: str, folder: Path, resources: GitResources) -> None:
        super().__init__(url, resources)
        self._clone = Clone(folder / ".git" if (folder / ".git").exists() else folder, exists=True)

    async def refs(self) -> dict[str, str]:
        return await self._run_locally(self._clone, self._list_refs)

    @staticmethod
    def _list_refs(job: Job) -> dict[str, str]:
        refs = parse_refs(job.run("show-ref", "--head", "--dereference", ok=1))
        # A working clone has most branches only as origin's, and its own HEAD is whatever is checked out.
        origin = {name[20:]: commit for name, commit in refs.items() if name.startswith("refs/remotes/origin/")}
        has_default = origin.pop("HEAD", None)
        refs = {f"refs/heads/{name}": commit for name, commit in origin.items()} | refs
        if has_default:
            default = job.run("symbolic-ref", "-q", "refs/remotes/origin/HEAD", ok=1).decode(errors="replace").strip()
            refs["HEAD"] = refs.get(f"refs/heads/{default[20:]}", has_default)
        return refs

    async def default_branch(self) -> str | None:
        return await self._run_locally(self._clone, self._read_default_branch)

    @staticmethod
    def _read_default_branch(job: Job) -> str | None:
        def target_of(ref: str) -> str:
            return job.run("symbolic-ref", "-q", ref, ok=1).decode(errors="replace").strip()

        if default := target_of("refs/remotes/origin/HEAD"):
            return default.removeprefix("refs/remotes/origin/")
        if job.run("for-each-ref", "--count=1", "refs/remotes/origin/"):
            return None
        return target_of("HEAD").removeprefix("refs/heads/") or None

    def open(self) -> AbstractAsyncContextManager[Clone]:
        return nullcontext(self._clone)

    async def _ensure_commits(self, clone: Clone, missing: list[str]) -> dict[str, str]:
        clone.absent.clear()  # its owner may have added to it at any time
        return await self._locate(clone, missing)
