"""Lists the commits at which some paths changed on a branch. All of this runs in a job's thread."""

from gateway.errors import GatewayError
from gateway.sources.git.processes import Job
from gateway.sources.git.ranges.records import BranchCommit, HistoryRequest, PathHistory, normalized_paths


def read_path_histories(
    job: Job, url: str, wanted: list[HistoryRequest]
) -> dict[HistoryRequest, PathHistory | GatewayError]:
    """Read each history with one process."""
    is_shallow = (job.git_dir / "shallow").exists()
    histories: dict[HistoryRequest, PathHistory | GatewayError] = {}
    for request in (HistoryRequest(*each) for each in wanted):
        commits = _read_commits(job, request)
        is_cut = is_shallow or len(commits) > request.limit
        if is_shallow:  # The oldest commit of a shallow mirror seems to have added every file.
            commits = [commit for commit in commits if commit.parent]
        histories[request] = PathHistory(tuple(commits[: request.limit]), is_cut)
    return histories


def _read_commits(job: Job, request: HistoryRequest) -> list[BranchCommit]:
    """Read one commit more than the limit, which tells whether there are more."""
    if not request.paths:
        return []
    lines = [request.tip, "--", *map(_pathspec, normalized_paths(request.paths))]
    arguments = ("--first-parent", f"--max-count={request.limit + 1}", "--format=%H %ct %P", "--stdin")
    output = job.run("rev-list", *arguments, stdin="".join(f"{line}\n" for line in lines).encode(errors="replace"))
    commits = []
    for line in output.decode().splitlines():
        if not line.startswith("commit "):
            sha, seconds, *parents = line.split()
            commits.append(BranchCommit(sha, int(seconds), parents[0] if parents else None, len(parents) > 1))
    return commits


def _pathspec(path: str) -> str:
    """Keep a path from being read as a pattern. One with a line break is widened to a folder that fits on a line."""
    while "\n" in path or "\r" in path:
        path = path.rpartition("/")[0]
    return f":(top,literal){path}"
