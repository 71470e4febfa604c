"""Finds commits by an abbreviated id, and tells which commits descend from one. All of this runs in a job's thread."""

from collections import defaultdict
from collections.abc import Iterable

from gateway.errors import GatewayError, SourceUnavailable
from gateway.sources.git.processes import Job


def objects_starting_with(job: Job, prefix: str) -> list[str]:
    """Return the ids of all objects that begin with these hexadecimal digits. A branch of that name is not one."""
    return job.run("rev-parse", f"--disambiguate={prefix}").decode().split()


def read_known_ancestry(job: Job, url: str, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], bool]:
    """Tell, for each older and newer commit, whether the newer has the older. Each older commit takes one process."""
    newer_by_older: defaultdict[str, set[str]] = defaultdict(set)
    for older, newer in wanted:
        newer_by_older[older].add(newer)
    results: dict[tuple[str, str], bool] = {}
    for older, tips in newer_by_older.items():
        revisions = "".join(f"{revision}\n" for revision in (*tips, f"^{older}"))
        descendants = job.run("rev-list", "--ancestry-path", "--stdin", stdin=revisions.encode()).decode().split()
        containing = tips.intersection([older, *descendants])
        results |= {(older, tip): tip in containing for tip in tips}
    return results


def read_ancestry(job: Job, url: str, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], bool | GatewayError]:
    """Do as `read_known_ancestry`, but give an error where a shallow mirror may just lack the commits in between."""
    not_found: bool | GatewayError = False
    if (job.git_dir / "shallow").exists():
        not_found = SourceUnavailable(f"the history of {url} cannot be searched: its mirror is shallow")
    return {pair: is_found or not_found for pair, is_found in read_known_ancestry(job, url, wanted).items()}
