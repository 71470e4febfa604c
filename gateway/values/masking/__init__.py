"""Hides the credentials in values and manifests, and keeps their shape."""

from gateway.values.masking.forms import MASK
from gateway.values.masking.keys import DEFAULT_REFERENCE_KEYS, DEFAULT_SECRET_KEYS
from gateway.values.masking.masker import Masker

__all__ = ["DEFAULT_REFERENCE_KEYS", "DEFAULT_SECRET_KEYS", "MASK", "Masker"]
