"""The `jsonnet` settings of a directory source."""

from collections.abc import Callable

from gateway.model.metadata import WireStruct


class Variable(WireStruct):
    name: str = ""
    value: str = ""
    code: bool | None = None


class JsonnetSettings(WireStruct):
    tlas: list[Variable] | None = None
    ext_vars: list[Variable] | None = None
    libs: list[str] | None = None


def expanded(variables: list[Variable] | None, expand: Callable[[str], str]) -> tuple[Variable, ...]:
    return tuple(Variable(name=each.name, value=expand(each.value), code=each.code) for each in variables or ())
