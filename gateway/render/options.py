"""The defaults of the settings that concern rendering."""

DEFAULT_MAX_MEMORY_BYTES = 192 * 2**20
