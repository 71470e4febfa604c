"""Evaluates the Jsonnet files of a directory source."""
