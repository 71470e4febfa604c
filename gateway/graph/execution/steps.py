"""The steps that a plan is made of. The planner builds them, and the cost estimate and the executor read them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import graphql
from strawberry.types.field import StrawberryField


@dataclass(slots=True)
class Step:
    """One key of the reply, for the objects of one type at one place."""

    key: str  # The alias, or else the field's name.
    name: str
    nodes: list[graphql.FieldNode]
    parent_type: graphql.GraphQLObjectType
    definition: graphql.GraphQLField
    named_type: Any  # The field's type without its list and non-null wrappers.
    strawberry_field: StrawberryField | None  # None for introspection's fields.
    read: Callable[[Any], Any] | None = None  # Reads the value from a parent, if the field needs no resolver.
    passthrough_types: frozenset[type] = frozenset()  # Values of these Python types need no conversion.
    arguments: dict[str, Any] = field(default_factory=dict)
    children: dict[str, list["Step"]] = field(default_factory=dict)  # The selection for each possible type, by name.
    is_flat: bool = False  # Neither this step nor one below it gives a list, a union or JSON, or may wait.
    flat_key_bytes: int = 0  # What the keys of a flat step's selection take in the reply.
    is_async: bool = False  # This step, or one below it, may wait for a source.


def key_bytes(steps: Iterable[Step]) -> int:
    return sum([len(step.key) + 6 for step in steps])  # Six bytes are for the quotes, colon and comma.
