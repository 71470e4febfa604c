"""Applications and ApplicationSets as something declares them, and how a declaration changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from gateway.errors import InvalidSourceData
from gateway.model.app_set import AppSet, decode_app_set
from gateway.model.application import App
from gateway.model.application_decoding import decode_application
from gateway.sources.null_fields import with_nulls_as_stored
from gateway.values.parsing import Values
from gateway.values.paths import nested_value_at

SET_FAILS = "its ApplicationSet would fail, and then change none of its apps"  # as a `Change.refusal`
APPLICATION, APP_SET, PROJECT = "Application", "ApplicationSet", "AppProject"
_DECLARED_METADATA = ("labels", "annotations", "finalizers")


class Key(NamedTuple):
    kind: str
    plane: str
    namespace: str
    name: str

    @classmethod
    def of(cls, record: App | AppSet) -> "Key":
        return cls(APPLICATION if isinstance(record, App) else APP_SET, record.plane, record.namespace, record.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


@dataclass(frozen=True, eq=False)
class Declaration:
    record: App | AppSet
    manifest: Values | None = None  # not masked; None if the record is the fleet's own
    masked: Values | None = None  # the manifest as its renderer masked it, if it was rendered

    @classmethod
    def decode(cls, manifest: Values, plane: str, namespace: str, masked: Values | None = None) -> "Declaration":
        """Read an Application or an ApplicationSet. `namespace` is where it goes if it names none."""
        name = nested_value_at(manifest, ("metadata", "name"))
        if type(name) is not str or not name:
            raise InvalidSourceData(f"an {manifest.get('kind')} has no name")
        stored = {key: value for key, value in with_nulls_as_stored(manifest).items() if key != "status"}
        stored["metadata"]["namespace"] = stored["metadata"].get("namespace") or namespace
        decode = decode_application if manifest.get("kind") == APPLICATION else decode_app_set
        try:
            return cls(decode(msgspec.json.encode(stored), plane), stored, masked)
        except (ValueError, TypeError, RecursionError) as error:
            shown = nested_value_at(masked or manifest, ("metadata", "name"))
            cause = error if isinstance(error, msgspec.ValidationError) else "it cannot be decoded"
            raise InvalidSourceData(f"{manifest.get('kind')} {str(shown)[:253]} is malformed: {cause}") from None

    @property
    def key(self) -> Key:
        return Key.of(self.record)

    def is_same_as(self, other: "Declaration") -> bool:
        if self.manifest is None or other.manifest is None:
            return self is other
        return declared_part(self.manifest) == declared_part(other.manifest)


def declared_part(manifest: Values) -> Values:
    """Return what an author sets of an object, apart from its name."""
    metadata = manifest.get("metadata") or {}
    own = {name: metadata[name] for name in _DECLARED_METADATA if metadata.get(name)}
    return {"spec": manifest.get("spec") or {}} | ({"metadata": own} if own else {})


@dataclass(frozen=True, eq=False)
class Change:
    """One app or set before and after. A side is None if it does not exist then. Both may be the same declaration."""

    before: Declaration | None
    after: Declaration | None
    owner: "Change | None" = None  # the parent app or the set whose change leads to this one
    in_use: App | AppSet | None = None  # the fleet's record, if `before` is known to be its declaration
    is_automatic: bool = True  # The merge alone would give the declaration this change.
    refusal: str | None = None  # why its set's controller would not write it

    @classmethod
    def of_fleet(cls, record: App | AppSet) -> "Change":
        """Return the change of an app or set that stays as it is declared, while its files may change."""
        declaration = Declaration(record)
        return cls(declaration, declaration, in_use=record)

    @property
    def newest(self) -> Declaration:
        declaration = self.after or self.before
        assert declaration, "a change has at least one side"
        return declaration

    @property
    def key(self) -> Key:
        return self.newest.key

    def lineage(self) -> Iterator["Change"]:
        """Yield this change, its owner, and so on."""
        change: Change | None = self
        while change:
            yield change
            change = change.owner
