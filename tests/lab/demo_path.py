"""Prints the PATH for `make demo`: the tests' renderers, installed if they can be, and then the caller's."""

import os
import sys
import tempfile
from pathlib import Path

from tests.lab import tools

RENDERERS = {"helm3": tools.HELM_3, "helm4": tools.HELM_4, "kustomize": tools.KUSTOMIZE}
INSTALL_SECONDS = 90  # for each, so that a network which does not answer cannot keep the demo from starting


def link(path, target):
    """Replace the link in one step, since another demo may be running."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        new = Path(folder, path.name)
        new.symlink_to(target)
        new.replace(path)


def install_renderers(folder):
    """Link each renderer into the folder, or say why it is missing."""
    for name, packages in RENDERERS.items():
        try:
            program = tools.installed_within(INSTALL_SECONDS, packages) / name.rstrip("34")
            folder.mkdir(parents=True, exist_ok=True)
            link(folder / name, program)
        except Exception as error:  # rattler's errors have no common class
            cause = str(error).partition("\n")[0] or type(error).__name__
            effect = "Unless it is on the PATH, the demo's apps that need it get no objects."
            print(f"{name} could not be installed: {cause}\n{effect}", file=sys.stderr)


if __name__ == "__main__":
    renderers = tools.CACHE / "demo"
    install_renderers(renderers)
    print(os.pathsep.join((str(renderers), os.environ["PATH"])))
