"""A value that travels with a record in memory, and is left out when the record is printed or encoded."""

from typing import Generic, Self, TypeVar

import msgspec

T = TypeVar("T", str, bytes)


class Hidden(msgspec.Struct, Generic[T], dict=True, eq=False):
    """Holds text that has a password in it, such as a repository's URL as its author wrote it.

    The text is not a field of the struct, so msgspec encodes this as `{}` and prints it as `Hidden()`, and one that
    is decoded again is empty. It does count for equality, so that a cache never takes one password for another.
    """

    @classmethod
    def of(cls, value: T) -> Self:
        hidden = cls()
        hidden.__dict__["value"] = value
        return hidden

    def reveal(self) -> T | None:
        """Return the text, or None if the record was read back from its encoded form."""
        return self.__dict__.get("value")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hidden) and self.reveal() == other.reveal()

    def __hash__(self) -> int:
        return hash(self.reveal())
