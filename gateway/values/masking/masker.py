"""Masks the credentials in a JSON value, and their aliases."""

from collections.abc import Iterable
from typing import Any

from gateway.values.masking.aliases import mask_aliases, masked_leaf_ids
from gateway.values.masking.keys import DEFAULT_REFERENCE_KEYS, DEFAULT_SECRET_KEYS, KeyRules, Suspicion
from gateway.values.masking.walker import Walker, depends_on_siblings


class Masker:
    """Replaces credentials with MASK. Booleans, nulls and empty strings hold none, so they are always shown."""

    def __init__(
        self,
        secret_keys: Iterable[str] = DEFAULT_SECRET_KEYS,
        reference_keys: Iterable[str] = DEFAULT_REFERENCE_KEYS,
        *,
        shows_settings: bool = True,
    ) -> None:
        self._patterns = tuple(secret_keys), tuple(reference_keys)
        keys = KeyRules(*self._patterns, shows_settings=shows_settings)
        self._mask = Walker(keys, Walker(keys, None)).mask

    def for_storage(self) -> "Masker":
        """Return a masker that makes no exception for the ordinary settings under suspect keys.

        What is stored outlives a mistaken exception. And a value that was stored masked cannot be shown later, so each
        new exception would look like a change to it.
        """
        return Masker(*self._patterns, shows_settings=False)

    def mask(self, value: Any) -> Any:
        """Return a masked copy of `value`, in which each part that holds no credential is the same object."""
        masked = self._mask(value, Suspicion.PLAIN)
        if masked is value:
            return value
        secret_ids = set(masked_leaf_ids(value, masked))
        return mask_aliases(masked, secret_ids) if secret_ids else masked

    def mask_like(self, value: Any, model: Any, masked_model: Any) -> Any:
        """Do as `mask`, but take from `masked_model` whatever `value` shares with `model`, which is much faster."""
        model_ids = [] if masked_model is model else masked_leaf_ids(model, masked_model)
        if len(set(model_ids)) < len(model_ids):
            return self.mask(value)  # the model has aliases of a credential, which `value` may have replaced
        masked = self._mask(value, Suspicion.PLAIN, model, masked_model)
        if masked is value:
            return value
        secret_ids = set(masked_leaf_ids(value, masked))
        if not secret_ids:
            return masked
        return mask_aliases(masked, secret_ids, masked_model if secret_ids.issubset(model_ids) else None)

    @staticmethod
    def depends_on_siblings(key: str) -> bool:
        """Tell whether the other keys of a map can decide if this key's value is masked."""
        return depends_on_siblings(key)
