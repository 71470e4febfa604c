"""Parsers for YAML, globs, version ranges, selectors, times and URLs, which read them as Go does."""
