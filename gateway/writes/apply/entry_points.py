"""Runs whole requests, from manifest text to a change set. Bad input is refused before any write."""

import asyncio
from collections.abc import Callable

from gateway.errors import BadUserInput, Forbidden, GatewayError, SourceUnavailable, Unauthenticated
from gateway.writes.apply.applier import Applier
from gateway.writes.apply.changes import Action, Cause, ChangeSet
from gateway.writes.apply.manifests import Manifests, read_manifests
from gateway.writes.apply.objects import ObjectRef
from gateway.writes.apply.options import ApplyOptions, DeleteOptions

Accepts = Callable[[str, str], bool]  # group ("" for the core group) and kind

_MAX_PROBLEMS_NAMED = 10
_ERRORS_BY_CAUSE: dict[Cause, type[GatewayError]] = {
    Cause.UNAUTHENTICATED: Unauthenticated,
    Cause.FORBIDDEN: Forbidden,
    Cause.UNAVAILABLE: SourceUnavailable,
}


async def diff_manifests(
    applier: Applier, text: str | bytes, options: ApplyOptions | None = None, *, accepts: Accepts | None = None
) -> ChangeSet:
    manifests = await _read(text, accepts)
    return _raise_on_bad_input(await applier.diff(manifests.objects, options), manifests)


async def apply_manifests(
    applier: Applier, text: str | bytes, options: ApplyOptions | None = None, *, accepts: Accepts | None = None
) -> ChangeSet:
    manifests = await _read(text, accepts)
    # Only the server knows an unknown field, and a stage is dry-run after the stages before it are written.
    _raise_on_bad_input(await applier.diff(manifests.objects, options), manifests)
    return _raise_if_all_denied(await applier.apply_staged(manifests.objects, options))


async def delete_manifests(
    applier: Applier, text: str | bytes, options: DeleteOptions | None = None, *, accepts: Accepts | None = None
) -> ChangeSet:
    manifests = await _read(text, accepts)
    return _raise_on_bad_input(await applier.delete(manifests.objects, options), manifests)


async def _read(text: str | bytes, accepts: Accepts | None) -> Manifests:
    manifests = await asyncio.to_thread(read_manifests, text)
    _raise_if_any(BadUserInput, [f"{place} {reason}" for place, reason in manifests.dropped])
    if not manifests.objects:
        raise BadUserInput("the manifests hold no object")
    refs = zip(manifests.places, map(ObjectRef.of, manifests.objects), strict=True)
    _raise_if_any(
        Forbidden,
        [
            f"{place}: {ref.subject}: {ref.kind} of {ref.api_version} is not among the accepted kinds"
            for place, ref in refs
            if accepts and not accepts(*ref.group_kind)
        ],
    )
    return manifests


def _raise_on_bad_input(changes: ChangeSet, manifests: Manifests) -> ChangeSet:
    bad = sorted((entry.position, entry.error) for entry in changes.entries if entry.cause is Cause.MALFORMED)
    _raise_if_any(BadUserInput, [f"{manifests.places[position]}: {error}" for position, error in bad])
    return _raise_if_all_denied(changes)


def _raise_if_all_denied(changes: ChangeSet) -> ChangeSet:
    """Raise one error if every object that was tried failed for the same cause, since nothing was then written."""
    tried = [entry for entry in changes.entries if entry.cause is not Cause.NOT_ATTEMPTED]
    for cause, error in _ERRORS_BY_CAUSE.items():
        if all(entry.action is Action.FAILED and entry.cause is cause for entry in tried):
            _raise_if_any(error, list(dict.fromkeys(str(entry.error) for entry in tried)))
    return changes


def _raise_if_any(error: type[GatewayError], problems: list[str]) -> None:
    if problems:
        more = len(problems) - _MAX_PROBLEMS_NAMED
        raise error("; ".join(problems[:_MAX_PROBLEMS_NAMED]) + (f"; and {more} more" if more > 0 else ""))
