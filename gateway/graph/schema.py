"""The subgraph's schema."""

from functools import cache

import graphql
import strawberry
from strawberry.federation.schema import FederationAny
from strawberry.schema.config import StrawberryConfig

import gateway.graph.types.enums  # noqa: F401 - publishes the fleet's enums
from gateway.errors import GatewayError
from gateway.graph.context import Info
from gateway.graph.entities import Entity, entity_type, resolve_entities
from gateway.graph.execution.supported import check_supported
from gateway.graph.ledger_queries import LedgerQueryFields
from gateway.graph.mutations import DiffQueryFields, Mutation
from gateway.graph.queries import QueryFields
from gateway.graph.service_queries import ServiceQueryFields
from gateway.graph.subscriptions import Subscription
from gateway.graph.types.fields import sync_field
from gateway.graph.types.previews import PreviewQueryFields
from gateway.graph.types.scalars import SCALARS


@cache
def print_sdl() -> str:
    return schema.as_str()


def _sdl() -> str:
    return print_sdl()


def _service() -> object:
    return object()


@strawberry.type(name="_Service")
class Service:
    sdl: str = sync_field(_sdl)


@strawberry.type(
    description="Root fields and joins are nullable, so that a source that fails makes only the fields that need it "
    "null, each with an error. Every list, count, match and error message covers only what the caller may see."
)
class Query(DiffQueryFields, LedgerQueryFields, PreviewQueryFields, ServiceQueryFields, QueryFields):
    # This replaces Strawberry's `_service`, which prints the schema again for each request, even one with no token.
    service: Service = strawberry.field(name="_service", resolver=_service)  # type: ignore[assignment]


class _Subgraph(strawberry.federation.Schema):
    async def entities_resolver(  # type: ignore[override]
        self, info: Info, representations: list[FederationAny]
    ) -> list[Entity | GatewayError | None]:
        return await resolve_entities(info.context, representations)


def _hide_null_defaults(core: graphql.GraphQLSchema) -> None:
    """Keep the `= None` of a resolver's parameter from being printed as `= null` in the schema."""
    for named in core.type_map.values():
        if isinstance(named, graphql.GraphQLObjectType):
            for field in named.fields.values():
                for argument in field.args.values():
                    if argument.default_value is None:
                        argument.default_value = graphql.Undefined


def _build() -> strawberry.federation.Schema:
    built = _Subgraph(
        query=Query,
        mutation=Mutation,
        subscription=Subscription,
        config=StrawberryConfig(scalar_map=SCALARS),
        federation_version="2.4",  # This is the first version with subscriptions.
    )
    entity = built._schema.type_map["_Entity"]
    if isinstance(entity, graphql.GraphQLUnionType):
        entity.resolve_type = entity_type
    _hide_null_defaults(built._schema)
    check_supported(built)
    return built


schema = _build()
