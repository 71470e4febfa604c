"""Joins apps and deploys to their inputs and manifests, for a caller who may see them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from gateway.errors import Forbidden, GatewayError, InvalidSourceData, SourceUnavailable
from gateway.joins.gate import AppRead
from gateway.joins.joins import Joins
from gateway.render.inputs.records import Inputs
from gateway.render.inputs.request import AppState as AppState
from gateway.render.inputs.request import RenderRequest, render_request_for
from gateway.render.manifests.records import Manifests
from gateway.runtime.yielding import LoopYielder

R = TypeVar("R", bound=Inputs | Manifests | None)


async def read_inputs(joins: Joins, states: Sequence[AppState]) -> list[Inputs | GatewayError]:
    return await _read(joins, states, joins.external.rendering.get_inputs)


async def read_manifests(joins: Joins, states: Sequence[AppState]) -> list[Manifests | GatewayError | None]:
    """Render each state. The result is None for one that has no Kustomize or directory source."""
    results = await _read(joins, states, joins.external.rendering.get_manifests)
    # A failure may tell of the files in a remote base, so it is shown only to a caller who may see the inputs.
    failed = [index for index, result in enumerate(results) if isinstance(result, InvalidSourceData)]
    for index, inputs in zip(failed, await read_inputs(joins, [states[index] for index in failed]), strict=True):
        if isinstance(inputs, Forbidden | SourceUnavailable):
            results[index] = inputs
    return results


async def _read(
    joins: Joins,
    states: Sequence[AppState],
    get: Callable[[Sequence[RenderRequest]], Awaitable[Sequence[R | GatewayError]]],
) -> list[R | GatewayError]:
    view, yielder = joins.view, LoopYielder()
    results: dict[int, R | GatewayError] = {}
    requests: dict[int, RenderRequest] = {}
    await joins.derived.prepare(AppRead(state.app, state.deploy) for state in states)
    for index, state in enumerate(states):
        try:
            joins.derived.require_app(AppRead(state.app, state.deploy))
            requests[index] = render_request_for(state, view.installation_for(state.app))
        except GatewayError as error:
            results[index] = error
        await yielder.yield_if_due()
    results.update(zip(requests, await get(list(requests.values())), strict=True))
    # Which remote bases an app has is known only once it has been read.
    with_bases = {
        index: AppRead(states[index].app, states[index].deploy, bases)
        for index, result in results.items()
        if isinstance(result, Inputs | Manifests) and (bases := result.remote_bases)
    }
    await joins.derived.prepare(with_bases.values())
    for index, read in with_bases.items():
        try:
            joins.derived.require_app(read)
        except GatewayError as error:
            results[index] = error
        await yielder.yield_if_due()
    return [results[index] for index in range(len(states))]
