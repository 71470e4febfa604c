"""Reminds Argo CD's controller of a sync or a refresh that it has missed.

The controller puts the reply to each of its own patches into its cache. On a busy machine, that can overwrite a newer
change, which it then sees only at its next poll, up to three minutes later. Any further change puts its cache right.
"""

import http.client
import logging
import threading
from contextlib import contextmanager, suppress

from tests.lab.fleet import ARGO

log = logging.getLogger(__name__)

_SECONDS = 10
_PATH = f"/apis/{ARGO}" + "/namespaces/{namespace}/applications/{name}"


def _waits_for_controller(app):
    is_refresh_wanted = "argocd.argoproj.io/refresh" in app["metadata"].get("annotations", {})
    has_begun = app.get("status", {}).get("operationState", {}).get("phase") == "Running"
    return is_refresh_wanted or ("operation" in app and not has_begun)


def _waiting_apps(kubernetes):
    """The path and resource version of each app that waits for the controller."""
    status, listed = kubernetes.request("GET", f"/apis/{ARGO}/applications")
    waiting = [app["metadata"] for app in listed["items"] if _waits_for_controller(app)] if status == 200 else []
    return {(_PATH.format_map(metadata), metadata["resourceVersion"]) for metadata in waiting}


@contextmanager
def reminding(kubernetes):
    """For the block, touch each app that has waited for the controller, unchanged, between two looks."""
    stop = threading.Event()

    def remind():
        before = set()
        while not stop.wait(_SECONDS):
            with suppress(OSError, http.client.HTTPException):
                now = _waiting_apps(kubernetes)
                for path, version in now & before:
                    log.warning("Reminding the controller of %s", path)
                    kubernetes.request("PATCH", path, {"metadata": {"annotations": {"example.test/reminder": version}}})
                before = now

    thread = threading.Thread(target=remind)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
