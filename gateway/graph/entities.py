"""Resolves federation's `_entities`. A bad representation gives an error for that entity alone."""

from collections.abc import Sequence

import msgspec

from gateway.errors import BadUserInput, GatewayError
from gateway.fleet.services import Service
from gateway.fleet.view import APP_TYPES, ObjectLocator, parse_id
from gateway.graph.context import Context
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.palette import PaletteApp
from gateway.runtime.yielding import in_chunks

Entity = App | AppSet | PaletteApp | Service


class _AppAsCdApp(App, frozen=True):
    """Marks an App that was asked for as a CdApp. In the `_Entity` union, a value's class decides its GraphQL type."""


_TYPE_NAMES: dict[type, str] = {
    App: "GitOpsApp",
    _AppAsCdApp: "CdApp",
    AppSet: "GitOpsAppSet",
    PaletteApp: "PaletteApp",
    Service: "GitOpsService",
}


def entity_type(entity: object, *_: object) -> str:
    return _TYPE_NAMES[type(entity)]


def _key(representation: object) -> tuple[str, ObjectLocator]:
    match representation:
        case {"__typename": "GitOpsService", "name": str(name)}:
            return "GitOpsService", ObjectLocator(name)
        case {"__typename": str(name), "id": str(id)} if name in _TYPE_NAMES.values() and name != "GitOpsService":
            if locator := parse_id(id, APP_TYPES if name in APP_TYPES else (name,)):
                return name, locator
            raise BadUserInput(f"representations: expected an id like {name}:<plane>/<namespace>/<name>")
        case {"__typename": "GitOpsApp", "plane": str(plane), "namespace": str(namespace), "name": str(name)}:
            return "GitOpsApp", ObjectLocator(name, namespace, plane)
        case {"__typename": str(name)} if name in _TYPE_NAMES.values():
            raise BadUserInput(f"representations: this {name} has no complete key")
    raise BadUserInput(f"representations: __typename must be one of {', '.join(_TYPE_NAMES.values())}")


async def _entity(context: Context, representation: object) -> Entity | GatewayError | None:
    view = context.view
    try:
        name, locator = _key(representation)
        if name == "GitOpsService":
            return await context.service_catalog.find(locator.name)
        if name not in APP_TYPES:
            return view.app_set(locator) if name == "GitOpsAppSet" else view.palette_app(locator)
        app = view.app(locator)
    except GatewayError as error:
        return error
    return _AppAsCdApp(**msgspec.structs.asdict(app)) if app and name == "CdApp" else app


async def resolve_entities(context: Context, representations: Sequence[object]) -> list[Entity | GatewayError | None]:
    """Look up the entities in memory, in the order asked. They form one list, so their joins are batched."""
    return [await _entity(context, item) async for chunk in in_chunks(representations) for item in chunk]
