"""Compares a Palette Application with what Palette reports. A field that either side leaves unset is not compared."""

from collections.abc import Iterator, Sequence

from gateway.model.metadata import Condition
from gateway.model.palette import PaletteApp, PaletteSettings, PaletteTarget, find_condition
from gateway.sources.palette_api import Deployment


def _tags_agree(declared: Sequence[str], reported: Sequence[str]) -> bool:
    """Compare tags as Palette stores them: without text after a second colon, and with one value for each key."""
    wanted = {tuple(tag.split(":")[:2]) for tag in declared}
    found = {tuple(tag.split(":")[:2]) for tag in reported}
    return found <= wanted and {tag[0] for tag in found} == {tag[0] for tag in wanted}


def _difference(what: str, wanted: str | None, found: str | None) -> str | None:
    return f"declares the {what} {wanted} but Palette reports {found}" if wanted and found and wanted != found else None


def other_profile(item: PaletteApp, reported: PaletteSettings | Deployment | None) -> str | None:
    """Say that Palette reports another profile than the declared one, if it does."""
    return _difference("profile", item.declared.profile_uid, reported.profile_uid) if reported else None


def _differences(declared: PaletteSettings, reported: PaletteSettings | Deployment) -> Iterator[str]:
    # Palette never reports limits, and the cluster group's UID may be another kind's, so neither is compared.
    for what, wanted, found in (
        ("name", declared.name, reported.name),
        ("profile", declared.profile_uid, reported.profile_uid),
        ("cluster", declared.cluster_uid, reported.cluster_uid),
    ):
        if difference := _difference(what, wanted, found):
            yield difference
    if declared.tags and reported.tags and not _tags_agree(declared.tags, reported.tags):
        wanted, found = (", ".join(sorted(tags)) for tags in (declared.tags, reported.tags))
        yield f"declares the tags {wanted} but Palette reports {found}"


def with_cause(problem: str, conditions: tuple[Condition, ...], type: str) -> str:
    """Add what the condition of that type says, if it says anything."""
    condition = find_condition(conditions, type)
    cause = condition and (condition.message or condition.reason)
    return f"{problem} ({cause})" if cause else problem


def profile_problem(profile: PaletteTarget) -> str | None:
    """Describe how Palette's copy of a profile falls short of its spec, if it does."""
    problems = []
    if difference := _difference("version", profile.version, profile.observed_version):
        problems.append(difference)
    if profile.ready is False:
        problems.append(with_cause("is not ready", profile.conditions, "Ready"))
    if profile.synced is False:
        problems.append(with_cause("is not synced", profile.conditions, "Synced"))
    return f"has the profile {profile.name}, which {', and '.join(problems)}" if problems else None


def drift(
    item: PaletteApp, profile: PaletteTarget | None, deployment: Deployment | None, *, asked_palette: bool
) -> list[str]:
    """Describe each problem with `item`. initProvider is not compared, since it applies only at creation."""
    problems = [f"is not {what}" for what, state in (("ready", item.ready), ("synced", item.synced)) if state is False]
    if asked_palette and deployment is None:
        problems.append("has no deployment in Palette")
    if reported := deployment or item.observed:
        problems += _differences(item.declared, reported)
    if profile and (problem := profile_problem(profile)):
        problems.append(problem)
    return problems
