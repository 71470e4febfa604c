"""Who may reach the server, and how much of it they may use. Each is a setting."""

from typing import Annotated

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt
from pydantic_settings import NoDecode

StringList = Annotated[tuple[str, ...], NoDecode]


class HttpOptions(BaseModel):
    cors_origin: StringList = Field(default=(), description="A web origin that may call from a browser.")
    allowed_host: StringList = Field(default=(), description="A Host name to serve on loopback without authentication.")
    max_body_bytes: PositiveInt = Field(default=2 * 2**20, description="Size of an HTTP request's body.")
    max_message_bytes: PositiveInt = Field(default=2**17, description="Size of a WebSocket message.")
    max_receive_seconds: PositiveFloat = Field(default=10, description="Time to send one request.")
    max_connections: PositiveInt = Field(default=4_000, description="Open sockets. The longest idle makes way.")
    max_concurrent_requests: PositiveInt = Field(default=500, description="Queries and mutations at once.")
    max_subscriptions: PositiveInt = Field(default=2_000, description="Open subscriptions, and open WebSockets.")
    max_subscriptions_per_caller: PositiveInt = Field(default=1_000, description="Open subscriptions of one caller.")
    max_requests_per_second: PositiveInt = Field(
        default=5_000, description="Requests of one caller, or of one address."
    )
    max_bad_tokens_per_second: PositiveInt = Field(default=10, description="Refused tokens from one address.")
