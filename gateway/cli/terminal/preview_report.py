"""Arranges a preview for reading: its summary, risks, deletions and doubts, and the apps grouped by their diff."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from gateway.cli.terminal.client import Record
from gateway.cli.terminal.differences import ObjectChange, ValueChange

_VERBS = {"REMOVED": "removed", "ADDED": "added", "MODIFIED": "changed"}  # in the order of the report
_DIFF_HEADER_LINES = 2


class _ObjectChange(ObjectChange, frozen=True):
    namespace: str | None
    kept_because: str | None

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


class _Changes(Record, frozen=True):
    reason: str | None
    values: list[ValueChange] | None
    objects: list[_ObjectChange] | None


class _Risk(Record, frozen=True):
    kind: str
    message: str


class AppPreview(Record, frozen=True):
    plane: str
    namespace: str
    name: str
    difference: str
    automated: bool
    spec: list[ValueChange]
    risks: list[_Risk] | None
    changes: _Changes | None

    @property
    def objects(self) -> list[_ObjectChange]:
        return (self.changes and self.changes.objects) or []


class _Apps(Record, frozen=True):
    nodes: list[AppPreview]


class Preview(Record, frozen=True):
    base_commit: str
    commit: str
    reason: str | None
    apps: _Apps


class Remark(NamedTuple):
    apps: list[str]  # none if it is about the whole preview
    text: str


class Group(NamedTuple):
    """Apps in which the same lines change."""

    verb: str
    apps: list[str]
    notes: list[str]  # these hold no text from the repository
    diff: list[str]  # of the first app


class Report(NamedTuple):
    summary: str  # It holds no text from the repository.
    risks: list[Remark]
    deletions: list[Remark]
    unknowns: list[Remark]
    groups: list[Group]

    @property
    def sections(self) -> dict[str, list[Remark]]:
        return {"Risks": self.risks, "Deletions": self.deletions, "Not known": self.unknowns}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def make_report(preview: Preview, app_errors: Mapping[int, Sequence[str]], warnings: Sequence[str]) -> Report:
    apps = preview.apps.nodes
    named = list(zip(_names(apps), apps, strict=True))
    risks = [
        (name, f"{risk.kind.lower().replace('_', ' ')}: {risk.message}")
        for name, app in named
        for risk in app.risks or ()
    ]
    deletions = [(name, text) for name, app in named for text in _deletions(app)]
    doubts = [(name, text) for at, (name, app) in enumerate(named) for text in _doubts(app, app_errors.get(at, ()))]
    general = [f"the list may lack apps: {preview.reason}"] if preview.reason else []
    unknowns = [*(Remark([], text) for text in (*general, *warnings)), *_by_text(doubts)]
    return Report(_summary(preview), _by_text(risks), _by_text(deletions), unknowns, _groups(named))


def _names(apps: Sequence[AppPreview]) -> list[str]:
    """Name each app as the other commands take it, with as few parts as tell it from the others."""
    if len({app.plane for app in apps}) > 1:
        return [f"{app.plane}/{app.namespace}/{app.name}" for app in apps]
    uses = Counter(app.name for app in apps)
    return [f"{app.namespace}/{app.name}" if uses[app.name] > 1 else app.name for app in apps]


def _summary(preview: Preview) -> str:
    apps = preview.apps.nodes
    if not apps:
        return "No app was found to change, but the list may lack some." if preview.reason else "No app would change."
    counts = Counter(app.difference for app in apps)
    kinds = ", ".join(f"{counts[difference]:,} {verb}" for difference, verb in _VERBS.items() if counts[difference])
    risks = sum(len(app.risks or ()) for app in apps)
    sentences = [f"{counted(len(apps), 'app')}: {kinds}.", f"{counted(risks, 'risk')}." if risks else "No risk found."]
    if unjudged := sum(app.risks is None for app in apps):
        sentences.append(f"{counted(unjudged, 'app')} could not be judged.")
    if preview.reason:
        sentences.append("The list may lack apps.")
    return " ".join(sentences)


def _by_text(remarks: Sequence[tuple[str, str]]) -> list[Remark]:
    apps: dict[str, list[str]] = {}
    for name, text in dict.fromkeys(remarks):
        apps.setdefault(text, []).append(name)
    return [Remark(names, text) for text, names in apps.items()]


def _deletions(app: AppPreview) -> list[str]:
    if app.difference == "REMOVED":
        return ["the app is removed" if app.automated else "the app is removed from git, and not deleted by that"]
    removed = (change for change in app.objects if change.difference == "REMOVED" and not change.hook_type)
    return [f"{change.subject} is removed" for change in removed]


def _doubts(app: AppPreview, errors: Sequence[str]) -> list[str]:
    """List why the app's changes may be others, without what a risk or another reason already says."""
    reason = (app.changes and app.changes.reason) or ""
    doubts = [*filter(None, reason.split("; ")), *(error for error in errors if not (reason and reason in error))]
    said = [risk.message for risk in app.risks or ()]
    doubts = [doubt for doubt in doubts if not any(doubt in risk or risk in doubt for risk in said)]
    doubts = [doubt for doubt in doubts if not any(doubt.endswith(f": {cause}") for cause in doubts)]
    return doubts or (["its risks could not be judged"] if app.risks is None else [])


