"""Gives a state's objects: the gateway's own rendering or, where that lacks objects, Argo CD's."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from gateway.errors import GatewayError, InvalidSourceData, SourceUnavailable
from gateway.fleet.view import ObjectLocator
from gateway.joins.argocd_objects import argocd_manifests
from gateway.joins.joins import Joins, States
from gateway.model.application import App
from gateway.model.releases import Release
from gateway.render.manifests.records import Manifests
from gateway.render.state import AppState
from gateway.runtime.budget import Budget, OverBudget
from gateway.values.parsing import Values

AskArgoCd = Callable[[App, tuple[str, ...]], Awaitable[Sequence[Values]]]  # given a revision for each source
_Own = Manifests | GatewayError | None

_LARGE_BYTES = 256 << 10
_RENDERS_A_COPY: Release = (3, 0)  # Before, argocd-server wrote the revisions asked for into its cached Application.


class Renderings(NamedTuple):
    """What the gateway and Argo CD made of one state."""

    own: _Own
    argocd: Manifests | None = None
    failure: str | None = None  # why there is no rendering by Argo CD, although one was wanted

    @property
    def is_large(self) -> bool:
        """Whether comparing the objects could hold up the event loop."""
        return any(isinstance(each, Manifests) and each.size > _LARGE_BYTES for each in (self.own, self.argocd))

    @property
    def explained(self) -> _Own:
        """The gateway's rendering, with `failure` among the first of its reasons, since only a few are shown."""
        own = self.own
        if not (self.failure and isinstance(own, Manifests) and own.reasons):
            return own
        return replace(own, reasons=(own.reasons[0], self.failure, *own.reasons[1:]))


class ManifestsSource:
    """Serves one caller for one operation. Argo CD is asked only about a state that the gate has admitted."""

    def __init__(self, joins: Joins, ask_by_plane: Mapping[str, AskArgoCd]) -> None:
        self._joins, self._ask_by_plane = joins, ask_by_plane

    async def get(self, states: States) -> list[_Own]:
        """Return each state's objects, or None if it has no source."""
        found = await self._render(states, group_size=1)
        return [each.argocd or each.explained for each in found]

    async def get_pairs(self, pairs: Sequence[tuple[AppState, AppState]]) -> list[tuple[Renderings, Renderings]]:
        """Render states to compare. If either of a pair lacks objects, Argo CD is asked for both."""
        found = await self._render([state for pair in pairs for state in pair], group_size=2)
        return list(zip(found[::2], found[1::2], strict=True))

    async def _render(self, states: States, group_size: int) -> list[Renderings]:
        own = await self._joins.manifests(states)
        found = list(map(Renderings, own))
        lacking = (
            index
            for index, result in enumerate(own)
            if isinstance(result, Manifests) and result.lacks_objects and states[index].app.plane in self._ask_by_plane
        )
        groups = [range(start, start + group_size) for start in sorted({at - at % group_size for at in lacking})]
        # A state with an error may be one that the gate refused.
        wanted = [index for group in groups if all(isinstance(own[at], Manifests) for at in group) for index in group]
        answers = await asyncio.gather(*(self._try_argocd(states[at], own[at]) for at in wanted))
        for index, answer in zip(wanted, answers, strict=True):
            found[index] = answer
        return found

    async def _try_argocd(self, state: AppState, own: _Own) -> Renderings:
        try:
            rendered = await self._ask(state)
        except GatewayError as error:
            return Renderings(own, failure=str(error))
        unpinned = own.unpinned_part if isinstance(own, Manifests) else None
        if unpinned and state.is_past:
            reason = f"Argo CD rendered {state.label} today, with a part that may have changed since: {unpinned}"
            rendered = replace(rendered, reasons=(reason,))
        return Renderings(own, rendered)

    async def _ask(self, state: AppState) -> Manifests:
        if state.at_head:
            state = structs.replace(await self._joins.at_heads(state), at_head=False)
        app = self._joins.view.app(ObjectLocator(state.app.name, state.app.namespace, state.app.plane))
        if app is None or app.uid != state.app.uid:
            raise _not_asked(state, "the app no longer exists")
        if obstacle := self._obstacle(state, app):
            raise _not_asked(state, obstacle)
        revisions = tuple(pinned.revision or "" for pinned in state.sources)
        objects = await self._ask_by_plane[app.plane](app, revisions)
        values = await self._joins.values_to_mask(state)
        installation, budget = self._joins.view.installation_for(app), Budget()
        try:
            convert = partial(argocd_manifests, objects, app, installation, values, self._joins.masker, budget)
            return await budget.run_in_thread(convert)
        except OverBudget as over:
            cause = str(over.error)
        except RecursionError:
            cause = "an object is nested too deeply"
        raise InvalidSourceData(f"masking Argo CD's rendering of {app.name} failed: {cause}")

    def _obstacle(self, state: AppState, app: App) -> str | None:
        """Say why Argo CD, which takes all but the revisions from the spec of `app`, would not render this state."""
        if app.plane not in self._ask_by_plane:
            return f"plane {app.plane} has no --argocd-url"
        if app.hydrator:
            return "it would render the dry source, and not the hydrated one"
        if not _has_spec_of(state, app):
            return "it renders only with today's spec, which has other settings"
        if not all(pinned.revision for pinned in state.sources):
            return "a source has no resolved revision"
        if not self._joins.view.installation_for(app).has(_RENDERS_A_COPY):
            return "that needs Argo CD 3.0 or later"
        return None


def _not_asked(state: AppState, cause: str) -> GatewayError:
    subject = state.label if state.is_past else state.app.name
    return SourceUnavailable(f"Argo CD is not asked to render {subject}: {cause}")


def _has_spec_of(state: AppState, app: App) -> bool:
    """Tell whether the state's settings are the app's, apart from `targetRevision`, which the request replaces."""
    if (state.app.effective_project, state.app.destination) != (app.effective_project, app.destination):
        return False
    if len(state.sources) != len(app.sources):
        return False
    return all(
        structs.replace(now.source, target_revision=then.source.target_revision).is_same_as(then.source)
        for now, then in zip(app.sources, state.sources, strict=True)
    )
