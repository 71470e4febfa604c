"""The limits on one operation. Each is a setting."""

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from gateway.errors import LimitExceeded


class OperationLimits(BaseModel):
    max_document_characters: PositiveInt = Field(
        default=100_000, description="Length of a query's text. Pass manifests as a variable."
    )
    max_tokens: PositiveInt = Field(default=3_000, description="Tokens in a query's text.")
    max_depth: PositiveInt = Field(default=20, description="Levels of fields, and of fragments.")
    max_aliases: PositiveInt = Field(default=200, description="Aliases, with fragments written out.")
    max_selections: PositiveInt = Field(default=1_000, description="Fields and fragments, written out.")
    max_field_merges: PositiveInt = Field(
        default=3_000,
        description="Pairs of equal fields or fragments in one selection, which validation has to compare.",
    )
    max_variable_values: PositiveInt = Field(
        default=15_000, description="Values in variables and arguments. A representation counts as one."
    )
    max_input_objects: PositiveInt = Field(default=500, description="Objects among those, representations aside.")
    max_entities: PositiveInt = Field(default=10_000, description="Representations in one _entities.")
    max_filter_depth: PositiveInt = Field(default=8, description="Levels of anyOf and not in one filter.")
    max_filter_terms: PositiveInt = Field(default=200, description="Filters within one filter.")
    max_cost: PositiveInt = Field(default=1_000_000, description="Fields estimated before executing.")
    max_fields: PositiveInt = Field(default=1_000_000, description="Fields actually produced.")
    max_reply_bytes: PositiveInt = Field(default=64 * 2**20, description="Size of one reply.")
    max_working_bytes: PositiveInt = Field(
        default=256 * 2**20, description="Memory of all requests together. Small ones have a further 128 MiB."
    )
    max_operation_seconds: PositiveFloat = Field(
        default=30, description="Time for one query or one event. Fields that still wait are null."
    )
    max_live_apps: PositiveInt = Field(default=100, description="Apps whose `live` one operation reads.")
    max_live_calls: PositiveInt = Field(default=500, description="Calls to Argo CD's API in one operation.")
    max_live_reply_bytes: PositiveInt = Field(
        default=16 * 2**20, description="Size of one reply of Argo CD's API, unpacked."
    )
    max_queued_events: PositiveInt = Field(
        default=10_000, description="Changed apps that a subscriber may lag by, before it gets RESET."
    )

    def limit_error(self, limit: str, what: str) -> LimitExceeded:
        return LimitExceeded(f"{what} is over the limit {limit.replace('_', '-')} of {getattr(self, limit):,.10g}")

    def check(self, limit: str, amount: float, what: str) -> None:
        """Raise LimitExceeded if `amount` is over the field named `limit`. `what` begins the message."""
        if amount > getattr(self, limit):
            raise self.limit_error(limit, what)
