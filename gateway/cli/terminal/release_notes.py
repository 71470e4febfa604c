"""Writes a comparison as release notes in Markdown."""

from collections.abc import Sequence

from gateway.cli.terminal import markdown
from gateway.cli.terminal.deploys import Commit, Comparison
from gateway.cli.terminal.differences import ObjectChange, ValueChange, shortened_sides

_MOST_ITEMS = 100  # of a list other than commits


def release_notes(earlier: str, later: str, comparison: Comparison, warnings: Sequence[str]) -> list[str]:
    """Return the lines. What is unknown or stale is said in the notes, since they are read without standard error."""
    sections = {
        "Commits": _commits(comparison.commits, comparison.commit_count),
        "Commits taken out": _commits(comparison.removed_commits, comparison.removed_commit_count),
        "Images": _items([_arrow(image.before, image.after) for image in comparison.images or ()]),
        "Values": _items(list(map(_value, comparison.values or ()))),
        "Settings": _items(list(map(_value, comparison.settings or ()))),
        "Objects": _items(list(map(_object, comparison.objects or ()))),
        "Files": _items([f"{markdown.code(each.path)} {each.difference.lower()}" for each in comparison.files or ()]),
        "Not known": _items([markdown.text(reason) for reason in (*comparison.unknowns, *warnings)]),
    }
    lines = [f"## From {markdown.code(earlier)} to {markdown.code(later)}"]
    if comparison.changed is False:
        lines += ["", "The files and settings are the same."]
    for title, section in sections.items():
        if section:
            lines += ["", f"### {title}", "", *section]
    return lines


def _items(items: Sequence[str]) -> list[str]:
    return _list(items[:_MOST_ITEMS], len(items))


def _list(items: Sequence[str], total: int) -> list[str]:
    more = [f"and {total - len(items):,} more"] if total > len(items) else []
    return [f"- {item}" for item in (*items, *more)]


def _commits(commits: Sequence[Commit] | None, total: int | None) -> list[str]:
    return _list(list(map(_commit, commits or ())), total or 0)


def _commit(commit: Commit) -> str:
    author = (commit.author or "").partition(" <")[0]
    details = [
        markdown.text(author),
        commit.pull_request_url and markdown.link("pull request", commit.pull_request_url),
    ]
    described = ", ".join(filter(None, details))
    line = f"{markdown.link(markdown.code(commit.sha[:7]), commit.url)} {markdown.text(commit.subject)}"
    return f"{line} ({described})" if described else line


def _arrow(before: object, after: object) -> str:
    return " → ".join(map(markdown.code, shortened_sides(before, after)))


def _value(change: ValueChange) -> str:
    return f"{markdown.code(change.path)}: {_arrow(change.before, change.after)}"


def _object(change: ObjectChange) -> str:
    count = len(change.fields)
    fields = f", {count:,} field{'s' if count > 1 else ''}" if count else ""
    return f"{markdown.code(f'{change.kind}/{change.name}')} {change.difference.lower()}{fields}"
