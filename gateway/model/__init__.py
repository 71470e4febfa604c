"""Immutable records and their decoding. Nothing here does I/O."""
