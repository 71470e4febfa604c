"""Asks git about the checkout that a command runs in."""

import subprocess

from gateway.formats.urls import without_credentials


def origin_url() -> str | None:
    """Return the URL of the remote `origin`, without any token in it, or None outside a checkout."""
    try:
        done = subprocess.run(["git", "config", "--get", "remote.origin.url"], capture_output=True, text=True)
    except FileNotFoundError:
        return None
    return without_credentials(done.stdout.strip()) or None
