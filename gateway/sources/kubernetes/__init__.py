"""A cluster as a source of records."""