def _groups(named: Sequence[tuple[str, AppPreview]]) -> list[Group]:
    """Group the apps. Removed ones come first, then those with a risk or a deletion, and those without a diff last."""

    def urgency(pair: tuple[str, AppPreview]) -> tuple[bool, ...]:
        app = pair[1]
        return app.difference != "REMOVED", not app.risks, not _deletions(app), not (app.objects or app.spec)

    groups: dict[Hashable, Group] = {}
    for name, app in sorted(named, key=urgency):
        group = Group(_VERBS[app.difference], [], list(_notes(app)), list(_diff(app)))
        group = groups.setdefault((group.verb, *group.notes, _changed_lines(app)), group)
        group.apps.append(name)
    return list(groups.values())


def _notes(app: AppPreview) -> Iterator[str]:
    if app.changes is None or app.changes.objects is None:
        yield "objects not known"
    elif app.objects:
        yield counted(len(app.objects), "object")
    else:
        yield "no object is known to change" if app.changes.reason else "no object changes"
    if not app.automated:
        yield "waits for a sync by hand"


def _changed_lines(app: AppPreview) -> Hashable:
    """Return what is the same in apps with the same diff. Their objects' names, and the lines around, may differ."""
    objects = tuple(
        (
            change.kind,
            change.difference,
            change.hook_type,
            change.kept_because,
            tuple(field.path for field in change.fields),
            tuple(line for line in _hunks(change) if line.startswith(("-", "+"))) or change.subject,
        )
        for change in app.objects
    )
    return tuple(_settings_diff(app)), objects


def _diff(app: AppPreview) -> Iterator[str]:
    yield from _settings_diff(app)
    for change in app.objects:
        hook = change.hook_type and f"{change.hook_type} hook"
        renamed = change.previous_name and f"was {change.previous_name}"
        kept = change.kept_because and change.kept_because.lower().replace("_", " ")
        yield f"# {change.subject}: {', '.join(filter(None, (change.difference.lower(), kept, hook, renamed)))}"
        yield from _hunks(change)


def _hunks(change: _ObjectChange) -> list[str]:
    return (change.diff or "").removesuffix("\n").split("\n")[_DIFF_HEADER_LINES:]


def _settings_diff(app: AppPreview) -> Iterator[str]:
    """Yield the edits of the Application, and of its Helm values if no object shows their effect."""
    values = [] if app.objects or app.changes is None else app.changes.values or []
    for title, changes in (("Application", app.spec), ("Helm values", values)):
        if changes:
            yield f"# {title}"
        for change in changes:
            yield from _value_lines("-", change.path, change.before)
            yield from _value_lines("+", change.path, change.after)


def _value_lines(sign: str, path: str, value: object) -> list[str]:
    if isinstance(value, str) and "\n" in value:
        return [f"{sign}{path}: |", *(f"{sign}  {line}" for line in value.removesuffix("\n").split("\n"))]
    return [] if value is None else [f"{sign}{path}: {msgspec.json.encode(value).decode()}"]
