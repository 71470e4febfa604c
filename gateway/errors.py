"""The errors a client can act on. Each message names the object, the step and the cause."""

from typing import ClassVar


class GatewayError(Exception):
    """An expected failure, whose message is safe to show to the caller."""

    code: ClassVar[str] = "INTERNAL"
    apps_in_doubt: tuple[str, ...] = ()  # the ids of the apps that a filter left out because of this error


class BadUserInput(GatewayError):
    code = "BAD_USER_INPUT"


class Ambiguous(GatewayError):
    code = "AMBIGUOUS"


class NotFound(GatewayError):
    code = "NOT_FOUND"


class Unauthenticated(GatewayError):
    code = "UNAUTHENTICATED"


class Forbidden(GatewayError):
    code = "FORBIDDEN"


class LimitExceeded(GatewayError):
    code = "LIMIT_EXCEEDED"


class SourceUnavailable(GatewayError):
    code = "SOURCE_UNAVAILABLE"


class InvalidSourceData(GatewayError):
    code = "INVALID_SOURCE_DATA"


class Conflict(GatewayError):
    code = "CONFLICT"


class WritesDisabled(GatewayError):
    code = "WRITES_DISABLED"


class StartupError(Exception):
    """The gateway cannot start. The message is one line that says what to do."""
