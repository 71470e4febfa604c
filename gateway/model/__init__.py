"""Immutable records and their decoding. No I/O."""
