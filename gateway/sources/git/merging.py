"""Merges two commits without a working tree. This runs in a job's thread."""

from gateway.errors import Conflict, SourceUnavailable
from gateway.sources.git.processes import GitExitError, Job, environment

_CONFLICTS_SHOWN = 10
_MAX_OUTPUT_BYTES = 16 << 20
_IDENTITY = {"NAME": "gitops-gateway", "EMAIL": "preview@gitops-gateway.invalid"}


def merge_commits(url: str, base: str, head: str, job: Job) -> str:
    """Return the commit that merging `head` into `base` gives. The same two always give the same one."""
    ancestor = job.run("merge-base", base, head, ok=1).decode().strip()
    step = f"merging {head[:8]} into {base[:8]} of {url}"
    if not ancestor:
        raise Conflict(f"{step} failed: they share no history. If the clone is shallow, fetch all of its history")
    if ancestor in (base, head):
        return head if ancestor == base else base
    tree = _merged_tree(job, step, base, head)
    newest = max(map(int, job.run("log", "--no-walk", "--no-show-signature", "--format=%ct", base, head).split()))
    identity = _IDENTITY | {"DATE": f"@{newest} +0000"}
    variables = {f"GIT_{role}_{name}": value for role in ("AUTHOR", "COMMITTER") for name, value in identity.items()}
    arguments = ("commit-tree", "--no-gpg-sign", "-p", base, "-p", head, "-m", "Trial merge", tree)
    return job.run(*arguments, env=environment(variables, ())).decode().strip()


def _merged_tree(job: Job, step: str, base: str, head: str) -> str:
    try:
        with job.start("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head, ok=1) as pipes:
            output = pipes.output.read(_MAX_OUTPUT_BYTES)
            pipes.output.close()
    except GitExitError as error:
        if "usage: git merge-tree" in str(error):
            raise SourceUnavailable(f"{step} failed: that needs git 2.38 or later") from None
        raise
    tree, *paths = output.decode(errors="replace").rstrip("\0").split("\0")
    if pipes.status:
        named = ", ".join(repr(path[:200]) for path in paths[:_CONFLICTS_SHOWN]) or "a folder"
        more = f" and {len(paths) - _CONFLICTS_SHOWN:,} more" if len(paths) > _CONFLICTS_SHOWN else ""
        raise Conflict(f"{step} failed: they conflict in {named}{more}. Resolve that in the proposed branch")
    return tree
