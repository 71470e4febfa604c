"""Selects deploys and comparisons, and writes them as lines. `show` and `changes` share this."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from gateway.cli.terminal.client import Client, Record, field_of
from gateway.cli.terminal.differences import (
    MOST_ITEMS,
    OBJECT_FIELDS,
    Entry,
    ObjectChange,
    ValueChange,
    arrow,
    entry_lines,
    object_entries,
    value_entry,
)
from gateway.cli.terminal.output import NONE, Cell, Text, align, indented, join, status
from gateway.cli.terminal.times import ago, clock_time

_HASH = re.compile(r"(?:sha256:)?([0-9a-f]{40}|[0-9a-f]{64})")


def comparison_fragment(most_commits: int) -> str:
    return f"""
fragment Comparison on GitOpsComparison {{
  changed
  commits(first: {most_commits}) {{ ...Commit }}
  commitCount
  removedCommits(first: {most_commits}) {{ ...Commit }}
  removedCommitCount
  files {{ path difference }}
  settings {{ path before after }}
  values {{ path before after }}
  objects {{ {OBJECT_FIELDS} }}
  images {{ repository before after }}
  complete
  reason
}}
fragment Commit on GitOpsCommit {{ sha author message committedAt url pullRequestUrl }}"""


COMPARISON_FRAGMENT = comparison_fragment(100)
DEPLOY_FIELDS = "deployId revision deployedAt automated initiatedBy rollbackOf outcome changes { ...Comparison }"
COVERAGE = "coverage { complete since gaps { plane since until } }"
_PARTLY_APPLIED = """query PartlyApplied($where: GitOpsAppFilter) {
  gitOpsApps(where: $where, first: 10) { totalCount nodes { name } }
}"""


class Commit(Record, frozen=True):
    sha: str
    author: str | None
    message: str
    url: str | None
    pull_request_url: str | None

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0].rstrip()


class _FileChange(Record, frozen=True):
    path: str
    difference: str


class _ImageChange(Record, frozen=True):
    before: str | None
    after: str | None


class Comparison(Record, frozen=True):
    changed: bool | None
    commits: list[Commit] | None
    commit_count: int | None
    removed_commits: list[Commit] | None
    removed_commit_count: int | None
    files: list[_FileChange] | None
    settings: list[ValueChange] | None
    values: list[ValueChange] | None
    objects: list[ObjectChange] | None
    images: list[_ImageChange] | None
    complete: bool
    reason: str | None

    @property
    def unknowns(self) -> list[str]:
        return [] if self.complete else list(dict.fromkeys((self.reason or "some changes are not known").split("; ")))


class Deploy(Record, frozen=True):
    deploy_id: int
    revision: str | None
    deployed_at: datetime | None
    automated: bool
    initiated_by: str | None
    rollback_of: int | None
    outcome: str | None
    changes: Comparison | None


class _Gap(Record, frozen=True):
    plane: str
    since: datetime
    until: datetime


class Coverage(Record, frozen=True):
    complete: bool
    since: datetime | None
    gaps: list[_Gap]


def warn_of_coverage(client: Client, coverage: Coverage, since: datetime | None) -> None:
    """Say what the ledger did not see of the period from `since`."""
    if coverage.complete:
        return
    causes = [
        f"{gap.plane} was not watched from {clock_time(gap.since)} to {clock_time(gap.until)}" for gap in coverage.gaps
    ]
    if coverage.since is None:
        causes.insert(0, "no ledger has watched this period, so only Argo CD's own history is known")
    elif since is None or since < coverage.since:
        causes.insert(0, f"before {clock_time(coverage.since)}, only Argo CD's own history is known")
    for cause in causes or ["the ledger is behind, or cannot see every plane"]:
        client.add_warning(f"coverage is incomplete: {cause}")


def warn_of_partly_applied(client: Client, where: Mapping[str, object]) -> None:
    """Name the apps that run a mix of two revisions, since a table shows only the last one that was applied in full."""
    connection = field_of(client.ask(_PARTLY_APPLIED, where={**where, "finding": ["PARTLY_APPLIED"]}), "gitOpsApps")
    if not connection or not connection["nodes"]:
        return
    names = ", ".join(node["name"] for node in connection["nodes"])
    if omitted := connection["totalCount"] - len(connection["nodes"]):
        names += f" and {omitted:,} more"
    client.add_warning(f"a failed sync left these apps partly on another revision than the one shown: {names}")


def short_revision(revision: str | None) -> str:
    """Shorten a commit id or a digest, and leave a chart's version whole."""
    found = _HASH.fullmatch(revision or "")
    return found[1][:7] if found else revision or NONE


def initiator(automated: bool, user: str | None) -> str:
    if user:
        return f"by {user}"
    return "by auto-sync" if automated else "by an unknown user"


def _commit_line(commit: Commit) -> Text:
    parts: list[Cell | None] = [
        Text(commit.sha[:7], "yellow"),
        commit.subject,
        Text(commit.author or "", "cyan"),
        commit.pull_request_url,
    ]
    return join(parts, "  ")


def comparison_lines(comparison: Comparison, most_commits: int = MOST_ITEMS) -> list[Text]:
    """Write what differs, with a label at the start of each line."""
    rows: list[list[Cell]] = []
    for label, commits, count in (
        ("commit", comparison.commits, comparison.commit_count),
        ("undoes", comparison.removed_commits, comparison.removed_commit_count),
    ):
        lines = entry_lines([[_commit_line(commit)] for commit in commits or ()], count, most_commits)
        rows += ([Text(label, dim=True), line] for line in lines)
    sections: dict[str, Sequence[Entry]] = {
        "file": [[f"{file.path} {file.difference.lower()}"] for file in comparison.files or ()],
        "setting": [value_entry(change) for change in comparison.settings or ()],
        "value": [value_entry(change) for change in comparison.values or ()],
        "object": object_entries(comparison.objects or ()),
        "image": [[arrow(image.before, image.after)] for image in comparison.images or ()],
    }
    rows += ([Text(label, dim=True), line] for label, entries in sections.items() for line in entry_lines(entries))
    if comparison.changed is False:
        rows.append([Text("same", dim=True), "The app's files and settings did not change."])
    rows += ([Text("unknown", dim=True), Text(reason, dim=True)] for reason in comparison.unknowns)
    return align(rows)


def deploy_lines(deploy: Deploy, app_name: str | None = None) -> list[Text]:
    heading: list[Cell | None] = [
        Text(app_name or "", bold=True),
        Text(f"#{deploy.deploy_id}", bold=True),
        short_revision(deploy.revision),
        f"{ago(deploy.deployed_at)} {initiator(deploy.automated, deploy.initiated_by)}",
        None if deploy.rollback_of is None else Text(f"rollback to #{deploy.rollback_of}", "magenta"),
        status(deploy.outcome) if deploy.outcome else None,
    ]
    if deploy.changes is None:
        remark = "(its first deploy)" if deploy.deploy_id == 0 else "(its changes are not known)"
        return [join([*heading, Text(remark, dim=True)], "  ")]
    return [join(heading, "  "), *indented(comparison_lines(deploy.changes))]
