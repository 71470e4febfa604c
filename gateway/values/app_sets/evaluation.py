"""What one run of a set says about each app."""

from typing import Any

from gateway.model.application import App
from gateway.model.errors import GatewayError, SourceUnavailable
from gateway.model.metadata import Record


class AppSetValues(Record, frozen=True):
    values: dict[str, Any] | None
    generator: str | None
    complete: bool
    reason: str | None


class Evaluation:
    def values_for(self, app: App) -> AppSetValues | GatewayError:
        return AppSetValues(None, None, False, "generators are not run yet")

    def generates(self, app: App) -> bool | GatewayError | None:
        return None

    def destination_namespace(self, app: App) -> str | GatewayError | None:
        return None

    def names(self) -> frozenset[str]:
        raise SourceUnavailable("generators are not run yet")
