"""Keeps the import path by which programs written against the first release catch the apply API's errors."""

from gateway.errors import *  # noqa: F403
