"""Makes the states in which a changed app is read, before and after."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gateway.joins.proposals import ProposalJoins, Resolved
from gateway.model.application import App
from gateway.model.trust import Trust
from gateway.preview.declarations import Change, Declaration
from gateway.preview.revisions import Revisions
from gateway.preview.trust import Trusts
from gateway.render.state import AppState


class Sides(NamedTuple):
    before: Resolved
    after: Resolved


class SideMaker:
    """Without `limits_trust`, declarations are read like the fleet's own apps. That is only for the operator's own."""

    def __init__(self, joins: ProposalJoins, before: Revisions, after: Revisions, *, limits_trust: bool = True) -> None:
        self.joins, self.before, self.after = joins, before, after
        self._trusts = Trusts(joins, before) if limits_trust else None

    async def trusts(self, changes: Sequence[Change]) -> Sequence[Trust | None]:
        return await self._trusts.of(changes) if self._trusts else [None] * len(changes)

    async def sides(self, changes: Sequence[Change]) -> list[Sides]:
        """Return the states of each change, which must be an app's."""
        states = []
        for change, trust in zip(changes, await self.trusts(changes), strict=True):
            is_in_fleet = change.before is not None and change.before.record is change.in_use
            states.append(_state(change, change.before, self.before, None if is_in_fleet else trust))
            states.append(_state(change, change.after, self.after, trust))
        resolved = await self.joins.with_revisions(states)
        return list(map(Sides, resolved[::2], resolved[1::2]))


def _state(change: Change, declaration: Declaration | None, revisions: Revisions, trust: Trust | None) -> AppState:
    app = (declaration or change.newest).record
    assert isinstance(app, App)
    if declaration is None:
        return AppState.absent(app)
    in_use = change.in_use if isinstance(change.in_use, App) else None
    if in_use and app is not in_use:
        # Only the status tells that a plugin has claimed a folder.
        app = replace(app, compared=in_use.compared, source_types=in_use.source_types)
    return AppState.proposed(app, revisions.sources(app, in_use), trust)
